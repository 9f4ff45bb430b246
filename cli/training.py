"""The commands that learn and measure: train, tune and verify."""

from dataclasses import asdict
from pathlib import Path
from shlex import join
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from loopwire.cli import options
from loopwire.cli.console import show, show_progress
from loopwire.machines.errors import LoopwireError
from loopwire.machines.wording import as_flags

if TYPE_CHECKING:
    from loopwire.train.report import TrainingReport

Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Steps = Annotated[int | None, Option(metavar="N", help="Steps of gradient descent.")]
Seed = Annotated[int, Option(metavar="N", help="Equal seeds give equal results.")]
Device = Annotated[str, Option(metavar="NAME", help="A torch device, such as cuda.")]


def _count(text: str) -> object:
    return Option(metavar="N", help=text)


def _per_layer(text: str | None, option: str) -> list[int] | None:
    try:
        return None if text is None else [int(number) for number in text.split(",")]
    except ValueError:
        raise LoopwireError(f"{option} takes numbers with commas between, not {text!r}") from None


def _show(report: "TrainingReport", kind: str, *, as_json: bool) -> None:
    resumed = f", resumed at step {report.resumed_at:,}" if report.resumed_at else ""
    lines = [
        f"Wrote {report.output}: {report.parameters:,} {kind}, "
        f"in {report.seconds / 60:.1f} minutes{resumed}. The loss is plotted in {report.plot}.",
        f"It is wrong on {report.wrong:,} of {report.checked:,} fresh steps of the machine.",
    ]
    if report.proved:
        lines.append("It is proved right for every state.")
    elif report.proved is False:
        lines.append("The prover still finds faults in it. Try more --steps, or another --seed.")
    show(asdict(report), lines, as_json=as_json)
    if report.proved is False:
        raise Exit(1)


def train(
    machine: Annotated[
        str,
        Argument(
            metavar="MACHINE", help="What the network is to compute: a name, or FILE.py:FACTORY."
        ),
    ],
    output: Output,
    width: Annotated[int | None, _count("The width of the residual stream.")] = None,
    depth: Annotated[int | None, _count("The number of layers.")] = None,
    heads: Annotated[
        str | None, Option(metavar="N[,N...]", help="Attention heads, for all layers or each.")
    ] = None,
    hidden: Annotated[
        str | None, Option(metavar="N[,N...]", help="The MLP's width, for all layers or each.")
    ] = None,
    cells: Annotated[int | None, _count("SUBLEQ's memory. [default: 32]")] = None,
    overflow: Annotated[
        str | None,
        Option(metavar="saturate|wrap", help="SUBLEQ's subtraction. [default: saturate]"),
    ] = None,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Train a network from nothing. Repeat the command to resume it."""
    from loopwire.train.api import train

    with show_progress() as progress:
        report = train(
            machine,
            output,
            width=width,
            depth=depth,
            heads=_per_layer(heads, "--heads"),
            hidden=_per_layer(hidden, "--hidden"),
            cells=cells,
            overflow=overflow,
            steps=steps,
            seed=seed,
            device=device,
            progress=progress,
        )
    _show(report, "parameters before quantizing", as_json=as_json)


def tune(
    model: options.Model,
    output: Output,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "cpu",
    machine: options.Machine = None,
    as_json: options.Json = False,
) -> None:
    """Widen an integer model's margins by training it further."""
    from loopwire.train.tuning import STEPS, tune

    with show_progress() as progress:
        steps = STEPS if steps is None else steps
        report = tune(
            model, output, machine=machine, steps=steps, seed=seed, device=device, progress=progress
        )
    _show(report, "parameters", as_json=as_json)


def verify(
    model: options.Model,
    states: Annotated[
        int | None, _count("Random states to check. [default: 500000; MicroPy: 50000 steps]")
    ] = None,
    search_states: Annotated[
        int | None, _count("States that each search tries. [default: 500000]")
    ] = None,
    seed: Seed = 0,
    failure: Annotated[
        Path | None,
        Option(metavar="FILE", help="Where a failing program goes. [default: MODEL-failure.*]"),
    ] = None,
    machine: options.Machine = None,
    as_json: options.Json = False,
) -> None:
    """Measure how exact an integer model is."""
    from loopwire.model.files import require_output
    from loopwire.model.model import load_model
    from loopwire.sim.verify import verify
    from loopwire.sim.verify.result import save_witness

    loaded = load_model(model, machine)
    if failure:
        require_output(failure, model)
    counts = {"states": states, "search_states": search_states}
    with show_progress() as progress:
        found = verify(loaded, **counts, seed=seed, progress=progress)
    unused = {f"--{name.replace('_', '-')}": counts[name] for name in found.unused}
    options.note_unused("this model's check", unused)
    lines, saved = found.lines(), None
    if found.witness:
        saved = str(save_witness(found.witness, failure, Path(model).stem))
        command = join(
            ["loopwire", "run", model, saved, *(["--machine", machine] if machine else [])]
        )
        lines.append(f"To see it fail: {command} {as_flags(found.witness.options)}".strip())
    show(found.figures() | {"failure": saved}, lines, as_json=as_json)
    if found.wrong:
        raise Exit(1)
