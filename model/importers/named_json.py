"""The JSON checkpoints of jaredef/universal-machine-transformer, whose tokens have names."""

import codecs
import json
from pathlib import Path
from typing import Any

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.lag.named import NamedLag
from loopwire.model.fields import Field
from loopwire.model.graph import Graph
from loopwire.model.importers.checkpoint import first_bytes, require_finite
from loopwire.model.importers.lag_transformer import build_lag_graph
from loopwire.model.importers.reader import require_heads
from loopwire.model.op import Array

MAX_JSON_BYTES = 64 << 20

_KEYS = "d", "heads", "vin", "vout", "weights"


def holds_json(path: Path) -> bool:
    return first_bytes(path, 4096).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise LoopwireError(f"a JSON checkpoint is at most {MAX_JSON_BYTES >> 20} MiB")
    try:
        saved: dict[str, Any] = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise LoopwireError(f"not valid JSON: {error}") from error
    for key in _KEYS:
        if key not in saved:
            raise LoopwireError(f"{key!r} is missing; a JSON checkpoint has {', '.join(_KEYS)}")
    if not isinstance(saved["weights"], dict):
        raise LoopwireError("'weights' must map names to matrices")
    return saved


def _matrix(name: str, rows: object) -> Array:
    try:
        with np.errstate(over="ignore"):
            return np.array(rows, np.float32, ndmin=2)
    except (ValueError, TypeError, OverflowError) as error:
        raise LoopwireError(f"tensor {name} is not a matrix of numbers") from error


def read_named_json(path: Path, heads: int | None) -> tuple[Graph, NamedLag]:
    saved = _parse(path)
    require_heads(saved["heads"], heads)
    machine = NamedLag(saved["vin"], saved["vout"])
    tensors = {name: _matrix(name, rows) for name, rows in saved["weights"].items()}
    require_finite(tensors)
    inputs, outputs = ((Field(size=len(names)),) for names in (machine.tokens, machine.answers))
    graph = build_lag_graph(tensors, saved["heads"], inputs, outputs, machine.vocabulary)
    if (width := graph.shapes["E"].width) != saved["d"]:
        raise LoopwireError(f"'d' is {saved['d']!r}, but the embedding has {width} columns")
    return graph, machine
