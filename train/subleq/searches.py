"""The searches for hard examples that are particular to SUBLEQ."""

from dataclasses import dataclass

import numpy as np

from loopwire.machines.climb import BYSTANDER_GENERATIONS, Rating
from loopwire.machines.loop import Tokens
from loopwire.machines.subleq.bystanders import climb_bystanders
from loopwire.machines.subleq.machine import Subleq
from loopwire.train.climbers import PARENTS, Climbers


@dataclass(frozen=True)
class Focused:
    """A search space of states that each end with one more number: a position that must be kept
    when the state is cut down to an excerpt."""

    machine: Subleq

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        foci = rng.integers(0, self.machine.positions, count)
        return np.column_stack([self.machine.sample(rng, count), foci])

    def mutate(self, rng: np.random.Generator, states: Tokens) -> Tokens:
        others = rng.integers(0, self.machine.positions, len(states))
        foci = np.where(rng.random(len(states)) < 0.15, others, states[:, -1])
        return np.column_stack([self.machine.mutate(rng, states[:, :-1]), foci])


class BystanderClimbers(Climbers):
    """Climbs toward SUBLEQ states in which a cell that should not change nearly does. Each state
    ends with one more number, the position of such a cell."""

    _LIFETIME = BYSTANDER_GENERATIONS

    def _climb(self, rng: np.random.Generator, parents: Tokens, margins_of: Rating) -> Tokens:
        states, margins = climb_bystanders(rng, parents[:, 0, :-1], margins_of)
        # Each parent focuses on one of the worst cells, and the very worst gets the most parents.
        foci = margins.argsort(1)[:, np.arange(PARENTS) ** 2 // (2 * PARENTS)]
        return np.dstack([states[:, None].repeat(PARENTS, 1), foci])
