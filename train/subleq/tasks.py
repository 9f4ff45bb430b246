"""The three stages of training SUBLEQ: learning the step, hardening it, and sharpening
attention."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from loopwire.machines.climb import Margins
from loopwire.machines.loop import Tokens
from loopwire.machines.subleq.machine import Subleq
from loopwire.train.climbers import Climbers
from loopwire.train.decisions import decision_loss
from loopwire.train.encoder import EncoderNetwork, EncoderShape, Inside
from loopwire.train.mining import Miner
from loopwire.train.noise import Rounding
from loopwire.train.subleq.aids import Probes, SubleqLesson, gaps, leaks, lesson
from loopwire.train.subleq.searches import BystanderClimbers, Focused
from loopwire.train.trainer import ROUND_STEPS, Task

_BATCH = 128
_COPY_WEIGHT = 4
_SHARP_WEIGHT = 0.01
_TOLERATED_LEAK = 0.002
"""A smaller attention weight rounds to zero in 8 bits, so the other cells then have no effect."""
_EXCERPT = 8
"""An *excerpt* is a state cut down to this many positions: four times quicker than all 33."""


class _Graded(NamedTuple):
    loss: Tensor
    by_position: Tensor
    blur: Tensor
    leaked: Tensor
    insides: list[Inside]


def _blur(leaked: Tensor) -> Tensor:
    """For each state, a penalty on the attention weight that goes to the wrong keys."""
    return (leaked / _TOLERATED_LEAK).log1p().sum(1)


class SubleqTask(Task):
    _LEAD = 0.0
    """This is subtracted from each logit's margin before the loss, so narrow wins still have a
    loss."""

    def __init__(self, machine: Subleq, shape: EncoderShape) -> None:
        super().__init__()
        self.machine = machine
        self.network = EncoderNetwork(shape, positions=machine.positions, token_bits=8)

    def matrices(self) -> list[nn.Parameter]:
        return self.network.matrices()

    def _batches(self, whole: SubleqLesson, count: int) -> Iterator[SubleqLesson]:
        parts = (part.to(self.device).chunk(count) for part in whole)
        return map(SubleqLesson._make, zip(*parts, strict=True))

    def _grade(self, batch: SubleqLesson, noise: Rounding) -> _Graded:
        logits, insides = self.network(batch.tokens, batch.places, noise)
        signs = self.network.signs[batch.successors]
        each = decision_loss(self.network.fields, logits - self._LEAD * signs, (signs + 1) / 2)
        leaked = leaks(batch, insides)
        blur = _SHARP_WEIGHT * _blur(leaked)
        changing = each[:, 0].mean() + each.gather(1, batch.written).mean()
        loss = changing + _COPY_WEIGHT * each.mean() + blur.mean()
        return _Graded(loss, each, blur, leaked, insides)


class Learning(SubleqTask):
    """Starts with attention hints and probes, which fade. Noise and hard examples come later."""

    _HINT_WEIGHT = 0.3
    _NOISE = Rounding(values=0.15, weights=1 / 24)
    _MINED = 0.35
    _GENERATION_STEPS = ROUND_STEPS // 2

    # These are shares of the stage.
    _AIDS_UNTIL = 0.2
    _NOISE_AND_MINING_FROM = 0.12
    _WHOLE_FROM = 0.95

    def __init__(self, machine: Subleq, shape: EncoderShape) -> None:
        super().__init__(machine, shape)
        self.probes, self.miner = Probes(machine, shape.width), Miner(machine)

    def losses(self, rng: np.random.Generator, done: float) -> Iterator[Tensor]:
        shown = self.machine.positions if done >= self._WHOLE_FROM else _EXCERPT
        pressed = done >= self._NOISE_AND_MINING_FROM
        aid_share = max(0, 1 - done / self._AIDS_UNTIL)
        while True:
            states = self.miner.draw(rng, self._GENERATION_STEPS * _BATCH, self._MINED * pressed)
            whole = lesson(self.machine, rng, states, self.miner.foci, shown)
            for batch in self._batches(whole, self._GENERATION_STEPS):
                yield self._loss(batch, self._NOISE if pressed else Rounding(), aid_share)

    def _loss(self, batch: SubleqLesson, noise: Rounding, aid_share: float) -> Tensor:
        graded = self._grade(batch, noise)
        worst, where = graded.by_position.max(1, keepdim=True)
        self.miner.note(worst[:, 0] + graded.blur, batch.places.gather(1, where)[:, 0])
        if not aid_share:
            return graded.loss
        hints = self._HINT_WEIGHT * graded.leaked.sum(1).mean()
        aids: Tensor = hints + self.probes(batch, graded.insides)
        return graded.loss + aid_share * aids


class Hardening(SubleqTask):
    """Trains on the hard examples of a margin search. It adds less noise than the first stage,
    because more would drown the small margins that the search finds."""

    _NOISE = Rounding(values=0.07, weights=1 / 64)
    _MINED = 0.4
    _CLIMBS = 16
    _GENERATION_STEPS = 5

    def __init__(self, machine: Subleq, shape: EncoderShape, learned: dict[str, Any]) -> None:
        super().__init__(machine, shape)
        self.network.load_checkpoint(learned)
        self.climbers = Climbers(Focused(machine), self._CLIMBS)

    def _excerpts(self, rng: np.random.Generator, focused: Tokens, shown: int) -> SubleqLesson:
        return lesson(self.machine, rng, focused[:, :-1], focused[:, -1], shown)

    def _draw(self, rng: np.random.Generator) -> Tokens:
        return self.climbers.draw(rng, self._GENERATION_STEPS * _BATCH, self._MINED)

    def losses(self, rng: np.random.Generator, done: float) -> Iterator[Tensor]:
        @torch.no_grad()
        def margins_of(states: Tokens) -> Margins:
            """Each state's margin, less a penalty for stray attention, so that the search finds
            both."""
            (batch,) = self._batches(self._excerpts(rng, states, _EXCERPT - 1), 1)
            logits, insides = self.network(batch.tokens, batch.places, Rounding())
            margins = (logits * self.network.signs[batch.successors]).amin((1, 2))
            return np.asarray((margins - _blur(leaks(batch, insides))).numpy(force=True))

        while True:
            self.climbers.advance(rng, margins_of)
            drawn = self._excerpts(rng, self._draw(rng), _EXCERPT)
            for batch in self._batches(drawn, self._GENERATION_STEPS):
                yield self._grade(batch, self._NOISE).loss


class Sharpening(Hardening):
    """Goes on hardening, and widens the gap between each head's correct key and the next best.

    The logits show nothing of a shrinking gap until the head flips to another key, so each kind of
    gap has a search of its own. Sharper attention can corrupt cells that the instruction should
    leave alone, so further searches supply hard examples of that fault.
    """

    _LEAD = 4.0
    """Without it the gaps would grow at the cost of the margins."""

    _BYSTANDER_CLIMBS = 8
    _BYSTANDER_BATCH = 64

    _GAP = 5.0
    _GAP_WEIGHT = 0.03
    _GAP_NOISE = Rounding(values=0.17, weights=1 / 64)
    """Asking for a modest gap under strong noise puts the pressure on the heads that rounding
    disturbs most, and spares the others."""
    _GAP_BATCH = 40
    _GAP_MINED = 0.75
    _GAP_GENERATION_STEPS = 10

    def __init__(self, machine: Subleq, shape: EncoderShape, learned: dict[str, Any]) -> None:
        super().__init__(machine, shape, learned)
        self.gap_climbers = Climbers(machine, 2 * len(shape.heads))
        self.bystanders = BystanderClimbers(Focused(machine), self._BYSTANDER_CLIMBS)

    def _draw(self, rng: np.random.Generator) -> Tokens:
        self.bystanders.advance(rng, self._margins_by_position)
        found = self.bystanders.draw(rng, self._GENERATION_STEPS * self._BYSTANDER_BATCH, 1)
        return rng.permutation(np.vstack([found, super()._draw(rng)]))

    @torch.no_grad()
    def _margins_by_position(self, states: Tokens) -> Margins:
        places = torch.arange(self.machine.positions, device=self.device)
        steps = torch.from_numpy(np.stack([states, self.machine.step(states)])).to(self.device)
        margins = [
            (self.network(tokens, places, Rounding())[0] * self.network.signs[successors]).amin(2)
            for tokens, successors in steps.chunk(-(-len(states) // _BATCH), 1)
        ]
        return np.asarray(torch.cat(margins).numpy(force=True))

    def losses(self, rng: np.random.Generator, done: float) -> Iterator[Tensor]:
        return map(torch.add, super().losses(rng, done), self._gap_losses(rng))

    def _gap_losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        def gaps_by_batch(states: Tokens, count: int, noise: Rounding) -> Iterator[list[Tensor]]:
            whole = lesson(self.machine, rng, states, states[:, 0] * 0, self.machine.positions)
            for batch in self._batches(whole, count):
                yield list(gaps(batch, self.network(batch.tokens, batch.places, noise)[1]))

        @torch.no_grad()
        def own_gaps(states: Tokens) -> Margins:
            broods = gaps_by_batch(states, len(self.gap_climbers.parents), Rounding())
            least = [kinds[climb].amin(1) for climb, kinds in enumerate(broods)]
            return np.asarray(torch.cat(least).numpy(force=True))

        steps = self._GAP_GENERATION_STEPS
        while True:
            self.gap_climbers.advance(rng, own_gaps)
            states = self.gap_climbers.draw(rng, steps * self._GAP_BATCH, self._GAP_MINED)
            for kinds in gaps_by_batch(states, steps, self._GAP_NOISE):
                yield self._GAP_WEIGHT * F.softplus(self._GAP - torch.cat(kinds, 1)).sum(1).mean()
