"""Rewrites that keep a float graph's function and give every op an integer counterpart."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from loopwire.model.fields import Argmax
from loopwire.model.float_ops import Add, Attention, Linear, Multiply, Norm, Rotate, Table
from loopwire.model.graph import Graph
from loopwire.model.op import Array, Op

Rescaling = Linear | Attention | Rotate
"""The ops that end in a requantizer, and so can give each column of their result any step."""


def prepare(graph: Graph) -> Graph:
    return separate_scales(fold_norms(graph))


def unused_name(wanted: str, graph: Graph, added: Iterable[Op] = ()) -> str:
    taken = {*graph.by_name, *(op.name for op in added)}
    while wanted in taken:
        wanted += "_"
    return wanted


def bias_of(op: Linear) -> Array:
    return np.zeros(len(op.weight), np.float32) if op.bias is None else op.bias


def fold_norms(graph: Graph) -> Graph:
    """Fold each norm's gain and bias into the matrices that read it. Other readers get a new
    diagonal matrix."""
    ops: list[Op] = []
    affine: dict[str, Linear] = {}
    for op in graph.ops:
        if isinstance(op, Linear) and (before := affine.get(op.inputs[0])):
            bias = bias_of(op) + op.weight @ bias_of(before)
            ops.append(replace(op, weight=op.weight * before.weight.diagonal(), bias=bias))
            continue
        inputs = tuple(affine[name].name if name in affine else name for name in op.inputs)
        if not isinstance(op, Norm) or (op.gain is None and op.bias is None):
            ops.append(replace(op, inputs=inputs))
            continue
        ops.append(replace(op, inputs=inputs, gain=None, bias=None))
        gain = np.ones(graph.shapes[op.name].width, np.float32) if op.gain is None else op.gain
        name = unused_name(f"{op.name}.gain", graph, ops)
        affine[op.name] = Linear(name=name, inputs=(op.name,), weight=np.diag(gain), bias=op.bias)
        if not all(isinstance(reader, Linear) for reader in graph.readers(op.name)):
            ops.append(affine[op.name])
    return replace(graph, ops=tuple(ops))


def _can_feed(graph: Graph, source: Op, reader: Op, slot: int) -> bool:
    """Whether `source` can produce the scale that this input of `reader` needs."""
    owned = graph.uses[source.name] == 1
    if isinstance(reader, Table):
        return owned and isinstance(source, Linear)
    if isinstance(reader, Attention) and slot < 2:
        return owned and isinstance(source, Rescaling)
    if isinstance(reader, Add):
        return isinstance(source, Rescaling | Add)
    return not (isinstance(reader, Norm | Argmax) and isinstance(source, Multiply))


def separate_scales(graph: Graph) -> Graph:
    """Insert an identity matrix wherever a reader needs a value at a step that the value's own op
    cannot give it. The matrix's requantizer does the rescaling."""
    ops: list[Op] = []
    for op in graph.ops:
        inputs = list(op.inputs)
        for slot, name in enumerate(op.inputs):
            if name in graph.by_name and not _can_feed(graph, graph.by_name[name], op, slot):
                inputs[slot] = unused_name(f"{op.name}.input{slot}", graph, ops)
                identity = np.eye(graph.shapes[name].width, dtype=np.float32)
                ops.append(Linear(name=inputs[slot], inputs=(name,), weight=identity))
        ops.append(replace(op, inputs=tuple(inputs)))
    return replace(graph, ops=tuple(ops))
