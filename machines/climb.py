"""A search for the states that a network finds hardest."""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.machine import Machine, Tokens

Margins = NDArray[np.floating]


@runtime_checkable
class Mutable(Protocol):
    def mutate(self, rng: np.random.Generator, states: Tokens) -> Tokens:
        """A running state near each of these."""


def hardest(states: Tokens, margins: Margins, count: int) -> tuple[Tokens, Margins]:
    """The `count` different states of least margin, the least first."""
    # A state that is there many times takes one place, so more than `count` are looked at.
    order = np.argsort(margins, kind="stable")[: 4 * count]
    _, firsts = np.unique(states[order], axis=0, return_index=True)
    kept = order[np.sort(firsts)[:count]]
    return states[kept], margins[kept]


def neighbours(machine: Machine, rng: np.random.Generator, parents: Tokens, count: int) -> Tokens:
    """`count` states, near each parent in turn. A machine with no `mutate` repeats the parents."""
    states = parents[np.arange(count) % len(parents)]
    return machine.mutate(rng, states) if isinstance(machine, Mutable) else states
