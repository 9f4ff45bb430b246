"""What the board's command decoder and a transfer's own circuit give each other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from amaranth import Cat, Module, Signal, Value

from loopwire.boards.protocol import PLACE_BYTES, Command


class HostFrame(NamedTuple):
    """The frame that the board is receiving, or answering."""

    command: Value
    index: Value
    """Counts the bytes of the payload, and then those of the reply's body."""
    payload: Any
    """The stream of its bytes, unchecked. It also carries those of a repeated request."""
    taken: Value
    """Pulses with each such byte of a new request, while the core is idle."""
    gathered: Value
    """The last four bytes taken."""
    accepted: Value
    """Pulses when a new request has passed its CRC."""
    can_act: Value
    """The weights are ready, and the core has been idle since the frame began."""
    state_open: Value

    def ordered(self, command: Command) -> Value:
        return self.accepted & (self.command == command)

    def named_page(self, m: Module) -> Value:
        """The payload's last two bytes. A repeated request is answered again, so this takes the
        bytes of every frame."""
        wanted = Signal(8 * PLACE_BYTES, reset_less=True)
        with m.If(self.payload.valid):
            m.d.sync += wanted.eq(Cat(wanted[8:], self.payload.payload))
        return wanted


class TokenAccess(NamedTuple):
    """How a request reaches the core's tokens. The core gets it a clock later."""

    address: Value
    write: Value
    bodies: Mapping[Command, Value] = {}
    """The byte at `index` of each reply that the transfer adds."""
    clearing: Value | int = 0
    """Zero is written, in place of the token that was gathered."""
    working: Value | int = 0
    """The reply waits while this is high."""


def byte_at(value: Value, index: Value) -> Value:
    return value.word_select(index[: ((len(value) - 1) // 8).bit_length()], 8)
