"""Keys moved to the middle of their range."""

from dataclasses import replace

import numpy as np

from loopwire.machines.machine import Tokens
from loopwire.model.float_ops import Attention, Linear
from loopwire.model.graph import Graph
from loopwire.quantize.calibrate import Range, calibrate
from loopwire.quantize.grid import on_grid
from loopwire.quantize.prepare import bias_of

_STATES = 64


def center_keys(graph: Graph, tokens: Tokens) -> Graph:
    """What all keys have in common moves a row's scores alike, which softmax ignores. Left in, it
    would take bits from the keys and from the scores. The graph must have been prepared."""
    if not any(isinstance(op, Attention) for op in graph.ops) or on_grid(graph):
        return graph
    return center_keys_within(graph, calibrate(graph, tokens[:_STATES]).ranges)


def center_keys_within(graph: Graph, ranges: dict[str, Range]) -> Graph:
    keys = {op.inputs[1] for op in graph.ops if isinstance(op, Attention)}

    def centered(op: Linear) -> Linear:
        middle = (ranges[op.name].low + ranges[op.name].high) / 2
        return replace(op, bias=(bias_of(op) - middle).astype(np.float32))

    ops = (centered(op) if op.name in keys and isinstance(op, Linear) else op for op in graph.ops)
    return replace(graph, ops=tuple(ops))
