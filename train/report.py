"""What a finished training run says of itself."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import nn

from loopwire.machines.sweep import StepMachine
from loopwire.model.graph import Graph
from loopwire.model.importers import import_checkpoint
from loopwire.train.trainer import History, plot_path

_MOST_CHECKED = 20_000
_CHECKED_PER_ROUND = 250
_CHECK_SEED = 2**63
"""It is above every seed that training accepts, so the checked states are fresh."""


@dataclass(frozen=True, kw_only=True)
class TrainingReport:
    """The network got `wrong` of the `checked` cases wrong. `parameters` counts what was trained,
    without training aids. Quantizing a checkpoint can change that number."""

    output: str
    plot: str
    parameters: int
    seconds: float
    resumed_at: int
    loss: float
    checked: int
    wrong: int
    proved: bool | None = None
    """Whether the network is proved right for every state, or None if no prover was asked."""


def fresh_check(history: History) -> tuple[np.random.Generator, int]:
    """The random generator and the number of cases for the final check, which grows with the
    run."""
    count = min(_MOST_CHECKED, _CHECKED_PER_ROUND * len(history.losses))
    return np.random.default_rng(_CHECK_SEED), count


def reported(
    history: History, output: Path, parameters: int, right: NDArray[np.bool_]
) -> TrainingReport:
    """`right` has an entry for each step of the machine that was checked."""
    return TrainingReport(
        output=str(output),
        plot=str(plot_path(output)),
        parameters=parameters,
        seconds=round(history.seconds, 1),
        resumed_at=history.resumed_at,
        loss=history.losses[-1],
        checked=len(right),
        wrong=int((~right).sum()),
    )


def conclude(
    graph: Graph, machine: StepMachine, history: History, output: Path, parameters: int
) -> TrainingReport:
    """Tries the graph that was written on fresh states."""
    states = machine.sample(*fresh_check(history))
    return reported(
        history, output, parameters, (graph.step(states) == machine.step(states)).all(1)
    )


def parameter_count(network: nn.Module) -> int:
    return sum(each.numel() for each in network.parameters())


def conclude_checkpoint(
    network: nn.Module, machine: StepMachine, history: History, output: Path
) -> TrainingReport:
    """`conclude` for a network that was saved as the checkpoint `output`."""
    return conclude(import_checkpoint(output), machine, history, output, parameter_count(network))
