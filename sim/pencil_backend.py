"""The one interface behind which a decoder with PENCIL runs: on the CPU, on RTL, on a board."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Tokens
from loopwire.machines.text import Text
from loopwire.model.graph import Graph

MAX_PASSES = (1 << 32) - 1


class PencilOutcome(NamedTuple):
    """If no flag is set, the run ended for its count of passes.

    `halted`: it appended the stop token. `malformed`: it appended a `ret` that `Pencil.reduce`
    refuses. Either token stays in the context. `full`: the context has no room for another.
    """

    context: Tokens
    passes: int
    halted: bool = False
    full: bool = False
    malformed: bool = False
    cycles: int | None = None
    """The clocks that hardware spent on the passes and the reductions."""
    emitted: Tokens | None = None
    """Every token that was appended, `ret` too. A board does not tell."""


class PencilBackend(ABC):
    @abstractmethod
    def advance(self, context: Tokens, max_passes: int) -> PencilOutcome:
        """Run until the stop token, a full context or a malformed reduction, or for `max_passes`.

        A pass reads the first token that is not cached. If that is the newest, the pass appends
        one, and if this is `ret`, reduces. Given the context that it last returned, a back end
        goes on with its cache; any other context starts from an empty one.
        """


def require_run(graph: Graph, context: Tokens, max_passes: int) -> None:
    Text(graph.positions, graph.vocabulary).prompt(context.tolist())
    if not 0 <= max_passes <= MAX_PASSES:
        raise LoopwireError(f"a run has 0 to {MAX_PASSES:,} passes, not {max_passes}")
