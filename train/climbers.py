"""Hill climbing toward the states that a network finds hardest, run beside its training."""

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.climb import Rating, Space, climb, neighbours
from loopwire.machines.loop import Tokens

PARENTS, _BROOD = 8, 128
"""In each generation, a climb tries a brood of mutations, and keeps the hardest as its parents."""
_ARCHIVED_GENERATIONS = 512


class Climbers(nn.Module):
    """Several independent climbs. Their earlier finds are archived and trained on too, so that the
    network does not forget them."""

    _LIFETIME = 40
    """A climb restarts after this many generations on average, to find another kind of fault."""

    parents: Tensor
    archive: Tensor

    def __init__(self, space: Space, climbs: int) -> None:
        super().__init__()
        self._space = space
        states = space.sample(np.random.default_rng(0), climbs * _ARCHIVED_GENERATIONS)
        self.register_buffer("archive", torch.tensor(states))
        parents = states[: climbs * PARENTS].reshape(climbs, PARENTS, -1)
        self.register_buffer("parents", torch.tensor(parents))

    def advance(self, rng: np.random.Generator, margins_of: Rating) -> None:
        parents, archive = self.parents.numpy(force=True), self.archive.numpy(force=True)
        for ended in np.flatnonzero(rng.random(len(parents)) < 1 / self._LIFETIME):
            parents[ended] = self._space.sample(rng, PARENTS)
        parents = self._climb(rng, parents, margins_of)
        self.parents.copy_(torch.from_numpy(parents))
        self.archive.copy_(torch.from_numpy(np.vstack([parents[:, 0], archive[: -len(parents)]])))

    def _climb(self, rng: np.random.Generator, parents: Tokens, margins_of: Rating) -> Tokens:
        return climb(self._space, rng, parents, _BROOD, margins_of)

    def draw(self, rng: np.random.Generator, count: int, mined_share: float) -> Tokens:
        """Fresh states, the hardest known, and neighbours of those and of archived ones."""
        parents, mined = self.parents.flatten(0, 1).numpy(force=True), round(count * mined_share)
        found = rng.choice(parents, mined // 4)
        sources = [rng.choice(each, mined) for each in (parents, self.archive.numpy(force=True))]
        near = neighbours(self._space, rng, rng.permutation(np.vstack(sources)), mined - len(found))
        return rng.permutation(np.vstack([found, near, self._space.sample(rng, count - mined)]))
