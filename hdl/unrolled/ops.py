"""Builds each op of `loopwire.model.integer_ops` from nodes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from loopwire.hdl.unrolled import logic
from loopwire.hdl.unrolled.adder_graph import adder_graph
from loopwire.hdl.unrolled.arithmetic import divide, requantize
from loopwire.hdl.unrolled.node import LUT_INPUTS, Node, constant
from loopwire.hdl.unrolled.parts import Parts
from loopwire.hdl.unrolled.sums import Addend, round_shift, scaled, total
from loopwire.model import integer_ops as ops
from loopwire.model.arithmetic import Requantizer, table_bits
from loopwire.model.fields import Argmax, Field, features, spans
from loopwire.model.op import Op, unsupported

Row = list[Node]
Rows = list[Row]
"""A value of the graph. It has only its last rows, if later ops need no more."""


def unroll(parts: Parts, op: Op, *inputs: Rows) -> Rows:
    """The nodes of the op's result."""
    match op:
        case ops.Embed():
            return _requantized(parts, [embed(parts, op, *row) for row in inputs[0]], op.output)
        case ops.Linear():
            graph = adder_graph(op.weight)
            sums = [graph.apply([*map(logic.fanned_out, row)]) for row in inputs[0]]
            return _requantized(parts, sums, op.output)
        case ops.Attention():
            return _attention(parts, op, *inputs)
        case ops.Norm():
            return [_norm(parts, op, row) for row in inputs[0]]
        case ops.Rotate():
            return _rotate(parts, op, *inputs)
        case ops.Concat():
            return [[node for row in rows for node in row] for rows in zip(*inputs, strict=True)]
        case ops.Add() | ops.Multiply() | ops.Table():
            return [
                [_elementwise(parts, op, *nodes) for nodes in zip(*rows, strict=True)]
                for rows in zip(*inputs, strict=True)
            ]
        case Argmax():
            return [[_decide(op, row)] for row in inputs[0]]
    raise unsupported(op, "the unrolled engine")


def _elementwise(parts: Parts, op: ops.Add | ops.Multiply | ops.Table, *nodes: Node) -> Node:
    match op:
        case ops.Add():
            return summed(op, nodes)
        case ops.Multiply():
            return logic.saturate(round_shift(parts.product(*nodes), op.shift), op.bits)
    (node,) = nodes
    inputs = np.arange(node.low, node.high + 1)
    if np.array_equal(op.compute(inputs), inputs.clip(min=0)):
        return logic.rectify(node)
    return parts.table(node, op.compute) if op.slopes is None else _interpolate(parts, op, node)


def summed(op: ops.Add | ops.Rotate, nodes: Sequence[Node]) -> Node:
    return logic.saturate(total(map(Addend, nodes), 1 << op.shift >> 1, shift=op.shift), op.bits)


def _interpolate(parts: Parts, op: ops.Table, node: Node) -> Node:
    assert op.slopes is not None
    bits, half = op.fraction_bits, 1 << op.fraction_bits - 1
    segment = logic.shifted(node, bits)
    middle, slope = (
        parts.table(segment, each.astype(np.int64).take) for each in (op.table, op.slopes)
    )
    distance = total([Addend(node), Addend(segment, bits, -1)], -half)
    distance = logic.within(distance, -half, half - 1)
    line = total([Addend(middle, bits), *parts.product(slope, distance)], half, shift=bits)
    return logic.within(line, int(op.entries.min()), int(op.entries.max()))


def _requantized(parts: Parts, sums: list[list[list[Addend]]], output: Requantizer) -> Rows:
    shape = len(sums), len(sums[0])
    biases, scales = (
        np.broadcast_to(np.atleast_2d(array)[-len(sums) :], shape).tolist()
        for array in (output.bias, output.scale)
    )
    return [
        [requantize(parts, terms, output, *rest) for terms, *rest in zip(*row, strict=True)]
        for row in zip(sums, biases, scales, strict=True)
    ]


def _field_groups(fields: Sequence[Field]) -> Iterator[tuple[list[Field], slice]]:
    """Runs of fields whose bits fit one LUT's inputs together, each with its columns."""
    group: list[Field] = []
    start = 0
    for field, columns in spans(fields):
        if group and sum(each.mask for each in (*group, field)).bit_count() > LUT_INPUTS:
            yield group, slice(start, columns.start)
            group, start = [], columns.start
        group.append(field)
    yield group, slice(start, None)


def embed(parts: Parts, op: ops.Embed, token: Node) -> list[list[Addend]]:
    """The terms of each output of an embedding.

    A token turns on at most one column of each field, so a field's term comes from a small table.
    """
    sums: list[list[Addend]] = [[] for _ in op.weight]
    for fields, columns in _field_groups(op.fields):
        mask = sum(field.mask for field in fields) & (1 << token.bits) - 1
        tokens = np.flatnonzero(np.arange(mask + 1) & ~mask == 0)
        shares = features(fields, tokens).astype(np.int64) @ op.weight[:, columns].T
        index = logic.masked(token, mask)
        for terms, share in zip(sums, shares.T, strict=True):
            terms += scaled([Addend(parts.table(index, share.take))], op.one)
    return sums


def dot(parts: Parts, left: Sequence[Node], right: Sequence[Node]) -> list[Addend]:
    return [term for pair in zip(left, right, strict=True) for term in parts.product(*pair)]


def softmax(parts: Parts, op: ops.Attention, scores: Row, seen: Row | None = None) -> Row:
    """The attention weights for one row of scores. A key whose bit in `seen` is 0 gets none."""
    seen, lowest = seen or [constant(1)] * len(scores), constant(-1 << op.scores.bits - 1)
    scores = [logic.select(*pair, lowest) for pair in zip(seen, scores, strict=True)]
    highest, _ = logic.first_highest(scores)
    weights = []
    for score, is_seen in zip(scores, seen, strict=True):
        distance = total([Addend(highest), Addend(score, sign=-1)])
        distance = logic.within(distance, 0, distance.high)
        last = constant(len(op.exp) - 1)
        index = logic.select(logic.fits(distance, table_bits(op.exp)), distance, last)
        index = logic.within(index, 0, last.low)
        weight = parts.table(index, op.exp.astype(np.int64).take)
        weights.append(logic.select(is_seen, weight, constant(0)))
    # The total is at least `exp[0]`, which is the highest score's own exponential.
    whole = total(map(Addend, weights))
    return divide(parts, weights, logic.within(whole, int(op.exp[0]), whole.high), op.divider)


def _attention(parts: Parts, op: ops.Attention, queries: Rows, keys: Rows, values: Rows) -> Rows:
    def part(row: Row, head: int, heads: int) -> Row:
        return row[head * len(row) // heads : (head + 1) * len(row) // heads]

    sums = []
    for position, query in enumerate(queries, len(keys) - len(queries)):
        seen = position + 1 if op.causal else len(keys)
        mixed = []
        for head in range(op.heads):
            shared = partial(part, head=head * op.kv_heads // op.heads, heads=op.kv_heads)
            bias, scale = op.scores.bias[head].item(), op.scores.scale[head].item()
            dots = [dot(parts, part(query, head, op.heads), shared(key)) for key in keys[:seen]]
            scores = [requantize(parts, terms, op.scores, bias, scale) for terms in dots]
            shares = softmax(parts, op, scores)
            columns = zip(*map(shared, values[:seen]), strict=True)
            mixed += [dot(parts, shares, column) for column in columns]
        sums.append(mixed)
    return _requantized(parts, sums, op.output)


def _norm(parts: Parts, op: ops.Norm, row: Row) -> Row:
    if op.center:
        factor, shift = op.mean_factor(len(row)), op.mean_shift(len(row))
        mean = round_shift(scaled([Addend(total(map(Addend, row)))], factor), shift)
        # The factor is rounded down, which can only draw the mean toward zero.
        ends = [0, *(end for node in row for end in (node.low, node.high))]
        mean = logic.fanned_out(logic.within(mean, min(ends), max(ends)))
        row = [total([Addend(node), Addend(mean, sign=-1)]) for node in row]
    squares = total(dot(parts, row, row), op.epsilon)
    return divide(parts, row, logic.within(squares, op.epsilon, squares.high), op.divider)


def _rotate(parts: Parts, op: ops.Rotate, rows: Rows) -> Rows:
    along = _requantized(parts, [[[Addend(node)] for node in row] for row in rows], op.cos)
    across = _requantized(parts, [[[Addend(row[i])] for i in op.partner] for row in rows], op.sin)
    return [
        [summed(op, pair) for pair in zip(*both, strict=True)]
        for both in zip(along, across, strict=True)
    ]


def _decide(op: Argmax, logits: Row) -> Node:
    def choice(part: Row) -> Node:
        return logic.is_positive(part[0]) if len(part) == 1 else logic.first_highest(part)[1]

    return logic.placed([(choice(logits[span]), field.shift) for field, span in spans(op.fields)])
