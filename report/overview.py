"""A model on one page: its graph, its numbers, and the hardware that it would make."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from loopwire.boards import DEFAULT_BOARD
from loopwire.boards.board import BOARDS, Board, find_board
from loopwire.hdl.core import Core
from loopwire.hdl.target import Target
from loopwire.machines.errors import LoopwireError
from loopwire.model.files import atomic_file
from loopwire.model.graph import Graph, on_one_core
from loopwire.model.model import Model
from loopwire.model.progress import Progress, silent
from loopwire.quantize.blame import logit_errors
from loopwire.quantize.cases import cases_for
from loopwire.quantize.cases.base import Sample
from loopwire.quantize.formats import Format
from loopwire.report import charts
from loopwire.report.hardware import BoardFit, Pace, fit_on, pace_of
from loopwire.report.layers import Layer, describe_layers, wires
from loopwire.report.page import render
from loopwire.report.scales import counterpart, measure_formats
from loopwire.report.tables import TableError, compare_tables
from loopwire.report.timeline import PassChart, timeline
from loopwire.report.weights import weight_maps

_UNMATCHED = (
    "The integer graph does not match the float one op for op, so neither the error that each "
    "layer adds nor the activations' tables were measured."
)


@dataclass(frozen=True, kw_only=True)
class Margins:
    """The margins of each pass's closest decision, in units of the integer logits."""

    sample: str
    judge: str
    checked: int
    wrong: int
    least: float
    median: float


@dataclass(frozen=True, kw_only=True)
class ModelReport:
    """What could not be measured is None, and `notes` says why."""

    machine: str
    parameters: int
    layers: tuple[Layer, ...]
    margins: Margins | None
    tables: tuple[TableError, ...]
    timeline: PassChart | None
    pace: Pace
    boards: tuple[BoardFit, ...]
    notes: tuple[str, ...]


@dataclass
class _Measured:
    sample: Sample | None = None
    floats: Graph | None = None
    formats: dict[str, Format] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def _measure(model: Model, progress: Progress) -> _Measured:
    progress("measuring margins", 0, None)
    machine, integers = model.machine, model.integer_graph
    cases = cases_for(machine)(model.float_graph, machine)
    try:
        # The seed is fixed, so that a report can be repeated, but it is not quantizing's seed.
        sample = cases.sample(integers, np.random.default_rng(1))
    except LoopwireError as error:
        return _Measured(notes=(f"Margins and errors were not measured: {error}.",))
    if not sample.tracer:
        return _Measured(sample)
    if not (floats := counterpart(model, sample)):
        return _Measured(sample, notes=(_UNMATCHED,))
    progress("measuring each layer's error", 0, None)
    with on_one_core():
        scaled = measure_formats(floats, integers, sample.tracer)
        formats, errors = scaled.formats, logit_errors(floats, scaled, sample.tracer)
    step = float(np.median(np.abs(formats[integers.head.inputs[0]].step)))
    return _Measured(sample, floats, formats, {name: errors[name] / step for name in errors})


def _margins(sample: Sample) -> Margins:
    return Margins(
        sample=sample.what,
        judge=sample.judge,
        checked=len(sample.margins),
        wrong=int((sample.margins < 0).sum()),
        least=float(sample.margins.min()),
        median=float(np.median(sample.margins)),
    )


def write_report(
    model: Model,
    path: str | Path,
    *,
    board: str | Board = DEFAULT_BOARD,
    source: str | Path | None = None,
    progress: Progress = silent,
) -> ModelReport:
    """Write the page, and return its figures. The timeline is for `board`.

    `source` is where the model came from: it gives the page its title, and is never overwritten.
    """
    chosen, graph = find_board(board), model.integer_graph
    with atomic_file(Path(path), source) as scratch:
        found, boards = _measure(model, progress), BOARDS | {chosen.name: chosen}
        pace = pace_of(model)
        fits: dict[str, tuple[BoardFit, Core | None]] = {}
        sized: dict[Target, Core] = {}
        for each in boards.values():
            progress("fitting the boards", len(fits), len(boards))
            fits[each.name] = fit_on(model, each, pace, sized)
        design = fits[chosen.name][1]
        tables = compare_tables(graph, found.floats, found.formats)
        report = ModelReport(
            machine=model.machine.name,
            parameters=model.parameters,
            layers=describe_layers(graph, found.errors),
            margins=_margins(found.sample) if found.sample else None,
            tables=tuple(error for error, _ in tables),
            timeline=timeline(design, chosen.name) if design else None,
            pace=pace,
            boards=tuple(fit for fit, _ in fits.values()),
            notes=found.notes,
        )
        page = render(
            "report",
            title=Path(source).name if source else model.machine.name,
            report=report,
            graph=graph,
            fit=fits[chosen.name][0],
            wires=wires(report.layers),
            maps=weight_maps(graph),
            histogram=found.sample and charts.histogram(found.sample.margins),
            plots=[charts.plot(curve) for _, curve in tables],
        )
        scratch.write_bytes(page)
    return report
