"""Rewrites that move scales between neighbouring matrices of a prepared graph.

A network computes the same if a unit is 200 times larger and the weights that read it are 200 times
smaller, but it does not round the same. These rewrites remove that freedom.
"""

from dataclasses import replace

import numpy as np

from loopwire.model.float_ops import Attention, Embed, Linear, Multiply, Rotate, Table
from loopwire.model.graph import Graph
from loopwire.model.op import Array, Op
from loopwire.quantize.prepare import bias_of

_LEAST_SHARE = 1e-6
"""The norm of an all-zero row or column counts as this share of the largest norm."""


def _sizes(weight: Array, axis: int) -> Array:
    sizes = np.linalg.norm(weight, axis=axis).astype(np.float64)
    return np.asarray(np.maximum(sizes, _LEAST_SHARE * (sizes.max() or 1)))


def _is_homogeneous(op: Table) -> bool:
    """Whether `f(c * x) == c * f(x)` for every positive `c`, as for ReLU."""
    inputs = np.array([[-64.0], [64.0]]) / 4.0 ** np.arange(8)
    ratios = op.compute(inputs) / inputs
    return bool(np.allclose(ratios, ratios[:, :1], atol=1e-6))


class _Balancer:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.ops = graph, dict(graph.by_name)

    def matrix(self, name: str) -> Linear | None:
        """The named op, if it is a matrix that only one op reads, so that it is safe to rescale."""
        op = self.ops[name]
        return op if isinstance(op, Linear) and self.graph.uses[name] == 1 else None

    def scale_rows(self, op: Linear, factors: Array) -> None:
        factors = factors.astype(np.float32)
        bias = None if op.bias is None else op.bias * factors
        self.ops[op.name] = replace(op, weight=op.weight * factors[:, None], bias=bias)

    def move(self, source: Linear, factors: Array, reader: Linear, columns: Array) -> None:
        """Multiply the source's rows by the factors, and divide the reader's columns to match.
        Column `n` of the reader takes row `columns[n]` of the source."""
        factors = factors / np.median(factors)
        self.scale_rows(source, factors)
        weight = reader.weight / factors[columns].astype(np.float32)
        self.ops[reader.name] = replace(reader, weight=weight)

    def before(self, reader: Linear) -> None:
        """Even out the norms of a matrix's columns, by rescaling the matrix that feeds it."""
        between, sizes = self.ops[reader.inputs[0]], _sizes(reader.weight, 0)
        columns = np.arange(len(sizes))
        if self.graph.uses[between.name] > 1:
            return
        match between:
            case Table() if (source := self.matrix(between.inputs[0])) and _is_homogeneous(between):
                # A table has one step for all its columns, so the imbalance is split evenly between
                # the two matrices.
                self.move(source, np.sqrt(sizes / _sizes(source.weight, 1)), reader, columns)
            case Multiply() if source := next(filter(None, map(self.matrix, between.inputs)), None):
                self.move(source, sizes, reader, columns)
            case Attention() if source := self.matrix(between.inputs[2]):
                rows = _shared(between, len(source.weight))
                self.move(source, np.sqrt(np.bincount(rows, sizes**2)), reader, rows)

    def scores(self, op: Attention) -> None:
        """Rescale queries and keys so that the two sides of each product are equally large."""
        operands = [self.ops[name] for name in op.inputs[:2]]
        query, key = (
            self.matrix(each.inputs[0] if isinstance(each, Rotate) else each.name)
            for each in operands
        )
        if not (query and key):
            return
        columns = _shared(op, len(key.weight))
        ratios = np.bincount(columns, _sizes(query.weight, 1)) / _sizes(key.weight, 1)
        partners = [getattr(each, "partner", None) for each in operands]
        if partners[1] is not None:
            ratios = np.sqrt(ratios * ratios[partners[1]])
        factors = np.sqrt(ratios / np.median(ratios))
        # A factor commutes with a rotation only if both columns of a pair have it.
        sides = zip((factors[columns], factors), partners, strict=True)
        if all(partner is None or np.allclose(side, side[partner]) for side, partner in sides):
            self.scale_rows(query, 1 / factors[columns])
            self.scale_rows(key, factors)


def _shared(op: Attention, width: int) -> Array:
    """For each column of all query heads, the column of the grouped keys or values that it uses."""
    return np.arange(width).reshape(op.kv_heads, -1).repeat(op.heads // op.kv_heads, 0).ravel()


def _centered(head: Linear) -> Op:
    """Subtract what all logits have in common. It changes no probability, and would use up
    range."""
    bias = bias_of(head)
    bias = bias - np.median(bias, -1, keepdims=True)
    return replace(head, weight=head.weight - head.weight.mean(0), bias=bias)


def balance(graph: Graph) -> Graph:
    """Balance a decoder. Its probabilities stay the same, but each row of logits may shift."""
    balancer = _Balancer(graph)
    for name in graph.by_name:
        op = balancer.ops[name]
        if isinstance(op, Attention):
            balancer.scores(op)
        elif isinstance(op, Linear) and not isinstance(op, Embed):
            balancer.before(op)
    if head := balancer.matrix(graph.head.inputs[0]):
        balancer.ops[head.name] = _centered(head)
    return replace(graph, ops=tuple(balancer.ops.values()))
