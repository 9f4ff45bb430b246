"""Hard-example mining: each round trains on neighbours of the last round's worst states."""

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.climb import hardest, neighbours
from loopwire.machines.machine import Machine, Tokens

_PARENTS = 256


class Miner(nn.Module):
    """Ranks states by the losses that training computes anyway, so it costs no forward pass."""

    parents: Tensor

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self.machine = machine
        first = machine.sample(np.random.default_rng(0), _PARENTS)
        self.register_buffer("parents", torch.from_numpy(first))
        self._states = first
        self._losses: list[Tensor] = []

    def draw(self, rng: np.random.Generator, count: int, mined_share: float) -> Tokens:
        """The states of a round, in random order."""
        mined = round(count * mined_share)
        hard = neighbours(self.machine, rng, self.parents.numpy(force=True), mined)
        self._states = rng.permutation(np.vstack([hard, self.machine.sample(rng, count - mined)]))
        self._losses = []
        return self._states

    def note(self, losses: Tensor) -> None:
        """Takes the loss of each state that was drawn, batch by batch and in order."""
        self._losses.append(losses.detach())
        if sum(map(len, self._losses)) == len(self._states):
            ease = -torch.cat(self._losses).numpy(force=True)
            worst, _ = hardest(self._states, ease, _PARENTS)
            self.parents.copy_(torch.from_numpy(np.resize(worst, self.parents.shape)))
