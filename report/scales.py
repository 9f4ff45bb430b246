"""What a model's integers stand for. Its file does not say, so it is measured against floats."""

from typing import NamedTuple

import numpy as np

from loopwire.model.arithmetic import limits
from loopwire.model.float_ops import Table
from loopwire.model.graph import Graph
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.quantize.formats import Format
from loopwire.quantize.prepare import prepare
from loopwire.report.samples import Sample

_LEAST_SPREAD = 0.5
"""In steps. A column that varies less says little of its step."""


class Scaled(NamedTuple):
    graph: Graph
    formats: dict[str, Format]


def _outline(graph: Graph) -> list[object]:
    return [(op.name, type(op).__name__, op.inputs, graph.shapes[op.name][:2]) for op in graph.ops]


def counterpart(model: Model, sample: Sample) -> Graph | None:
    """The float graph, rewritten as for quantizing, so that it has the integer graph's ops."""
    wanted = _outline(model.integer_graph)
    if _outline(plain := prepare(model.float_graph)) == wanted:
        return plain
    factored = prepare(sample.factored(model.float_graph))
    return factored if _outline(factored) == wanted else None


def _line(integers: Array, reals: Array, bits: int) -> tuple[Array, Array]:
    """Per column, the step and offset that give the integers the reals' mean and spread."""
    low, high = limits(bits)
    weights = ((integers > low) & (integers < high)) + 1e-12
    weights /= weights.sum(0)
    middle, real_middle = (weights * integers).sum(0), (weights * reals).sum(0)
    spread = np.sqrt((weights * (integers - middle) ** 2).sum(0))
    real_spread = np.sqrt((weights * (reals - real_middle) ** 2).sum(0))
    falling = (weights * (integers - middle) * (reals - real_middle)).sum(0) < 0
    step = np.where(falling, -1, 1) * real_spread / np.maximum(spread, 1e-12)
    known = (spread > _LEAST_SPREAD) & (real_spread > 0)
    step = np.where(known, step, np.median(np.abs(step[known])) if known.any() else 1.0)
    return step, real_middle - step * middle


def measure_formats(floats: Graph, integers: Graph, sample: Sample) -> Scaled:
    exact, rounded = sample.trace(floats), sample.trace(integers)
    tables = [op for op in floats.ops if isinstance(op, Table)]
    alike = {name for op in tables for name in (op.name, *op.inputs)}
    formats = {}
    for op in integers.ops[:-1]:
        _, width, bits = integers.shapes[op.name]
        columns = 1 if op.name in alike else width
        both = (np.reshape(values[op.name], (-1, columns)) for values in (rounded, exact))
        step, offset = _line(next(both).astype(float), next(both).astype(float), bits)
        formats[op.name] = Format(
            step=np.resize(step, width), offset=np.resize(offset, width), bits=bits
        )
    return Scaled(integers, formats)
