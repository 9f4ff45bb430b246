"""Replaces a graph's embeddings and output head by smaller forms, if no decision changes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.model.fields import Field, bit_fields, features
from loopwire.model.float_ops import Embed, Linear
from loopwire.model.graph import Graph
from loopwire.model.op import Array, Op
from loopwire.quantize.prepare import bias_of, unused_name

_TOLERANCE = 2.0**-8
"""The relative error at which a fit counts as exact. It is that of weights saved in bfloat16."""


@dataclass(frozen=True, kw_only=True)
class _Rewrite:
    replacements: dict[str, tuple[Op, ...]]
    note: str

    def apply(self, graph: Graph) -> Graph:
        ops = (new for op in graph.ops for new in self.replacements.get(op.name, (op,)))
        return replace(graph, ops=tuple(ops))


def factor(graph: Graph, tokens: Tokens) -> tuple[Graph, list[str]]:
    """The smallest form of the graph that decides the same on `tokens`, and a note on each
    change."""
    decisions = graph.step(tokens)
    notes = []
    embeddings = [_embedding_forms(graph, op) for op in graph.ops if isinstance(op, Embed)]
    for forms in (*embeddings, _head_forms(graph)):
        for rewrite in forms:
            smaller = rewrite.apply(graph)
            if np.array_equal(smaller.step(tokens), decisions):
                graph = smaller
                notes.append(rewrite.note)
                break
    return graph, notes


def _token_bits(fields: tuple[Field, ...]) -> tuple[Field, ...]:
    """If the token is one field of `2**n` values, its `n` bits as fields. Otherwise empty."""
    first, *others = fields
    splits = not others and first.size > 2 and first.size.bit_count() == 1 and not first.shift
    return bit_fields(first.size.bit_length() - 1) if splits else ()


def _affine_in_bits(table: Array, bits: tuple[Field, ...]) -> tuple[Array, Array] | None:
    """Fit a table with a row per token as an affine function of the token's bits. Returns the row
    that each bit adds and the row of token 0, or None if the fit is not exact."""
    signs = 2 * features(bits, np.arange(len(table))).astype(np.float64) - 1
    mean = table.mean(0, dtype=np.float64)
    # The columns of `signs` are orthogonal, so this is the least-squares fit.
    halves = signs.T @ table / len(table)
    if np.linalg.norm(signs @ halves + mean - table) > _TOLERANCE * np.linalg.norm(table):
        return None
    return (2 * halves).astype(np.float32), (mean - halves.sum(0)).astype(np.float32)


def _low_rank(weight: Array) -> tuple[Array, Array] | None:
    """Two matrices whose product is `weight`, or None if together they would be no smaller."""
    left, sizes, right = np.linalg.svd(weight, full_matrices=False)
    tails = np.sqrt(np.cumsum(sizes[::-1] ** 2))
    rank = max(int((tails > _TOLERANCE * tails[-1]).sum()), 1)
    if rank * sum(weight.shape) >= weight.size:
        return None
    roots = np.sqrt(sizes[:rank])
    return left[:, :rank] * roots, roots[:, None] * right[:rank]


def _two_steps(graph: Graph, op: Linear, factors: tuple[Array, Array]) -> _Rewrite:
    outer, inner = factors
    first = replace(op, name=unused_name(f"{op.name}.factor", graph), weight=inner, bias=None)
    second = Linear(name=op.name, inputs=(first.name,), weight=outer, bias=op.bias)
    note = f"{op.name} has rank {len(inner)}, so it became two smaller matrices."
    return _Rewrite(replacements={op.name: (first, second)}, note=note)


def _embedding_forms(graph: Graph, op: Embed) -> Iterator[_Rewrite]:
    bits = _token_bits(op.fields)
    if bits and 1 << len(bits) == graph.vocabulary and (fit := _affine_in_bits(op.weight.T, bits)):
        rows, base = fit
        embed = replace(op, fields=bits, weight=rows.T, bias=bias_of(op) + base)
        note = f"{op.name} is linear in a token's {len(bits)} bits, so it reads those bits."
        yield _Rewrite(replacements={op.name: (embed,)}, note=note)
    if factors := _low_rank(op.weight):
        yield _two_steps(graph, op, factors)


def _head_forms(graph: Graph) -> Iterator[_Rewrite]:
    head = graph.head
    op = graph.by_name[head.inputs[0]]
    if type(op) is not Linear or graph.uses[op.name] > 1:
        return
    bias, width = bias_of(op), op.weight.shape[1]
    table = np.hstack([op.weight, np.atleast_2d(bias).T])
    # The fit's constant term is dropped, because adding it to every logit changes no decision.
    if (bits := _token_bits(head.fields)) and (fit := _affine_in_bits(table, bits)):
        weight, biases = np.hsplit(fit[0], [width])
        logits = replace(op, weight=weight, bias=biases.T if bias.ndim == 2 else biases[:, 0])
        note = f"{op.name} scores {len(bits)} independent bits, so each is decided alone."
        argmax = replace(head, fields=bits)
        yield _Rewrite(replacements={op.name: (logits,), head.name: (argmax,)}, note=note)
    if factors := _low_rank(op.weight):
        yield _two_steps(graph, op, factors)
