"""What the compiler needs to know of a machine whose whole state is one token sequence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from loopwire.machines.sweep import Sweep

Tokens = NDArray[np.int64]
"""States as token ids. The last axis is the position."""


@dataclass(frozen=True, kw_only=True)
class Guard:
    """One clause of a stop test: the machine runs only while this token is below `limit`.

    The token stands at `position`, plus the value of the previous guard's token if `indirect`.
    An indirect guard that passes leaves that pointer as it was.
    """

    position: int
    limit: int
    indirect: bool = False


class Machine(Protocol):
    """An interpreter over token sequences. Implementations are frozen dataclasses of options."""

    @property
    def name(self) -> str: ...

    @property
    def positions(self) -> int: ...

    @property
    def vocabulary(self) -> int: ...

    @property
    def guards(self) -> tuple[Guard, ...]:
        """The stop test, as data that the hardware loop evaluates in order."""

    def step(self, states: Tokens) -> Tokens:
        """The successor of each running state in a batch."""

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        """A batch of running states that covers the whole machine."""

    def sweeps(self) -> tuple["Sweep", ...]:
        """The sets of states that `verify` takes whole."""
