"""A queue or a context travels in pages, so that a short one takes little time."""

import struct
from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib.wiring import Out
from amaranth.utils import ceil_log2

from loopwire.boards.conversation import Conversation
from loopwire.boards.gateware.access import HostFrame, TokenAccess, byte_at
from loopwire.boards.protocol import PAGE_TOKENS, PASSES_BYTES, PLACE_BYTES, Command, place
from loopwire.boards.transfers.transfer import Transfer
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Outcome

_MEASURE = struct.Struct("<HBH")
"""The length, the loop's flags from bit 0 up, and the high bits of the passes."""


class Paged(Transfer):
    """The identity's `positions` is the most tokens that the board holds."""

    @property
    def payload_bytes(self) -> dict[Command, int]:
        return {
            Command.STATE: PLACE_BYTES + self.identity.token_bytes,
            Command.PAGE: PAGE_TOKENS * self.identity.token_bytes,
            Command.READ: PLACE_BYTES,
        }

    @property
    def body_bytes(self) -> dict[Command, int]:
        return {Command.READ: self.payload_bytes[Command.PAGE], Command.MEASURE: _MEASURE.size}

    def require_count(self, count: int) -> None:
        holds, most = self.identity.loop.holds, self.identity.positions
        if not 1 <= count <= most:
            raise LoopwireError(f"the board's {holds} holds 1 to {most:,} tokens, not {count:,}")

    def load(self, board: Conversation, tokens: Sequence[int]) -> None:
        packed, size = self.pack(tokens), self.payload_bytes[Command.PAGE]
        board.open_state()
        for start in range(0, len(packed), size):
            board.ask(Command.PAGE, packed[start : start + size].ljust(size, b"\0"))
        board.close_state(place(len(tokens) - 1) + packed[-self.identity.token_bytes :])

    def read(self, board: Conversation) -> Outcome:
        reply = self._describe(board, Command.MEASURE)
        length, ending, high_passes = _MEASURE.unpack(reply.body)
        pages = [self._page(board, number) for number in range(-(-length // PAGE_TOKENS))]
        flags = {flag: ending >> bit & 1 for bit, flag in enumerate(self.identity.loop.flags)}
        return self._outcome(self.unpack(b"".join(pages))[:length], reply, high_passes, **flags)

    @property
    def ports(self) -> dict[str, Any]:
        return {"length": Out(8 * PLACE_BYTES)} | super().ports

    def serve(self, m: Module, request: HostFrame, core: Any) -> TokenAccess:
        """The board counts the pages that it is sent, so that a damaged frame can spoil only the
        page that the next whole one overwrites."""
        identity, command, capacity = self.identity, request.command, self.identity.positions
        slot = request.index[identity.token_shift :][: ceil_log2(PAGE_TOKENS)]
        written = Signal(ceil_log2(-(-capacity // PAGE_TOKENS)) + 1)
        has_page = has_room = ~written[-1]
        if capacity < PAGE_TOKENS or capacity.bit_count() > 1:
            has_room = Cat(slot, written) < capacity
        with m.If(request.ordered(Command.OPEN_STATE)):
            m.d.sync += written.eq(0)
        with m.If(request.ordered(Command.PAGE) & has_page):
            m.d.sync += written.eq(written + 1)
        paged = Cat(slot, Mux(command == Command.READ, request.named_page(m), written))

        # The last token is written once more, and only if its frame is whole: that ends the queue
        # there, short of the last page's padding.
        last = request.gathered[: -8 * identity.token_bytes][-8 * PLACE_BYTES :]
        writes = request.taken & (command == Command.PAGE) & has_room
        writes |= request.ordered(Command.STATE) & request.can_act

        ending = Cat(getattr(core, flag) for flag in identity.loop.flags)
        measure = Signal(8 * _MEASURE.size)
        fields = core.length, ending, Const(0, 8 - len(ending)), core.passes[8 * PASSES_BYTES :]
        m.d.comb += measure.eq(Cat(fields))
        bodies = {Command.MEASURE: byte_at(measure, request.index)}
        return TokenAccess(Mux(command == Command.STATE, last, paged), writes, bodies)
