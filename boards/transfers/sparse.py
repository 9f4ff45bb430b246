"""A large memory, of which only the pages in use travel, with its registers and its byte port."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.utils import exact_log2

from loopwire.boards import protocol
from loopwire.boards.conversation import Conversation
from loopwire.boards.gateware import port_server
from loopwire.boards.gateware.access import HostFrame, TokenAccess, byte_at
from loopwire.boards.gateware.sweeper import Sweeper
from loopwire.boards.protocol import PLACE_BYTES, REGISTER_BYTES, Command, Identity, place
from loopwire.boards.transfers.transfer import Transfer
from loopwire.hdl.loops.memory.loop import HOST_READ_CLOCKS
from loopwire.hdl.units.pipeline import register
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Loop, Outcome
from loopwire.model.progress import Progress

_MEASURE = struct.Struct(f"<{protocol.OUTPUT_BYTES}sBBIBH")
"""The port server's results in their order, and the high bits of the passes."""

_NO_PAGE = (1 << 8 * PLACE_BYTES) - 1


class Sparse(Transfer):
    """The tokens are the cells and then the registers.

    The board clears its memory, and gets only the pages that are not all zero. The host keeps a
    copy. To find what a run has changed, it compares the board's checksum of a range of pages with
    its own, halves a range that differs, and reads the pages that it ends at.
    """

    def __init__(self, identity: Identity) -> None:
        super().__init__(identity)
        self._page_tokens = min(protocol.PAGE_TOKENS, identity.positions)
        self._pages = identity.positions // self._page_tokens
        self._copy = np.zeros((self._pages, self._page_tokens), identity.token_type)

    @property
    def payload_bytes(self) -> dict[Command, int]:
        return {
            Command.OPEN_STATE: PLACE_BYTES,
            Command.PAGE: self._copy[0].nbytes + PLACE_BYTES,
            Command.STATE: REGISTER_BYTES,
            Command.READ: PLACE_BYTES,
            Command.CHECK: 2 * PLACE_BYTES,
        }

    @property
    def body_bytes(self) -> dict[Command, int]:
        return {
            Command.READ: self._copy[0].nbytes,
            Command.MEASURE: _MEASURE.size,
            Command.CHECK: protocol.CRC_BYTES,
        }

    @property
    def settings(self) -> Mapping[str, int]:
        return port_server.SETTINGS

    def require_count(self, count: int) -> None:
        if count != (cells := self.identity.positions) + 1:
            raise LoopwireError(
                f"the board holds {cells:,} cells and the registers, not {count:,} tokens"
            )

    def pack(self, tokens: Sequence[int]) -> bytes:
        """Only the cells."""
        self.require_count(len(tokens))
        self._require_tokens(tokens[:-1], "the word")
        if tokens[-1] >> 8 * REGISTER_BYTES:
            raise LoopwireError(f"{tokens[-1]} does not fit in the board's registers")
        return np.array(tokens[:-1], self.identity.token_type).tobytes()

    def load(self, board: Conversation, tokens: Sequence[int]) -> None:
        self._copy[:] = self.unpack(self.pack(tokens)).reshape(self._copy.shape)
        used = [*np.flatnonzero(self._copy.any(axis=1)).tolist(), _NO_PAGE]
        board.open_state(place(used[0]))
        for number, following in pairwise(used):
            board.ask(Command.PAGE, self._copy[number].tobytes() + place(following))
        board.close_state(tokens[-1].to_bytes(REGISTER_BYTES, "little"))
        # The identity does not say how wide the registers are.
        if self._measure(board).tokens.item() != tokens[-1]:
            board.open_state(place(_NO_PAGE))
            raise LoopwireError(f"{tokens[-1]} does not fit in the board's registers")

    def run(
        self, board: Conversation, max_passes: int, progress: Progress, settings: Mapping[str, Any]
    ) -> Outcome:
        """In parts, each of which carries a few bytes in each direction."""
        typed, output = settings["input"], bytearray()
        passes = cycles = taken = 0
        while True:
            some = typed[taken : taken + protocol.INPUT_BYTES]
            follows = taken + len(some) < len(typed)
            port = {"typed": int.from_bytes(some, "little"), "typed_count": len(some)}
            port |= {"input_follows": follows, "input_ended": settings["input_ended"] > follows}
            asked = min(max_passes - passes, protocol.MAX_PASSES)
            board.run_once(asked, progress, self.pack_settings(port))
            part = self._measure(board)
            passes, cycles = passes + part.passes, cycles + (part.cycles or 0)
            output += part.output
            taken += part.taken
            if passes >= max_passes or part.halted or part.flags or not part.passes:
                whole = replace(part, passes=passes, cycles=cycles, taken=taken)
                return self._with_cells(board, replace(whole, output=bytes(output)))

    def read(self, board: Conversation) -> Outcome:
        return self._with_cells(board, self._measure(board))

    def _measure(self, board: Conversation) -> Outcome:
        """Of the latest part of a run, with the registers as its only token."""
        reply = self._describe(board, Command.MEASURE)
        printed, count, taken, registers, ending, high_passes = _MEASURE.unpack(reply.body)
        flags = {"blurred": ending & 1, "waiting": ending & 2}
        outcome = self._outcome(np.array([registers]), reply, high_passes, **flags)
        return replace(outcome, output=printed[len(printed) - count :], taken=taken)

    def _with_cells(self, board: Conversation, outcome: Outcome) -> Outcome:
        for number in self._changed(board, range(self._pages)):
            self._copy[number] = self.unpack(self._page(board, number))
        return replace(outcome, tokens=np.append(self._copy, outcome.tokens).astype(np.int64))

    def _changed(self, board: Conversation, pages: range, *, known: bool = False) -> Iterator[int]:
        """Those of these pages that differ from the copy. If `known`, at least one does."""
        if not known:
            ends = place(pages[0]) + place(pages[-1])
            theirs = board.ask(Command.CHECK, ends, protocol.CRC_BYTES).body
            ours = protocol.checksum(self._copy[pages.start : pages.stop].tobytes())
            if int.from_bytes(theirs, "little") == ours:
                return
        if half := len(pages) // 2:
            lower = list(self._changed(board, pages[:half]))
            yield from lower
            yield from self._changed(board, pages[half:], known=not lower)
        else:
            yield pages[0]

    @property
    def ports(self) -> dict[str, Any]:
        return port_server.PORTS

    def adapt(self, core: Any, loop: Loop, program: Sequence[int] | None) -> Any:
        if len(core.registers) > 8 * REGISTER_BYTES:
            raise LoopwireError(f"a board's registers have at most {8 * REGISTER_BYTES} bits")
        return port_server.PortServer(core, program[-1] if program else 0, has_port=loop.has_port)

    def to_write(self, program: Sequence[int]) -> Sequence[int]:
        return ()

    def serve(self, m: Module, request: HostFrame, core: Any) -> TokenAccess:
        """Each whole frame of a load names the page that follows it. So a damaged frame can spoil
        only the page that the next whole one overwrites, and none after the last."""
        identity, command, gathered = self.identity, request.command, request.gathered
        slot_bits, earlier, later = exact_log2(self._page_tokens), gathered[:16], gathered[16:]
        opens = request.ordered(Command.OPEN_STATE) & request.can_act
        checks = request.ordered(Command.CHECK) & request.can_act

        page, has_page = Signal(exact_log2(self._pages)), Signal()
        with m.If(opens | request.ordered(Command.PAGE)):
            m.d.sync += [page.eq(later), has_page.eq(~later[-1])]
        slot = request.index[identity.token_shift :]
        writes = request.taken & (command == Command.PAGE) & has_page & ~slot[slot_bits]
        paged = Cat(slot[:slot_bits], Mux(command == Command.READ, request.named_page(m), page))

        sweeper = Sweeper(len(core.token_addr), identity.token_bytes, HOST_READ_CLOCKS + 1)
        m.submodules.sweeper = sweeper
        is_opening = register(m, command == Command.OPEN_STATE, "is_opening")
        m.d.comb += [
            sweeper.start.eq(register(m, opens | checks, "sweeps")),
            sweeper.first.eq(Mux(is_opening, 0, earlier << slot_bits)),
            sweeper.last.eq(Mux(is_opening, -1, Cat(Const(-1, slot_bits), later))),
            sweeper.word.eq(core.token_out),
            core.new_registers.eq(gathered),
        ]
        closes = request.ordered(Command.STATE) & request.can_act & request.state_open
        m.d.sync += core.new_registers_we.eq(closes)

        results = Cat(getattr(core, name) for name in port_server.RESULTS)
        measure = Cat(results, Const(0, -len(results) % 8), core.passes[len(gathered) :])
        bodies = {
            Command.MEASURE: register(m, byte_at(measure, request.index), "measure"),
            Command.CHECK: byte_at(sweeper.checksum, request.index),
        }
        address = Mux(sweeper.sweeping, sweeper.address, paged)
        writes |= sweeper.sweeping & is_opening
        return TokenAccess(address, writes, bodies, clearing=is_opening, working=sweeper.working)
