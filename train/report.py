"""What a finished training run says of itself."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from loopwire.machines.machine import Machine
from loopwire.model.graph import Graph
from loopwire.model.importers import import_checkpoint
from loopwire.train.trainer import History, plot_path

_MOST_CHECKED = 20_000
_CHECKED_PER_ROUND = 250
_CHECK_SEED = 2**63
"""No training run can have it."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """`parameters` counts what was trained and is used at inference. `wrong` is of `checked`."""

    output: str
    plot: str
    parameters: int
    seconds: float
    resumed_at: int
    loss: float
    checked: int
    wrong: int


def conclude(
    graph: Graph, machine: Machine, history: History, output: Path, parameters: int
) -> Report:
    """Tries the graph that was written on fresh states: more of them after a longer run."""
    checked = min(_MOST_CHECKED, _CHECKED_PER_ROUND * len(history.losses))
    states = machine.sample(np.random.default_rng(_CHECK_SEED), checked)
    return Report(
        output=str(output),
        plot=str(plot_path(output)),
        parameters=parameters,
        seconds=round(history.seconds, 1),
        resumed_at=history.resumed_at,
        loss=history.losses[-1],
        checked=checked,
        wrong=int((graph.step(states) != machine.step(states)).any(1).sum()),
    )


def conclude_checkpoint(
    network: nn.Module, machine: Machine, history: History, output: Path
) -> Report:
    """`conclude` for a network that was saved as the checkpoint `output`."""
    parameters = sum(each.numel() for each in network.parameters())
    return conclude(import_checkpoint(output), machine, history, output, parameters)
