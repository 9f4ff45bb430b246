"""The one interface behind which a lag machine runs: in floats, in integers, on RTL, on a board."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from loopwire.machines.machine import Tokens


class LagOutcome(NamedTuple):
    """Where a run ended. `queue` has its oldest token first.

    A halting pass counts, and leaves the queue as it was. A pass whose tokens find no room does
    neither count nor change the queue, and sets `full`.
    """

    queue: Tokens
    passes: int
    halted: bool = False
    full: bool = False
    cycles: int | None = None
    """The clocks for which hardware was busy."""
    evaluated: int | None = None
    """How many windows the network computed, if it did not compute one for every pass."""


class LagBackend(ABC):
    runs_free = False
    """Whether each call costs so much that a check should make few."""

    @abstractmethod
    def advance(self, queue: Tokens, max_passes: int) -> LagOutcome:
        """Run from `queue` until it halts or is full, or for `max_passes`."""
