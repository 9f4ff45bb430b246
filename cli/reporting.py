"""The report command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from loopwire.boards import DEFAULT_BOARD
from loopwire.cli import options
from loopwire.cli.console import note, show, show_progress


def report(
    model: options.Model,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The page to write.")],
    board: Annotated[
        str, Option(metavar="NAME|FILE.toml", help="The board whose schedule is drawn.")
    ] = DEFAULT_BOARD,
    machine: options.Machine = None,
    as_json: options.Json = False,
) -> None:
    """Describe a model, and its fit on each board, as an HTML page."""
    from loopwire.model.model import load_model
    from loopwire.report.overview import write_report

    with show_progress() as progress:
        found = write_report(
            load_model(model, machine), output, board=board, source=model, progress=progress
        )
    whose = f" of {found.pace.program}" if found.pace.program else ""
    lines = [f"Wrote {output}. {found.pace.steps.capitalize()}{whose} a second, estimated:"]
    for fit in found.boards:
        speed = "does not fit" if fit.problem else f"{fit.steps_per_second:,.0f}"
        lines.append(f"  {fit.board:14}{speed:>14}")
    show({"html": str(output), **asdict(found)}, lines, as_json=as_json)
    for remark in found.notes:
        note(f"Note: {remark}")
