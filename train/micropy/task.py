"""Learning MicroPy's next token, with the interpreter saying where each head should look.

Each head is trained to prefer the correct row by a wide gap. Meanwhile, later layers get that row's
value instead of the head's output, so they can learn before the head does. Once it has learned, its
softmax gives the same value.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.micropy.machine import CONTEXT
from loopwire.machines.micropy.tokens import KIND_SHIFT
from loopwire.model.importers.micropy import FIELDS
from loopwire.train.decisions import decision_loss
from loopwire.train.micropy.hints import MASKED, WINDOWS, MicroPyLesson, gap_loss, lead_loss, lesson
from loopwire.train.micropy.mining import PackMiner
from loopwire.train.micropy.network import WINDOW_HEADS, MicroPyNetwork
from loopwire.train.noise import Rounding
from loopwire.train.trainer import Task

_WINDOW_QUERIES = 32

_HINT_WEIGHT, _GAP = 0.5, 8.0
_REACH = 6.0
"""The residual stream's values are penalized beyond this size. The whole stream has one integer
format, so outliers would cost all other values precision."""
_OUTLIER_WEIGHT = 10
_NOISE = Rounding(values=3 * _REACH / 512, weights=1 / 96)


class StageRecipe(NamedTuple):
    """The settings of one stage.

    The weight of the key codes' loss decays from the first of `code_weights` to the second. The
    attention gap and the noise ramp up until the share `pressed_from` of the steps is done. `lead`
    is subtracted from each logit's margin before the loss, so narrow wins still give a gradient.
    """

    code_weights: tuple[float, float]
    pressed_from: float = 0
    lead: float = 0


class Grades(NamedTuple):
    """The losses. The first three, of the token and its two look-ups, are per predicting row."""

    decisions: Tensor
    frames: Tensor
    entries: Tensor
    codes: Tensor
    outliers: Tensor


class Interpreting(Task):
    def __init__(self, network: MicroPyNetwork, miner: PackMiner, stage: StageRecipe) -> None:
        super().__init__()
        self.network, self.miner, self._stage = network, miner, stage

    def matrices(self) -> list[nn.Parameter]:
        return self.network.matrices()

    def losses(self, rng: np.random.Generator, done: float) -> Iterator[Tensor]:
        scalar_rng = random.Random(int(rng.integers(2**63)))
        self.miner.begin_round()
        pressure = 1 if done >= self._stage.pressed_from else done / self._stage.pressed_from
        gap, noise = pressure * _GAP, Rounding(*(pressure * step for step in _NOISE))
        first, last = self._stage.code_weights
        code_weight = first ** (1 - done) * last**done
        while True:
            packs = self.miner.draw(scalar_rng)
            batch = lesson(packs, self.device)
            grades = self.grade(batch, noise, gap)
            by_row = grades.decisions + _HINT_WEIGHT * (grades.frames + grades.entries)
            by_pack = torch.split(by_row.detach(), [len(each.asked) for each in packs])
            self.miner.note(torch.stack([part.max() for part in by_pack]))
            windows = self.grade_windows(batch.tokens, noise, 2 * gap)
            aids = _HINT_WEIGHT * windows.mean() + code_weight * grades.codes + grades.outliers
            yield by_row.mean() + aids

    def grade(self, batch: MicroPyLesson, noise: Rounding, gap: float) -> Grades:
        network = self.network
        (window, *looking), mlps = network.heads, iter(network.mlp)
        stream = network.embedded(batch.tokens)
        values = noise.linear(window.value, stream).index_select(0, batch.windows.flatten())
        memory = next(mlps)(window(stream, values.view(len(stream), -1), noise), noise)

        # Keys and values all come from `memory`, so only the asked rows need go on.
        streams = [memory.index_select(0, batch.asked)]
        asked_counts, row_counts = ([mask.shape[axis] for mask in batch.masks] for axis in (0, 1))
        hints, codes = [], []
        for heads, look_up in zip(looking, batch.look_ups, strict=True):
            queries, keys = noise.linear(heads.query, streams[-1]), noise.linear(heads.key, memory)
            codes.append(look_up.queries.loss(queries) + look_up.keys.loss(keys))
            by_pack = torch.split(queries, asked_counts), torch.split(keys.T, row_counts, 1)
            scored = zip(
                map(torch.addmm, batch.masks, *by_pack), look_up.reads_by_pack, strict=True
            )
            hints.append(torch.cat([gap_loss(scores, reads, gap) for scores, reads in scored]))
            values = noise.linear(heads.value, memory.index_select(0, look_up.reads))
            streams.append(heads(streams[-1], values, noise))
            streams.append(next(mlps)(streams[-1], noise))
        for mlp in mlps:
            streams.append(mlp(streams[-1], noise))
        codes.append(lead_loss(look_up, queries, keys))

        wanted = network.columns[batch.answers]
        signs = torch.cat([2 * wanted[:, :KIND_SHIFT] - 1, wanted[:, KIND_SHIFT:]], 1)
        logits = noise.linear(network.head, streams[-1]) - self._stage.lead * signs
        decisions = len(FIELDS) * decision_loss(FIELDS, logits, wanted)
        beyond = nn.functional.softshrink(torch.cat([each[::4] for each in streams]), _REACH)
        outliers, (frames, entries) = _OUTLIER_WEIGHT * beyond.square().mean(), hints
        return Grades(decisions, frames, entries, torch.stack(codes).sum(), outliers)

    def grade_windows(self, tokens: Tensor, noise: Rounding, gap: float) -> Tensor:
        """The first layer's attention loss, for the last queries of a full context of random
        tokens. Those will do, because these heads choose by distance and by the querying token
        alone."""
        network, heads = self.network, self.network.heads[0]
        places = torch.arange(CONTEXT, device=self.device)
        askers, tokens = places[-_WINDOW_QUERIES:], tokens[torch.randint_like(places, len(tokens))]
        stream = network.embedded(tokens)
        queries = noise.linear(heads.query, stream[askers]).view(len(askers), WINDOW_HEADS, -1)
        keys = network.rotated(noise.linear(heads.key, stream), places)
        scores = network.rotated(queries.transpose(0, 1), askers) @ keys.T
        scores = scores + MASKED * (places > askers[:, None])
        offsets = torch.as_tensor(WINDOWS, device=self.device)[tokens[askers] >> KIND_SHIFT]
        return gap_loss(scores.flatten(0, 1), (askers - offsets.T).flatten(), gap)
