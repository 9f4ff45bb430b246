"""Hard-example mining: each draw holds neighbours of the last draw's worst states."""

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.climb import hardest, neighbours
from loopwire.machines.machine import Machine, Tokens

_PARENTS = 256


class Miner(nn.Module):
    """A state comes with a *focus*: the position at which its parent did worst, else any."""

    parents: Tensor
    """Each ends with its focus."""

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self.machine = machine
        self._states = machine.sample(np.random.default_rng(0), _PARENTS)
        self.register_buffer("parents", torch.from_numpy(np.pad(self._states, [(0, 0), (0, 1)])))
        self._losses: list[Tensor] = []
        self._foci: list[Tensor] = []

    def draw(self, rng: np.random.Generator, count: int, share: float) -> tuple[Tokens, Tokens]:
        """States in random order, of which that share is mined, and the focus of each."""
        machine, mined, parents = self.machine, round(count * share), self.parents.numpy(force=True)
        hard = neighbours(machine, rng, parents[:, :-1], mined)
        states = np.vstack([hard, machine.sample(rng, count - mined)])
        foci = rng.integers(0, machine.positions, count)
        foci[:mined] = np.resize(parents[:, -1], mined)
        order = rng.permutation(count)
        self._states, self._losses, self._foci = states[order], [], []
        return self._states, foci[order]

    def note(self, losses: Tensor, foci: Tensor | None = None) -> None:
        """Takes the loss of each state that was drawn, batch by batch and in order."""
        self._losses.append(losses.detach())
        self._foci.append(torch.zeros_like(losses, dtype=torch.long) if foci is None else foci)
        if sum(map(len, self._losses)) == len(self._states):
            focused = np.column_stack([self._states, torch.cat(self._foci).numpy(force=True)])
            worst, _ = hardest(focused, -torch.cat(self._losses).numpy(force=True), _PARENTS)
            self.parents.copy_(torch.from_numpy(np.resize(worst, self.parents.shape)))
