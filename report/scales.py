"""The real value of one integer unit in each layer, which we call its *step*.

A model file does not record the steps, so they are measured against the float graph.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from loopwire.model.arithmetic import limits
from loopwire.model.float_ops import Table
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Add
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.quantize.balance import balance
from loopwire.quantize.blame import Tracer, rounded_inputs
from loopwire.quantize.cases.base import Sample
from loopwire.quantize.formats import Format, streams
from loopwire.quantize.prepare import prepare

_LEAST_SPREAD = 0.5
"""A column whose integers vary less than this tells too little about its step."""


class Scaled(NamedTuple):
    graph: Graph
    formats: dict[str, Format]


def _outline(graph: Graph) -> list[object]:
    return [(op.name, type(op).__name__, op.inputs, graph.shapes[op.name][:2]) for op in graph.ops]


def counterpart(model: Model, sample: Sample) -> Graph | None:
    """The float graph, rewritten as for quantizing, so that it has the integer graph's ops."""
    wanted = _outline(model.integer_graph)
    if _outline(plain := prepare(model.float_graph)) == wanted:
        # A text model that records no divergence was made before `balance` existed.
        return balance(plain) if model.decoding and model.decoding.kl is not None else plain
    factored = prepare(sample.factored(model.float_graph))
    return factored if _outline(factored) == wanted else None


def _fit(integers: Array, reals: Array, inside: Array, *, offset: bool) -> tuple[Array, Array]:
    """Per column, the step and offset that give the integers the reals' mean and spread. Only
    values `inside` the integers' range count."""
    weights = (inside + 1e-12) / (inside + 1e-12).sum(0)
    middle, real_middle = (offset * (weights * each).sum(0) for each in (integers, reals))
    integers, reals = integers - middle, reals - real_middle
    spread, real_spread = (np.sqrt((weights * each**2).sum(0)) for each in (integers, reals))
    step = np.copysign(real_spread / np.maximum(spread, 1e-12), (weights * integers * reals).sum(0))
    known = (spread > _LEAST_SPREAD) & (real_spread > 0)
    step = np.where(known, step, np.median(np.abs(step[known])) if known.any() else 1.0)
    return step, real_middle - step * middle


def _halvings(integers: Graph) -> Counter[str]:
    """For each value of a residual stream, by how many bits later additions shift it right."""
    found = Counter[str]()
    for op in reversed(integers.ops):
        if isinstance(op, Add):
            for name in op.inputs:
                found[name] = found[op.name] + op.shift
    return found


def measure_formats(floats: Graph, integers: Graph, tracer: Tracer) -> Scaled:
    """Runs each op on the float graph's values, so that one layer's error spoils no other's step.

    All values of a residual stream share one step, apart from the shifts in its additions, and have
    no offset. A table's input and output each have one step and one offset for all columns.
    """
    traced = tracer(floats)
    exact, formats = traced.trace(), dict[str, Format]()
    joined = {name: stream for stream in streams(floats.ops, floats.by_name) for name in stream}
    halvings = _halvings(integers)
    alike = {n for op in floats.ops if isinstance(op, Table) for n in (op.name, *op.inputs)}
    for op in integers.ops[:-1]:
        name, (_, width, bits) = op.name, integers.shapes[op.name]
        if name not in formats:
            columns = 1 if name in alike or name in joined else width
            rounded = rounded_inputs(op, formats, exact)
            found = traced.compute(op, rounded).reshape(-1, columns)
            reals, inside = exact[name].reshape(-1, columns), np.abs(found) < limits(bits)[1]
            step, offset = _fit(found, reals, inside, offset=name not in joined)
            for each in joined.get(name, [name]):
                _, width, bits = integers.shapes[each]
                formats[each] = Format(
                    step=np.resize(step, width) * 2.0 ** (halvings[name] - halvings[each]),
                    offset=np.resize(offset, width),
                    bits=bits,
                )
    return Scaled(integers, formats)
