"""Machines whose rule is a function of one pass's input, and sets of inputs to verify it on."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Machine, Witness


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """A set of `size` running states that takes some part of the state through all its values.

    The other parts are drawn at random. A `complete` sweep holds every state that a run can reach,
    so passing it is a proof.
    """

    name: str
    size: int
    batches: Callable[[np.random.Generator], Iterator[Tokens]]
    complete: bool = False


class StepMachine(Machine):
    """A machine whose `step` gives the right result of any pass. A *state* is that pass's input."""

    @abstractmethod
    def step(self, states: Tokens) -> Tokens:
        """The successor of each running state in a batch."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        """Random running states, among which the rare and hard ones are frequent."""

    def mutate(self, rng: np.random.Generator, states: Tokens) -> Tokens:
        """A running state near each of these, for hill climbing. By default, the state itself."""
        return states

    @property
    def interpreter(self) -> Callable[[Tokens], Tokens] | None:
        return self.step

    def sweeps(self) -> tuple[Sweep, ...]:
        """The sets in which `verify` tries every state."""
        return ()

    def witness(self, state: Tokens, decided: Tokens) -> Witness | None:
        """A program that starts in `state`, to show that a model wrongly gives `decided` there."""
        return None
