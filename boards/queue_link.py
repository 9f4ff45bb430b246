"""The host's side of the link to a board that runs a lag machine."""

from collections.abc import Iterable

import numpy as np

from loopwire.boards import protocol
from loopwire.boards.conversation import Conversation
from loopwire.boards.protocol import PAGE_TOKENS, Command, Ending, Status
from loopwire.machines.errors import LoopwireError
from loopwire.model.progress import Progress, silent
from loopwire.sim.lag_backend import LagOutcome


class PagedLink(Conversation):
    """The queue travels in pages, so that a short one takes little time."""

    def load(self, queue: Iterable[int]) -> None:
        """Write the whole queue, first stopping any run."""
        identity, tokens = self.identity, [*map(int, queue)]
        if not 1 <= len(tokens) <= identity.positions:
            raise LoopwireError(
                f"the board's queue holds 1 to {identity.positions:,} tokens, not {len(tokens):,}"
            )
        packed, size = identity.pack_tokens(tokens), identity.page_bytes
        self._open_state()
        for start in range(0, len(packed), size):
            self._ask(Command.PAGE, packed[start : start + size].ljust(size, b"\0"))
        last = (len(tokens) - 1).to_bytes(protocol.PLACE_BYTES, "little")
        self._close_state(last + packed[-identity.token_bytes :])

    def _read(self) -> tuple[LagOutcome, Ending]:
        identity = self.identity
        reply = self._ask(Command.MEASURE, body_bytes=protocol.MEASURE.size)
        self._require_state(reply)
        length, flags, high_passes = protocol.MEASURE.unpack(reply.body)
        body = b""
        for page in range(-(-length // PAGE_TOKENS)):
            number = page.to_bytes(protocol.PLACE_BYTES, "little")
            body += self._ask(Command.READ, number, identity.page_bytes).body
        queue = np.frombuffer(body, f"<u{identity.token_bytes}")[:length].astype(np.int64)
        passes = high_passes << 8 * protocol.PASSES_BYTES | reply.passes
        halted, ending = Status.HALTED in reply.status, Ending(flags)
        return LagOutcome(queue, passes, halted, Ending.FULL in ending, reply.cycles), ending

    def read(self) -> LagOutcome:
        return self._read()[0]


class QueueLink(PagedLink):
    version = protocol.QUEUE_VERSION

    def advance(
        self, queue: Iterable[int], max_passes: int, progress: Progress = silent
    ) -> LagOutcome:
        """Run from `queue` until it halts or is full, or for `max_passes`."""
        self.load(queue)
        return self.run(max_passes, progress)

    def run(self, max_passes: int, progress: Progress = silent) -> LagOutcome:
        """Like `advance`, from the queue on the board. More passes than a request can ask for
        are run in parts, and the queue stays on the board in between."""
        self._require_runnable()
        passes = cycles = 0
        while True:
            asked = min(max_passes - passes, protocol.MAX_PASSES)
            reply = self._run(asked, progress)
            passes, cycles = passes + reply.passes, cycles + reply.cycles
            if passes == max_passes or reply.passes < asked or Status.HALTED in reply.status:
                return self.read()._replace(passes=passes, cycles=cycles)
