"""The state loop: the tokens that one pass gives are the input of the next."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.loop import Loop, Tokens
from loopwire.machines.machine import Guard


@dataclass(frozen=True, kw_only=True)
class StateLoop(Loop):
    """The `guards` are tested in order, before the first pass and after every pass."""

    protocol = 1
    holds = "state"
    has_length = False

    guards: tuple[Guard, ...] = ()

    def running(self, states: Tokens) -> NDArray[np.bool_]:
        """Which states of a batch pass every guard."""
        rows, running = np.arange(len(states)), np.ones(len(states), bool)
        pointer = np.zeros(len(states), np.int64)
        for guard in self.guards:
            token = states[rows, guard.position + pointer * running * guard.indirect]
            running &= token < guard.limit
            pointer = pointer if guard.indirect else token
        return running

    def halts(self, state: Tokens) -> bool:
        return not self.running(state[None])[0]
