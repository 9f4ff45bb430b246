"""A text model from files: a llama2.c checkpoint, a Hugging Face folder, or weights and the Python
that defines them."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from loopwire.machines.errors import LoopwireError
from loopwire.machines.source import within
from loopwire.machines.text.machine import require_context
from loopwire.model.graph import Graph
from loopwire.model.importers.checkpoint import TEXT_LAYOUTS
from loopwire.model.importers.llama2c import DELIMITER, read_header, read_llama2c
from loopwire.model.importers.vocabulary import Vocabulary, read_vocabulary

if TYPE_CHECKING:
    from torch.nn import Module


class ImportedText(NamedTuple):
    graph: Graph
    vocabulary: Vocabulary
    notes: list[str]


def _context(given: int | None, longest: int | None, source: object) -> int:
    if given and longest and given > longest:
        raise LoopwireError(f"{source}: its context is {longest:,}, not {given:,}")
    if not (context := given or longest):
        raise LoopwireError("give the number of tokens that the model reads as --context N")
    return context


def _from_llama2c(path: Path, context: int | None) -> ImportedText:
    if not (header := read_header(path)):
        raise LoopwireError(f"{path}: a text model is {TEXT_LAYOUTS}")
    context = _context(context, header.context, path)
    with within(path):
        graph = read_llama2c(path, header, context)
    return ImportedText(graph, Vocabulary(None, DELIMITER, DELIMITER), [])


def _from_torch(source: "Path | Module", factory: str | None, context: int | None) -> ImportedText:
    from loopwire.model.importers.factory import create_module, load_weights
    from loopwire.model.importers.huggingface import read_folder
    from loopwire.model.importers.module import import_module

    vocabulary, notes = Vocabulary(), []
    if not isinstance(source, Path):
        network, context = source, _context(context, None, source)
    elif factory is None:
        network, longest, vocabulary = read_folder(source)
        context = _context(context, longest, source)
    else:
        context, network = _context(context, None, source), create_module(factory)
        notes = load_weights(network, source)
    graph, error = import_module(network, context, warn=notes.append)
    notes.insert(0, f"The imported graph's logits are within {error:.1e} of the module's.")
    return ImportedText(graph, vocabulary, notes)


def import_text(
    weights: "str | Path | Module",
    *,
    module: str | None = None,
    context: int | None = None,
    tokenizer: str | Path | None = None,
) -> ImportedText:
    """Import a text model, with its tokenizer and special tokens if they are known.

    `module` is `FILE.py:FACTORY`, for a file that holds only weights. A llama2.c file or a Hugging
    Face folder needs none, and its `context` defaults to the longest that it supports. `tokenizer`
    is a file, and replaces a folder's own.
    """
    if context is not None:
        require_context(context)
    source = Path(weights) if isinstance(weights, str) else weights
    if isinstance(source, Path) and module is None and not source.is_dir():
        imported = _from_llama2c(source, context)
    else:
        # What the user's code prints must not mix with a command's result.
        with redirect_stdout(sys.stderr):
            imported = _from_torch(source, module, context)
    if tokenizer is None:
        return imported
    own, given = imported.vocabulary, read_vocabulary(Path(tokenizer), imported.graph.vocabulary)
    known = given if own.start is None and own.end is None else own
    return imported._replace(vocabulary=known._replace(tokenizer=given.tokenizer))
