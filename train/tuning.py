"""Fine-tuning an integer model, through its own arithmetic, on the states it finds hardest."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Tokens
from loopwire.model.model import Model, load_model, save_model
from loopwire.model.progress import Progress, silent
from loopwire.train.decisions import columns_of, decision_loss
from loopwire.train.mining import Miner
from loopwire.train.report import Report, conclude
from loopwire.train.trainer import ROUND_STEPS, Settings, Task, fit
from loopwire.train.twin import Twin

STEPS = 2_000

_RATE = 2e-4
_BATCH = 32
_GENERATION_STEPS = ROUND_STEPS // 5
_SCREENED = 12
_MINED = 0.5
_GAUGE_STATES = 256
_USUAL_LOGIT = 20
"""Logits are scaled so that a usual margin is this. Only far smaller ones then have a loss."""
globals().update(eval(os.environ.get("Y", "{}")))


class TuningTask(Task):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.twin, self.miner = Twin(model.integer_graph), Miner(model.machine)
        states = model.machine.sample(np.random.default_rng(0), _GAUGE_STATES)
        self.logit_step = _USUAL_LOGIT / model.integer_graph.usual_margin(states)

    def losses(self, rng: np.random.Generator, done: float) -> Iterator[Tensor]:
        machine, fields = self.model.machine, self.model.integer_graph.head.fields
        while True:
            for states in np.split(self._generation(rng), _GENERATION_STEPS):
                logits = self.twin(states) * self.logit_step
                wanted = machine.step(states)[:, -logits.shape[1] :]
                each = decision_loss(fields, logits, columns_of(fields, wanted, self.device))
                yield each.sum(1).mean()

    def _generation(self, rng: np.random.Generator) -> Tokens:
        """The hardest of many states: a forward pass alone costs a tenth of a training step."""
        count = _GENERATION_STEPS * _BATCH
        states = self.miner.draw(rng, _SCREENED * count, _MINED)
        margins = self.twin.graph().margins(states, self.model.machine.step(states))
        self.miner.note(torch.from_numpy(-margins))
        return rng.permutation(states[np.argsort(margins, kind="stable")[:count]])


def tune(
    model: str | Path,
    output: str | Path,
    *,
    steps: int = STEPS,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
) -> Report:
    """Write the model with tuned weights. The same call resumes a run that was cut off."""
    source, output = load_model(model), Path(output)
    if output.exists() and Path(model).exists() and output.samefile(model):
        raise LoopwireError(f"{output} is the input; name another file for the tuned model")

    def finish(task: TuningTask, path: Path) -> None:
        save_model(replace(source, integer_graph=task.twin.graph()), path)

    # NumPy's threads would spin against torch's.
    with threadpool_limits(1, "blas"):
        task, history = fit(
            lambda: TuningTask(source),
            Settings(steps=steps, seed=seed, adam_rate=_RATE),
            output,
            finish,
            identity=f"model {source.digest.hex()[:16]}",
            device=device,
            progress=progress,
        )
    return conclude(task.twin.graph(), source.machine, history, output, source.parameters)
