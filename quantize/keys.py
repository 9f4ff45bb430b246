"""Rewrites of a prepared graph that narrow the ranges of keys and logits, and change no output."""

from dataclasses import replace

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.model.float_ops import Attention, Linear, Rotate
from loopwire.model.graph import Graph
from loopwire.model.op import Array, Op
from loopwire.quantize.calibrate import Range, calibrate
from loopwire.quantize.grid import on_grid
from loopwire.quantize.prepare import bias_of

_STATES = 64
_TEXT_TOKENS = 1024
_WORTH_A_TABLE = 8
"""Centring a rotating column takes a bias for each position, so it must shrink the range by this
factor."""
_BANNED = 32.0
"""A token whose logit is always this far below another's is never drawn."""


def center_keys(graph: Graph, tokens: Tokens) -> Graph:
    """Subtract the middle of its range from each key column.

    That shifts all scores of a query equally, which softmax ignores, and leaves more bits for the
    differences between keys.
    """
    if not any(isinstance(op, Attention) for op in graph.ops) or on_grid(graph):
        return graph
    return center_keys_within(graph, calibrate(graph, tokens[:_STATES]).ranges)


def center_for_text(graph: Graph, contexts: Tokens) -> Graph:
    """Centre a decoder's keys, rotary ones included, and raise the logits of its banned tokens. The
    ranges are measured on a few of the contexts."""
    if on_grid(graph):
        return graph
    stride = max(1, min(contexts.size // _TEXT_TOKENS, len(contexts) // 2))
    ranges = calibrate(graph, contexts[::stride], text=True).ranges
    centered = _center_rotated_keys(center_keys_within(graph, ranges), ranges)
    return _lift_banned_tokens(centered, ranges)


def _with_biases(graph: Graph, changes: dict[str, Array]) -> Graph:
    def changed(op: Op) -> Op:
        if op.name not in changes or not isinstance(op, Linear):
            return op
        return replace(op, bias=(bias_of(op) + changes[op.name]).astype(np.float32))

    return replace(graph, ops=tuple(map(changed, graph.ops)))


def _keys(graph: Graph) -> list[Op]:
    return [graph.by_name[op.inputs[1]] for op in graph.ops if isinstance(op, Attention)]


def center_keys_within(graph: Graph, ranges: dict[str, Range]) -> Graph:
    """`center_keys` for ranges that are already measured."""
    return _with_biases(graph, {op.name: -ranges[op.name].middle for op in _keys(graph)})


def _center_rotated_keys(graph: Graph, ranges: dict[str, Range]) -> Graph:
    """Centre keys that come out of a rotation. The bias has to go in before the rotation, so it is
    rotated backwards by each position's angle."""
    changes = {}
    for op in _keys(graph):
        if not isinstance(op, Rotate) or graph.uses[op.inputs[0]] > 1:
            continue
        seen, partner = ranges[op.name], op.partner
        cos, sin = np.broadcast_arrays(*np.atleast_2d(op.cos, op.sin))
        determinant = cos * cos[:, partner] - sin * sin[:, partner]
        if (partner[partner] != np.arange(len(partner))).any() or not determinant.all():
            continue
        still = ((cos == cos[0]) & (sin == sin[0])).all(0)
        offset = 2 * seen.peak > _WORTH_A_TABLE * (seen.high - seen.low)
        middle = seen.middle * (still | offset | offset[partner])
        turned = (cos[:, partner] * middle - sin * middle[partner]) / determinant
        changes[op.inputs[0]] = -(turned[0] if (turned == turned[0]).all() else turned)
    return _with_biases(graph, changes)


def _lift_banned_tokens(graph: Graph, ranges: dict[str, Range]) -> Graph:
    """Raise the logits of tokens that are never drawn to just below the others'. A model may ban a
    token with a bias of -1e9, and a range that held it would leave the other logits no bits."""
    (name,) = graph.head.inputs
    head, seen = graph.by_name[name], ranges[name]
    if not isinstance(head, Linear) or graph.uses[name] > 1:
        return graph
    floor = seen.low.max() - _BANNED
    # Beside such a bias, float32 has lost what the weights add, so the row becomes a constant.
    banned = seen.high < floor
    weight = np.where(banned[:, None], np.float32(0), head.weight)
    head = replace(head, weight=weight, bias=np.where(banned, np.float32(floor), bias_of(head)))
    return replace(graph, ops=tuple(head if op.name == name else op for op in graph.ops))
