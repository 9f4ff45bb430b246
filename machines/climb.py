"""Hill climbing toward the states that a network finds hardest. One such search is a *climb*."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.loop import Tokens

Margins = NDArray[np.floating]
Rating = Callable[[Tokens], Margins]

BYSTANDER_TRIES = 125
BYSTANDER_GENERATIONS = 12
"""A search for faults in bystanders has stopped improving after this many generations."""
USUAL_NATS = 16
"""Integer margins are scaled so that a usual one is this large, like a float margin in nats."""


class Space(Protocol):
    """What a search moves through: a machine's states, perhaps with more numbers appended."""

    def sample(self, rng: np.random.Generator, count: int) -> Tokens: ...

    def mutate(self, rng: np.random.Generator, states: Tokens) -> Tokens: ...


@runtime_checkable
class HasBystanders(Protocol):
    """A machine with its own search for faults in *bystanders*, the positions that a step should
    leave alone."""

    def climb_bystanders(
        self, rng: np.random.Generator, states: Tokens, margins_of: Rating
    ) -> tuple[Tokens, Margins]:
        """Each climb's next state and its margins, after trying `BYSTANDER_TRIES` states.

        `margins_of` gives a margin for each position, scaled so that a usual one is `USUAL_NATS`.
        """


def hardest(states: Tokens, margins: Margins, count: int) -> tuple[Tokens, Margins]:
    """The `count` different states of least margin, the least first."""
    # Duplicates are dropped, so more than `count` candidates are needed.
    order = np.argsort(margins, kind="stable")[: 4 * count]
    _, firsts = np.unique(states[order], axis=0, return_index=True)
    kept = order[np.sort(firsts)[:count]]
    return states[kept], margins[kept]


def neighbours(space: Space, rng: np.random.Generator, parents: Tokens, count: int) -> Tokens:
    """`count` mutated states, taken from each parent in turn."""
    return space.mutate(rng, parents[np.arange(count) % len(parents)])


def climb(
    space: Space,
    rng: np.random.Generator,
    parents: Tokens,
    brood: int,
    margins_of: Rating,
) -> Tokens:
    """One generation: each climb rates `brood` states, and keeps the hardest as its next parents.

    `parents` and the result are `[climb, parent, position]`. Climbs share no states, because each
    converges on a single kind of hard state. The old parents come last among the states tried, so
    they lose ties, and a climb can drift along a plateau.
    """
    count = parents.shape[1]
    broods = [np.vstack([neighbours(space, rng, each, brood - count), each]) for each in parents]
    rated = zip(broods, np.split(margins_of(np.vstack(broods)), len(broods)), strict=True)
    return np.stack([np.resize(hardest(*each, count)[0], parents.shape[1:]) for each in rated])
