"""Chooses the importer for whatever a user gives to `quantize`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from loopwire.machines.encoder.machine import Encoder
from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Machine
from loopwire.machines.text.machine import Text
from loopwire.model.graph import Graph
from loopwire.model.importers import import_with_machine
from loopwire.model.importers.llama2c import read_header
from loopwire.model.importers.text import import_text
from loopwire.model.importers.vocabulary import Vocabulary

if TYPE_CHECKING:
    from torch.nn import Module


class Source(NamedTuple):
    """A network as the user gave it, with the options that say how to read it."""

    network: "str | Path | Module"
    machine: str | Machine | None = None
    module: str | None = None
    heads: int | None = None
    context: int | None = None
    tokenizer: str | Path | None = None
    calibration: Any = None


class ImportedNetwork(NamedTuple):
    graph: Graph
    machine: Machine
    notes: list[str]
    vocabulary: Vocabulary = Vocabulary()


def _checkpoint(source: Source) -> ImportedNetwork:
    if source.module or not isinstance(source.network, str | Path):
        raise LoopwireError("--module is for --machine text or --machine encoder")
    graph, machine = import_with_machine(
        source.network, heads=source.heads, machine=source.machine, context=source.context
    )
    if source.tokenizer is not None:
        raise LoopwireError(f"the {machine.name} machine takes no --tokenizer")
    return ImportedNetwork(graph, machine, [])


def _text(source: Source) -> ImportedNetwork:
    if source.heads is not None:
        raise LoopwireError("--heads is not for a text model, whose module knows them")
    graph, vocabulary, notes = import_text(
        source.network, module=source.module, context=source.context, tokenizer=source.tokenizer
    )
    return ImportedNetwork(graph, Text(graph.positions, graph.vocabulary), notes, vocabulary)


def _encoder(source: Source) -> ImportedNetwork:
    if any(option is not None for option in (source.heads, source.context, source.tokenizer)):
        raise LoopwireError("--heads, --context and --tokenizer are not for an encoder")
    if source.calibration is None:
        raise LoopwireError("an encoder needs some of its inputs, as --calibration X.npy")
    from loopwire.model.importers.encoder import load_encoder  # It needs torch.

    return ImportedNetwork(*load_encoder(source.network, source.module, source.calibration))


_IMPORTERS = {Text.name: _text, Encoder.name: _encoder}
"""By the machine's name. Every other machine's network comes as a checkpoint."""


def _implied_machine(source: Source) -> str | None:
    """The machine when the user names none. None leaves it to the checkpoint."""
    if source.module is not None or not isinstance(source.network, str | Path):
        # A text model's module needs a context, and an encoder's needs example inputs.
        has_inputs = source.calibration is not None and source.context is None
        return Encoder.name if has_inputs else Text.name
    path = Path(source.network)
    return Text.name if path.is_dir() or read_header(path) else None


def import_source(source: Source) -> ImportedNetwork:
    machine = source.machine or _implied_machine(source)
    importer = _IMPORTERS.get(machine) if isinstance(machine, str) else None
    return (importer or _checkpoint)(source)
