"""A set of states that `verify` runs through from end to end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from loopwire.machines.machine import Tokens


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """`size` running states, in batches. What the sweep leaves free is drawn at random.

    A `complete` sweep holds every state that a run can reach, so passing it is a proof.
    """

    name: str
    size: int
    batches: Callable[[np.random.Generator], Iterator[Tokens]]
    complete: bool = False
