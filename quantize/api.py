"""From a checkpoint or a float graph to a checked model."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Machine, Tokens
from loopwire.model.files import atomic_file
from loopwire.model.graph import Graph
from loopwire.model.importers import import_with_machine
from loopwire.model.model import Model, require_fit, save_model
from loopwire.model.progress import Progress, silent
from loopwire.quantize.job import Job, affordable_states
from loopwire.quantize.report import NoWidthsSuffice, Report
from loopwire.quantize.state_file import read_states
from loopwire.quantize.widths import ACTIVATION_BITS, WEIGHT_BITS, Widths

__all__ = ["NoWidthsSuffice", "Report", "quantize_checkpoint", "quantize_graph"]


def quantize_checkpoint(
    checkpoint: str | Path,
    output: str | Path,
    *,
    machine: str | None = None,
    heads: int | None = None,
    weight_bits: int | None = None,
    activation_bits: int | None = None,
    calibration: Path | None = None,
    states: int | None = None,
    progress: Progress = silent,
) -> Report:
    """Write the model file for a checkpoint. On any error, `output` stays as it was.

    `machine` is needed only where the checkpoint records none and is not for SUBLEQ.
    """
    output = Path(output)
    for source in filter(None, (checkpoint, calibration)):
        if output.exists() and Path(source).exists() and output.samefile(source):
            raise LoopwireError(f"{output} is an input; name another file for the model")
    with atomic_file(output) as scratch:
        graph, interpreter = import_with_machine(checkpoint, heads=heads, machine=machine)
        model, report = quantize_graph(
            graph,
            interpreter,
            weight_bits=weight_bits,
            activation_bits=activation_bits,
            calibration=read_states(Path(calibration), interpreter) if calibration else None,
            states=states,
            progress=progress,
        )
        save_model(model, scratch)
    return report


def quantize_graph(
    graph: Graph,
    machine: Machine,
    *,
    weight_bits: int | None = None,
    activation_bits: int | None = None,
    calibration: Tokens | None = None,
    states: int | None = None,
    progress: Progress = silent,
) -> tuple[Model, Report]:
    """Search for the widths that are not given, and check the result on fresh states.

    `calibration` adds to the sampled calibration states. `states` is how many the search and the
    check each use; by default it follows the graph's cost. Raises `NoWidthsSuffice` only if
    neither width is given.
    """
    require_fit(graph, machine)
    weights = WEIGHT_BITS if weight_bits is None else [weight_bits]
    activations = ACTIVATION_BITS if activation_bits is None else [activation_bits]
    widest = Widths.of(weights[-1], activations[-1])
    if states is not None and states < 1:
        raise LoopwireError(f"at least one state must be checked, not {states}")
    # More threads would sum in another order, and the file would depend on the core count.
    with threadpool_limits(1, "blas"):
        job = Job(graph, machine, states or affordable_states(graph), calibration, progress)
        check = job.run(weights, activations, widest)
        return job.conclude(check)
