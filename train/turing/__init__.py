"""Training the universal Turing machine, on its windows alone. It never sees a program."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.turing.machine import Turing
from loopwire.machines.turing.tokens import STATE_SHIFT
from loopwire.machines.turing.universal import arriving
from loopwire.model.importers.lag_transformer import TURING_OUTPUTS
from loopwire.model.progress import Progress, silent
from loopwire.train.decisions import columns_of, decision_loss
from loopwire.train.mining import Miner
from loopwire.train.report import TrainingReport, conclude_checkpoint
from loopwire.train.trainer import ROUND_STEPS, Settings, Task, fit
from loopwire.train.turing.network import HEADS, LagShape, SparseNetwork

STEPS = 24_000
WIDTH = 36
HIDDEN = 48

_BATCH = 384
_RATE = 0.02
_HINT_WEIGHT = 0.3
_COST_WEIGHT = 7e-5
_EXCESS_WEIGHT = 0.005
_REACH = 11
_NOISE = 0.25
_MINED = 0.15

# These are shares of the training.
_PRESSURE_FROM = 0.1
_SETTLING_FROM, _SETTLING_UNTIL = 0.35, 0.95


def _hints(windows: Tokens) -> Tensor:
    """Where the two attention heads should look: one at the middle cell, and the other at the
    token from which the Turing machine's head moves there, or else at any token without it.
    """
    states = windows >> STATE_SHIFT
    heads = arriving(states)
    state = np.where(heads.any(1, keepdims=True), heads, states == 0)
    return torch.from_numpy(np.stack(np.broadcast_arrays([False, True, False], state), -1))


class TuringTask(Task):
    def __init__(self, shape: LagShape) -> None:
        super().__init__()
        self.machine = Turing()
        self.network = SparseNetwork(shape)
        self.miner = Miner(self.machine)

    def losses(self, rng: np.random.Generator, done: float) -> Iterator[Tensor]:
        network, pressed = self.network, done >= _PRESSURE_FROM
        if done >= _SETTLING_FROM:
            left = max(0, (_SETTLING_UNTIL - done) / (_SETTLING_UNTIL - _SETTLING_FROM))
            network.settle(int(len(network.weights) * left**4))
        windows = self.miner.draw(rng, ROUND_STEPS * _BATCH, _MINED * pressed)
        answers = columns_of(TURING_OUTPUTS, self.machine.step(windows)[:, -1], self.device)
        parts = torch.from_numpy(windows).to(self.device), answers, _hints(windows).to(self.device)
        for batch, wanted, hints in zip(*(part.chunk(ROUND_STEPS) for part in parts), strict=True):
            logits, shares, values = network(batch, _NOISE * pressed)
            each = len(TURING_OUTPUTS) * decision_loss(TURING_OUTPUTS, logits, wanted)
            each = each - _HINT_WEIGHT * ((shares * hints).sum(1) + 1e-6).log().sum(1)
            self.miner.note(each)
            excess = (values.abs() - _REACH).relu().sum(1).mean()
            size = _COST_WEIGHT * network.cost() + _EXCESS_WEIGHT * excess
            yield each.mean() + min(1, done / _PRESSURE_FROM) * size


def train_turing(
    output: str | Path,
    *,
    width: int = WIDTH,
    hidden: Sequence[int] = (),
    steps: int = STEPS,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
) -> TrainingReport:
    """Write a checkpoint that `quantize` reads. The same call resumes a run that was cut off."""
    if len(hidden) > 1:
        raise LoopwireError(f"{len(hidden)} MLP widths are given for the one layer of turing")
    shape = LagShape(width=width, hidden=hidden[0] if hidden else HIDDEN)

    def finish(task: TuringTask, path: Path) -> None:
        task.network.settle(0)
        config = {"machine": task.machine.name, "heads": HEADS}
        torch.save({"model_state": task.network.tensors(), "config": config, "step": steps}, path)

    task, history = fit(
        lambda: TuringTask(shape),
        Settings(steps=steps, seed=seed, adam_rate=_RATE, decay_from=0.6),
        Path(output),
        finish,
        identity=f"turing, {shape}",
        device=device,
        progress=progress,
    )
    return conclude_checkpoint(task.network, task.machine, history, Path(output))
