"""Training a MicroPy computer, on the steps of random programs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from loopwire.machines.micropy.machine import USUAL_SIZES
from loopwire.machines.micropy.trials import trials
from loopwire.model.importers import import_checkpoint
from loopwire.model.packed import answers
from loopwire.model.progress import Progress, silent
from loopwire.train.limits import MAX_HIDDEN, MAX_LAYERS, MAX_WIDTH, require_within
from loopwire.train.micropy_network import HEADS, Network
from loopwire.train.micropy_task import Interpreting, Stage
from loopwire.train.report import Report, fresh_check, parameter_count, reported
from loopwire.train.trainer import Settings, fit

STEPS = 40_000
WIDTH, HIDDEN = 128, (128, 176, 144, 144)

_LEARNING = Stage(sizes=(2, 3, 3, 4, 4, 6, 8), code_weights=(1.5, 0.3), pressed_from=0.1)
"""Small programs teach the same exact matches as large ones, behind shorter prefixes."""
_HARDENING = Stage(sizes=USUAL_SIZES[:-2], code_weights=(0.03, 0.03), pressed_from=0, lead=7)
_STEPS_PER_HARDENING_STEP = 4


def hardening_settings(steps: int, seed: int) -> Settings:
    """For a network that has learned for `steps`."""
    count = -(-steps // _STEPS_PER_HARDENING_STEP)
    return Settings(steps=count, seed=seed, muon_rate=2.5e-4, adam_rate=1.25e-4, decay_from=0)


def _require_shape(width: int, hidden: Sequence[int]) -> None:
    require_within("the width", [width], 2, MAX_WIDTH)
    require_within("the number of MLPs", [len(hidden)], len(HEADS), MAX_LAYERS)
    require_within("an MLP's width", hidden, 1, MAX_HIDDEN)


def train_micropy(
    output: str | Path,
    *,
    width: int = WIDTH,
    hidden: Sequence[int] = HIDDEN,
    steps: int = STEPS,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
) -> Report:
    """Write a checkpoint that `quantize` reads. The same call resumes a run that was cut off.

    `hidden` is the width of all MLPs, or of each: one a layer, and any more after the last.
    """
    hidden = list(hidden) * (len(HIDDEN) if len(hidden) == 1 else 1)
    _require_shape(width, hidden)
    run: dict[str, Any] = {"device": device, "progress": progress}
    identity = f"micropy, width {width}, MLPs {hidden}"
    learned, history = fit(
        lambda: Interpreting(Network(width, hidden), _LEARNING),
        Settings(steps=steps, seed=seed, muon_rate=0.005, adam_rate=0.0025, decay_from=0),
        Path(output),
        None,
        identity=identity,
        **run,
    )
    task, history = fit(
        lambda: Interpreting(learned.network, _HARDENING),
        hardening_settings(steps, seed),
        Path(output),
        lambda task, path: torch.save(task.network.checkpoint(), path),
        identity=f"{identity}, after {steps} steps",
        after=history,
        **run,
    )
    graph, runs = import_checkpoint(output), trials(task.machine, *fresh_check(history))
    right = np.concatenate([each.least(answers(graph, each.pack).margins) > 0 for each in runs])
    return reported(history, Path(output), parameter_count(task.network), right)
