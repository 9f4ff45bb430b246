"""The host's side of the link to a board that runs a decoder with PENCIL."""

from collections.abc import Iterable

from loopwire.boards import protocol
from loopwire.boards.protocol import Ending
from loopwire.boards.queue_link import PagedLink
from loopwire.model.progress import Progress, silent
from loopwire.sim.pencil_backend import PencilOutcome


class PencilLink(PagedLink):
    """The board reduces its context by itself, so a whole program needs nothing but polls."""

    version = protocol.PENCIL_VERSION

    _held: list[int] | None = None

    def load(self, queue: Iterable[int]) -> None:
        self._held = None
        super().load(queue)

    def upload(self, image: bytes, progress: Progress = silent) -> None:
        self._held = None
        super().upload(image, progress)

    def advance(
        self, context: Iterable[int], max_passes: int, progress: Progress = silent
    ) -> PencilOutcome:
        """As `PencilBackend.advance`: the context that it last returned keeps its cache."""
        if (tokens := [*map(int, context)]) != self._held:
            self.load(tokens)
        self._held = None
        self._require_runnable()
        self._run(max_passes, progress)
        outcome = self.outcome()
        self._held = outcome.context.tolist()
        return outcome

    def outcome(self) -> PencilOutcome:
        """Of the latest run, which may be that of a baked-in program."""
        run, ending = self._read()
        malformed = Ending.MALFORMED in ending
        return PencilOutcome(run.queue, run.passes, run.halted, run.full, malformed, run.cycles)
