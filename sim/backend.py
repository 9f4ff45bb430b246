"""The one interface behind which float, integer, RTL and board all run a loop."""

import sys
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Loop, Outcome, Tokens
from loopwire.machines.referee import Expected
from loopwire.model.graph import Graph


class HardwareMismatch(Exception):
    """A circuit did something that the integer model or the schedule rules out."""


class Backend(ABC):
    """Runs `graph` in `loop`, with room for `capacity` tokens. `name` is for messages."""

    kind: ClassVar[Literal["cpu", "simulator", "board"]]
    """Which of a referee's `strides` applies. All but a CPU count clock cycles."""
    batches: ClassVar[bool] = False
    """Whether `follow` evaluates all passes of a stretch as one batch, and reports each result."""
    longest_stretch: int = sys.maxsize
    """The most steps between two comparisons. A slow back end lowers it, so that progress shows."""

    def __init__(self, name: str, loop: Loop, graph: Graph, capacity: int) -> None:
        self.name, self.loop, self.graph = name, loop, graph
        self._lengths = loop.lengths(graph.positions, capacity)

    def advance(self, tokens: ArrayLike, max_passes: int, **settings: Any) -> Outcome:
        """Run from `tokens` until the loop stops by itself, or for `max_passes`.

        Given the tokens that it last returned, a back end goes on from what it holds, such as a
        decoder's cache. `settings` are those of the loop, and 0 where they are not given.
        """
        start = np.asarray(tokens, np.int64)
        self.loop.require_tokens(start, self._lengths, self.graph.vocabulary)
        if max_passes < 0:
            raise LoopwireError(f"a run cannot have {max_passes} passes")
        return self._advance(start, max_passes, **self.loop.complete(settings))

    @abstractmethod
    def _advance(self, tokens: Tokens, max_passes: int, /, **settings: Any) -> Outcome: ...

    def follow(self, expected: Expected, max_passes: int) -> Outcome:
        """Like `advance`, through the stretch `expected`. Knowing the right results, a back end may
        batch the passes, or stop at the first wrong one."""
        return self.advance(expected.start, max_passes, **expected.settings)

    def forget(self) -> None:  # noqa: B027 (most hold nothing between runs)
        """Make the next run start afresh, whatever tokens it is given."""
