"""A transfer is one way to move a loop's tokens: its frames, the host's code and the board's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from amaranth import Module
from amaranth.lib.wiring import Out

from loopwire.boards import protocol
from loopwire.boards.conversation import Conversation
from loopwire.boards.gateware.access import HostFrame, TokenAccess
from loopwire.boards.protocol import Command, Identity, Reply, Status
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Loop, Outcome, Tokens, flagged
from loopwire.model.progress import Progress


class Transfer(ABC):
    """It is made from the board's identity alone, so the host and the board make the same one."""

    def __init__(self, identity: Identity) -> None:
        self.identity = identity

    # The frames.

    @property
    @abstractmethod
    def payload_bytes(self) -> dict[Command, int]:
        """The payloads of the requests that carry or name tokens."""

    @property
    @abstractmethod
    def body_bytes(self) -> dict[Command, int]:
        """The bodies of the replies that carry or describe tokens."""

    @property
    def settings(self) -> Mapping[str, int]:
        """What `RUN` carries before the most passes, from the lowest bit, with each one's width."""
        return self.identity.loop.settings

    @property
    def settings_bytes(self) -> int:
        return (sum(self.settings.values()) + 7) // 8

    def pack_settings(self, values: Mapping[str, int]) -> bytes:
        packed = 0
        for name, bits in reversed(list(self.settings.items())):
            packed = packed << bits | values[name]
        return packed.to_bytes(self.settings_bytes, "little")

    @abstractmethod
    def require_count(self, count: int) -> None:
        """Raise `LoopwireError` unless the board can start from so many tokens."""

    def pack(self, tokens: Sequence[int]) -> bytes:
        """The tokens as frames carry them."""
        self.require_count(len(tokens))
        self._require_tokens(tokens)
        return np.array(tokens, self.identity.token_type).tobytes()

    def _require_tokens(self, tokens: Sequence[int], name: str = "token") -> None:
        for token in tokens:
            if token >> (bits := self.identity.token_bits):
                raise LoopwireError(f"{name} {token} does not fit in {bits} bits")

    def unpack(self, packed: bytes) -> Tokens:
        return np.frombuffer(packed, self.identity.token_type).astype(np.int64)

    # The host's side.

    @abstractmethod
    def load(self, board: Conversation, tokens: Sequence[int]) -> None: ...

    @abstractmethod
    def read(self, board: Conversation) -> Outcome: ...

    def run(
        self, board: Conversation, max_passes: int, progress: Progress, settings: Mapping[str, Any]
    ) -> Outcome:
        """Run the board, in several requests if `max_passes` is more than one request can hold."""
        for name in self.identity.loop.token_settings:
            self._require_tokens([settings[name]], name)
        packed, passes, cycles = self.pack_settings(settings), 0, 0
        while True:
            asked = min(max_passes - passes, protocol.MAX_PASSES)
            reply = board.run_once(asked, progress, packed)
            passes, cycles = passes + reply.passes, cycles + reply.cycles
            if passes >= max_passes or reply.passes < asked or Status.HALTED in reply.status:
                return replace(self.read(board), passes=passes, cycles=cycles)

    def _describe(self, board: Conversation, command: Command) -> Reply:
        """The reply of an idle board that holds a whole state."""
        reply = board.ask(command, body_bytes=self.body_bytes[command])
        board.require_state(reply)
        return reply

    def _page(self, board: Conversation, number: int) -> bytes:
        return board.ask(Command.READ, protocol.place(number), self.body_bytes[Command.READ]).body

    def _outcome(
        self, tokens: Tokens, reply: Reply, high_passes: int = 0, **flags: object
    ) -> Outcome:
        passes = high_passes << 8 * protocol.PASSES_BYTES | reply.passes
        return Outcome(
            tokens, passes, Status.HALTED in reply.status, reply.cycles, flagged(**flags)
        )

    # The board's side.

    @property
    def ports(self) -> dict[str, Any]:
        """Those of the core's ports that not every loop has, as the core sees them."""
        return {flag: Out(1) for flag in self.identity.loop.flags}

    def adapt(self, core: Any, loop: Loop, program: Sequence[int] | None) -> Any:
        """The core, with anything around it that gives it those ports."""
        return core

    def to_write(self, program: Sequence[int]) -> Sequence[int]:
        """The tokens of a baked-in program that the core does not hold at power-up."""
        return program

    @abstractmethod
    def serve(self, m: Module, request: HostFrame, core: Any) -> TokenAccess: ...
