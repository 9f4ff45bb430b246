"""The entry points of quantization: from a checkpoint, a module or a float graph to a model.

Each function searches for the widths that its options leave open. If no width is given, it raises
`CheckFailed` for a network that is wrong on most states, and its subclass `NoWidthsSuffice` if
even the widest integers fail.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from loopwire.machines.machine import Machine
from loopwire.machines.text.machine import Text
from loopwire.machines.user_code import file_of
from loopwire.model.files import atomic_file
from loopwire.model.graph import Graph, on_one_core
from loopwire.model.importers.sources import Source, import_source
from loopwire.model.model import Model, require_fit, save_model
from loopwire.model.progress import Progress, silent
from loopwire.quantize.cases import cases_for
from loopwire.quantize.cases.base import Cases, Quantized, Request
from loopwire.quantize.report import Report, Summary, TextReport
from loopwire.quantize.widths import choices_of

if TYPE_CHECKING:
    from torch.nn import Module

Chooser = Callable[[Cases[Any]], Quantized]
"""Picks one of the models that pass, such as the fastest on a board. The default is the first."""


class GraphOptions(Request, total=False):
    progress: Progress
    choose: Chooser | None


class SourceOptions(GraphOptions, total=False):
    machine: str | Machine | None
    """Needed for a machine of your own, and where a checkpoint records none and is not SUBLEQ's."""
    module: str | None
    """`FILE.py:FACTORY`, which makes the PyTorch module that a file of weights belongs to."""
    heads: int | None
    context: int | None
    tokenizer: str | Path | None


_READING_OPTIONS = SourceOptions.__optional_keys__ - GraphOptions.__optional_keys__


def quantize_graph(
    graph: Graph,
    machine: Machine,
    *,
    progress: Progress = silent,
    choose: Chooser | None = None,
    **request: Unpack[Request],
) -> Quantized:
    """Quantize the float graph of a machine, and check the result on fresh cases."""
    require_fit(graph, machine)
    cases = cases_for(machine)(graph, machine, request, progress)
    # More threads would sum in another order, and the file would depend on the core count.
    with on_one_core():
        return choose(cases) if choose else next(cases.candidates())


def quantize_text(
    graph: Graph, *, choices: int | None = None, **options: Unpack[GraphOptions]
) -> tuple[Model, TextReport]:
    """Quantize a decoder. `choices` is how many next-token predictions it is judged on."""
    options.setdefault("states", choices)
    model, report = quantize_graph(graph, Text(graph.positions, graph.vocabulary), **options)
    return model, cast(TextReport, report)


def quantize_source(source: "str | Path | Module", **options: Unpack[SourceOptions]) -> Quantized:
    """Import a network and quantize it.

    `source` is a checkpoint in a known layout, a llama2.c file, a Hugging Face folder, a PyTorch
    module, or the weights for `module`. Unless `machine` says otherwise, a module is a text model,
    or an encoder if it comes with `calibration` and no `context`.
    """
    choices_of(options.get("weight_bits"), options.get("activation_bits"))  # Refuses bad widths.
    options.get("progress", silent)("Importing", 0, None)
    rest: dict[str, Any] = dict(options)
    reading = {name: rest.pop(name) for name in _READING_OPTIONS if name in rest}
    graph, machine, notes, known = import_source(
        Source(source, calibration=options.get("calibration"), **reading)
    )
    words = {"tokenizer_json": known.tokenizer, "start_token": known.start, "end_token": known.end}
    rest = words | rest
    model, report = quantize_graph(graph, machine, **rest)
    return Quantized(model, replace(report, notes=(*notes, *report.notes)))


def quantize_file(
    source: str | Path, output: str | Path, **options: Unpack[SourceOptions]
) -> Summary:
    """`quantize_source`, into a model file. On any error, `output` stays as it was."""
    code = map(file_of, (options.get("module"), options.get("machine")))
    data = map(options.get, ("calibration", "tokenizer", "labels"))
    inputs = source, Path(source, "model.safetensors"), *data, *code
    with atomic_file(
        Path(output), *(each for each in inputs if isinstance(each, str | Path))
    ) as scratch:
        model, report = quantize_source(source, **options)
        save_model(model, scratch)
    return report


def quantize_checkpoint(
    checkpoint: str | Path, output: str | Path, **options: Unpack[SourceOptions]
) -> Report:
    """`quantize_file` for the checkpoint of a machine that must be exact, such as SUBLEQ."""
    return cast(Report, quantize_file(checkpoint, output, **options))


def quantize_decoder(
    weights: str | Path, output: str | Path, **options: Unpack[SourceOptions]
) -> TextReport:
    """`quantize_file` for a text model."""
    options["machine"] = Text.name
    return cast(TextReport, quantize_file(weights, output, **options))
