"""A search for the states that a network finds hardest."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.machine import Tokens

Margins = NDArray[np.floating]
Rating = Callable[[Tokens], Margins]

BYSTANDER_TRIES = 125
BYSTANDER_GENERATIONS = 12
"""By then such a climb has levelled off."""
USUAL_NATS = 16


class Space(Protocol):
    """A machine's states, or those with something added."""

    def sample(self, rng: np.random.Generator, count: int) -> Tokens: ...


@runtime_checkable
class Mutable(Protocol):
    def mutate(self, rng: np.random.Generator, states: Tokens) -> Tokens:
        """A running state near each of these."""


@runtime_checkable
class HasBystanders(Protocol):
    """A machine with a search of its own for faults at positions that a step leaves alone."""

    def climb_bystanders(
        self, rng: np.random.Generator, states: Tokens, margins_of: Rating
    ) -> tuple[Tokens, Margins]:
        """The next state of each climb, and its margins, after `BYSTANDER_TRIES` states each.

        `margins_of` rates each position, in units of which a usual margin has `USUAL_NATS`.
        """


def hardest(states: Tokens, margins: Margins, count: int) -> tuple[Tokens, Margins]:
    """The `count` different states of least margin, the least first."""
    # A state that is there many times takes one place, so more than `count` are looked at.
    order = np.argsort(margins, kind="stable")[: 4 * count]
    _, firsts = np.unique(states[order], axis=0, return_index=True)
    kept = order[np.sort(firsts)[:count]]
    return states[kept], margins[kept]


def neighbours(space: Space, rng: np.random.Generator, parents: Tokens, count: int) -> Tokens:
    """`count` states, near each parent in turn. A space with no `mutate` repeats the parents."""
    states = parents[np.arange(count) % len(parents)]
    return space.mutate(rng, states) if isinstance(space, Mutable) else states


def climb(
    space: Space,
    rng: np.random.Generator,
    parents: Tokens,
    brood: int,
    margins_of: Rating,
) -> Tokens:
    """The next `[climb, parent, position]`: of each climb's `brood` states, the hardest.

    Climbs stay apart, because each ends up in a single kind of hard state. The parents are last in
    a brood, so they lose ties and a climb can drift along a plateau.
    """
    count = parents.shape[1]
    broods = [np.vstack([neighbours(space, rng, each, brood - count), each]) for each in parents]
    rated = zip(broods, np.split(margins_of(np.vstack(broods)), len(broods)), strict=True)
    return np.stack([np.resize(hardest(*each, count)[0], parents.shape[1:]) for each in rated])
