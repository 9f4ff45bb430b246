"""Training a SUBLEQ computer, on single steps of random states."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.errors import LoopwireError
from loopwire.machines.subleq.machine import Subleq, WrappingSubleq
from loopwire.model.importers import import_checkpoint
from loopwire.model.progress import Progress, silent
from loopwire.train.decisions import decision_loss
from loopwire.train.encoder import MAX_LAYERS, Encoder, EncoderShape, Noise
from loopwire.train.mining import Miner
from loopwire.train.report import Report, conclude
from loopwire.train.subleq_aids import Lesson, Probes, leaks, lesson
from loopwire.train.trainer import ROUND_STEPS, Settings, Task, fit

STEPS = 50_000
WIDTH = 22
MACHINES = {"saturate": Subleq, "wrap": WrappingSubleq}

_DEPTH = 4
_BATCH = 128
_MINED = 0.35
_GENERATION_STEPS = ROUND_STEPS // 2
_COPY_WEIGHT = 4
_HINT_WEIGHT = 0.3
_SHARP_WEIGHT = 0.01
_TOLERATED_LEAK = 0.002
"""A smaller share of attention rounds to nothing in 8 bits, so other cells have no effect."""
_EXCERPT = 8
"""How many positions a state is cut down to. That is four times quicker than all 33."""
_NOISE = Noise(values=0.15, weights=1 / 24)

# These are shares of the training.
_AIDS_UNTIL = 0.2
_HARDENING_FROM = 0.12
"""Mining and noise begin."""
_WHOLE_FROM = 0.95


class SubleqTask(Task):
    def __init__(self, machine: Subleq, shape: EncoderShape) -> None:
        super().__init__()
        self.machine = machine
        self.network = Encoder(shape, positions=machine.positions, token_bits=8)
        self.probes = Probes(machine, shape.width)
        self.miner = Miner(machine)

    def matrices(self) -> list[nn.Parameter]:
        return [each for each in self.network.layers.parameters() if each.ndim == 2]

    def losses(self, rng: np.random.Generator, done: float) -> Iterator[Tensor]:
        shown = self.machine.positions if done >= _WHOLE_FROM else _EXCERPT
        hardening, aid_share = done >= _HARDENING_FROM, max(0, 1 - done / _AIDS_UNTIL)
        while True:
            states = self.miner.draw(rng, _GENERATION_STEPS * _BATCH, _MINED * hardening)
            parts = lesson(self.machine, rng, states, self.miner.foci, shown)
            batches = (part.to(self.device).chunk(_GENERATION_STEPS) for part in parts)
            for batch in zip(*batches, strict=True):
                yield self._loss(Lesson(*batch), _NOISE if hardening else Noise(), aid_share)

    def _loss(self, batch: Lesson, noise: Noise, aid_share: float) -> Tensor:
        logits, insides = self.network(batch.tokens, batch.places, noise)
        wanted = (self.network.signs[batch.successors] + 1) / 2
        each = decision_loss(self.network.fields, logits, wanted)
        leaked = leaks(batch, insides)
        blur = _SHARP_WEIGHT * (leaked / _TOLERATED_LEAK).log1p().sum(1)
        worst, where = each.max(1, keepdim=True)
        self.miner.note(worst[:, 0] + blur, batch.places.gather(1, where)[:, 0])

        changing = each[:, 0].mean() + each.gather(1, batch.written).mean()
        loss = changing + _COPY_WEIGHT * each.mean() + blur.mean()
        if not aid_share:
            return loss
        aids: Tensor = _HINT_WEIGHT * leaked.sum(1).mean() + self.probes(batch, insides)
        return loss + aid_share * aids


def encoder_shape(
    width: int, depth: int | None, heads: Sequence[int], hidden: Sequence[int]
) -> EncoderShape:
    """Where none are given: two layers read two cells each, and the middle MLPs subtract.

    One number of heads, or one MLP width, stands for all layers.
    """
    if depth is None:
        depth = listed if (listed := max(len(heads), len(hidden))) > 1 else _DEPTH
    if not 1 <= depth <= MAX_LAYERS:
        raise LoopwireError(f"the depth is from 1 to {MAX_LAYERS}, not {depth}")

    def per_layer(given: Sequence[int], usual: list[int], what: str) -> tuple[int, ...]:
        if len(given) not in (0, 1, depth):
            raise LoopwireError(f"{len(given)} {what} are given for {depth} layers")
        return tuple(given) * (depth // len(given)) if given else tuple(usual)

    layers = range(depth)
    usual_hidden = [width * {depth - 1: 2, 0: 1}.get(layer, 3) for layer in layers]
    return EncoderShape(
        width=width,
        heads=per_layer(heads, [2 if layer < 2 else 1 for layer in layers], "numbers of heads"),
        hidden=per_layer(hidden, usual_hidden, "MLP widths"),
    )


def train_subleq(
    output: str | Path,
    *,
    cells: int = 32,
    overflow: str = "saturate",
    width: int = WIDTH,
    depth: int | None = None,
    heads: Sequence[int] = (),
    hidden: Sequence[int] = (),
    steps: int = STEPS,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
) -> Report:
    """Write a checkpoint that `quantize` reads. The same call resumes a run that was cut off."""
    if overflow not in MACHINES:
        raise LoopwireError(f"overflow is {' or '.join(MACHINES)}, not {overflow!r}")
    machine, shape = MACHINES[overflow](cells), encoder_shape(width, depth, heads, hidden)

    def finish(task: SubleqTask, path: Path) -> None:
        checkpoint = task.network.checkpoint()
        checkpoint["config"]["machine"] = machine.name
        torch.save(checkpoint | {"step": steps}, path)

    task, history = fit(
        lambda: SubleqTask(machine, shape),
        Settings(steps=steps, seed=seed),
        Path(output),
        finish,
        identity=f"{machine}, {shape}",
        device=device,
        progress=progress,
    )
    parameters = sum(each.numel() for each in task.network.parameters())
    return conclude(import_checkpoint(output), machine, history, Path(output), parameters)
