"""A small, fixed number of tokens travels in one frame."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module

from loopwire.boards.conversation import Conversation
from loopwire.boards.gateware.access import HostFrame, TokenAccess
from loopwire.boards.protocol import Command
from loopwire.boards.transfers.transfer import Transfer
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Outcome


class Whole(Transfer):
    @property
    def payload_bytes(self) -> dict[Command, int]:
        return {Command.STATE: self.identity.positions * self.identity.token_bytes}

    @property
    def body_bytes(self) -> dict[Command, int]:
        return {Command.READ: self.payload_bytes[Command.STATE]}

    def require_count(self, count: int) -> None:
        if count != (positions := self.identity.positions):
            raise LoopwireError(f"the board's state holds {positions:,} tokens, not {count:,}")

    def load(self, board: Conversation, tokens: Sequence[int]) -> None:
        packed = self.pack(tokens)
        board.open_state()
        board.close_state(packed)

    def read(self, board: Conversation) -> Outcome:
        reply = self._describe(board, Command.READ)
        return self._outcome(self.unpack(reply.body), reply)

    def serve(self, m: Module, request: HostFrame, core: Any) -> TokenAccess:
        writes = request.taken & (request.command == Command.STATE)
        return TokenAccess(request.index[self.identity.token_shift :], writes)
