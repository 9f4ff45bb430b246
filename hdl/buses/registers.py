"""The registers that stand for a core's ports. The circuit, the C header and the table of
registers all follow from this one description."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from loopwire.hdl.core import Core
from loopwire.hdl.export.interface import WEIGHTS, CorePort, Interface, Stream

WORD_BITS = 32
WORD_BYTES = WORD_BITS // 8

Access = Literal["read", "write", "read, write"]

_DRIVEN = ("start", "stop", "token_in", "token_we", "token_out")
"""The ports that `control` and `token` stand for."""


class Flag(NamedTuple):
    name: str
    meaning: str


class Register(NamedTuple):
    """One that is wider than a word takes several, with its lowest bits first."""

    name: str
    access: Access
    bits: int
    meaning: str
    flags: tuple[Flag, ...] = ()
    """What each bit means, from the lowest, if they differ."""
    offset: int = 0
    """In bytes."""

    @property
    def words(self) -> int:
        return -(-self.bits // WORD_BITS)


def stream_flag(stream: Stream) -> str:
    return f"{stream.name}_room" if stream.is_input else f"{stream.name}_valid"


def _of_flags(name: str, access: Access, meaning: str, flags: list[Flag]) -> Register:
    return Register(name, access, len(flags), meaning, tuple(flags))


def _of_stream(stream: Stream) -> Register:
    action = "Writing offers the core a word" if stream.is_input else "Reading takes a word"
    meaning, low = f"{action}. It needs `{stream_flag(stream)}`.", 0
    for port in stream.payload if stream.payload[1:] else ():
        meaning += f" From bit {low}, `{port.name}`: {port.meaning}"
        low += port.bits
    return Register(stream.name, "write" if stream.is_input else "read", stream.bits, meaning)


@dataclass(frozen=True)
class RegisterMap:
    interface: Interface
    identity: int
    read_clocks: int

    @classmethod
    def of(cls, design: Core, interface: Interface) -> "RegisterMap":
        return cls(interface, int(design.fingerprint[: WORD_BITS // 4], 16), design.read_clocks)

    @property
    def streams(self) -> list[Stream]:
        return [stream for stream in self.interface.streams if stream.name != WEIGHTS]

    @property
    def pins(self) -> list[CorePort]:
        """Every pass reads all streamed weights, so they come from a memory and not by the bus."""
        streams = self.interface.streams
        return [port for stream in streams if stream.name == WEIGHTS for port in stream.ports]

    @property
    def _levels(self) -> list[CorePort]:
        return [port for name, port in self.interface.levels.items() if name not in _DRIVEN]

    @property
    def flags(self) -> list[CorePort]:
        """The outputs that are bits of `status`."""
        flags = (port for port in self._levels if port.bits == 1 and not port.is_input)
        # These are numbers, however narrow.
        return [port for port in flags if port.name not in ("registers", "last_appended")]

    @property
    def values(self) -> list[CorePort]:
        """The ports that each have a register of their own."""
        flags = self.flags
        return [port for port in self._levels if port not in flags]

    @property
    def registers(self) -> dict[str, Register]:
        control = [Flag("clear", "Clears `refused`.")]
        status = [Flag("refused", "An access came at the wrong time or place, and did nothing.")]
        own = []
        if self.interface.runs:
            control = [
                Flag("clear", "Clears `done` and `refused`."),
                Flag("start", "Starts a run, and clears `done`. Refused while `busy`."),
                Flag("stop", self.interface.ports["stop"].meaning),
            ]
            status.append(Flag("done", "A run has ended since the last `start` or `clear`."))
            meaning = "The token at `token_addr`, which then moves on by one. Refused while `busy`."
            own.append(
                Register("token", "read, write", self.interface.ports["token_in"].bits, meaning)
            )
        status += [Flag(port.name, port.meaning) for port in self.flags]
        for stream in self.streams:
            verb = "written" if stream.is_input else "read"
            status.append(Flag(stream_flag(stream), f"`{stream.name}` can be {verb}."))
        own += [
            Register(port.name, "read, write" if port.is_input else "read", port.bits, port.meaning)
            for port in self.values
        ]
        registers, offset = {}, 0
        for register in (
            Register("id", "read", WORD_BITS, "Tells this core from those of other designs."),
            _of_flags("control", "write", "Each bit that is written as 1 acts once.", control),
            _of_flags("status", "read", "The state of the core.", status),
            Register(
                "irq_enable", "read, write", len(status), "The bits of `status` that raise `irq`."
            ),
            *own,
            *map(_of_stream, self.streams),
        ):
            registers[register.name] = register._replace(offset=offset)
            offset += WORD_BYTES * register.words
        return registers

    @property
    def address_bits(self) -> int:
        """Of an address in bytes."""
        return (WORD_BYTES * sum(each.words for each in self.registers.values()) - 1).bit_length()
