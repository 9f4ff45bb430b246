"""Runs a causal graph on a *pack*: many passes of one run as a single sequence, with a mask by
which each pass sees only its own context."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, TypeVar, cast

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.pencil.machine import Pack
from loopwire.model import float_ops, integer_ops
from loopwire.model.decoder import at_positions
from loopwire.model.graph import Graph
from loopwire.model.heads import Heads
from loopwire.model.op import TOKENS, Array, Op

_BLOCK = 96
"""How many rows are scored together. With more, most keys would be hidden from most rows."""

AnyHeads = TypeVar("AnyHeads", bound=Heads)


@dataclass(frozen=True, kw_only=True, eq=False)
class _Masked(Heads):
    hidden: Array

    def mask(self, scores: Array) -> Array:
        return self.hidden


@dataclass(frozen=True, kw_only=True, eq=False)
class _MaskedFloats(_Masked, float_ops.Attention):
    pass


@dataclass(frozen=True, kw_only=True, eq=False)
class _MaskedIntegers(_Masked, integer_ops.Attention):
    pass


def _masked(op: AnyHeads, hidden: Array) -> AnyHeads:
    kind = _MaskedFloats if isinstance(op, float_ops.Attention) else _MaskedIntegers
    parts = {field.name: getattr(op, field.name) for field in fields(op)}
    return cast(AnyHeads, kind(**parts, hidden=hidden))


def _cached(graph: Graph) -> set[str]:
    """The keys and values, and all that they are made from."""
    names = {TOKENS}
    for op in reversed(graph.ops):
        if op.name in names:
            names.update(op.inputs)
        elif isinstance(op, Heads):
            names.update(op.inputs[1:])
    return names


class Packed:
    """A graph bound to one pack.

    Each value is `[1, rows, width]`. It has a row for every token if keys or values depend on it,
    and otherwise only for the tokens whose prediction is asked for. An integer graph gives exactly
    the numbers that it gives when run a token at a time.
    """

    def __init__(self, graph: Graph, pack: Pack) -> None:
        self.graph, self.pack, self._cached = graph, pack, _cached(graph)
        self._keys: dict[bytes, tuple[Tokens, Array]] = {}

    def _rows(self, op: Op) -> Tokens:
        return np.arange(len(self.pack.tokens)) if op.name in self._cached else self.pack.asked

    def _argument(self, op: Op, name: str, values: dict[str, Array]) -> Array:
        if op.name in self._cached or name not in self._cached:
            return values[name]
        # Taken this way, the rows keep their order in memory, which is column by column.
        return values[name].T.take(self.pack.asked, axis=-2).T

    def blocks(
        self, op: AnyHeads, values: dict[str, Array]
    ) -> Iterator[tuple[AnyHeads, list[Array]]]:
        """Split attention into blocks of queries. Yields the op with a block's mask, and its
        arguments."""
        rows, query = self._rows(op), self._argument(op, op.inputs[0], values)
        for start in range(0, len(rows), _BLOCK):
            block = slice(start, start + _BLOCK)
            seen, hidden = self._keys_of(rows[block])
            key, value = (values[name].T.take(seen, axis=1).T for name in op.inputs[1:])
            yield _masked(op, hidden), [query[:, block], key, value]

    def _keys_of(self, rows: Tokens) -> tuple[Tokens, Array]:
        """The keys that any of these queries sees, and the mask that hides some from each query."""
        if (name := rows.tobytes()) not in self._keys:
            seen = np.flatnonzero(self.pack.ends[: rows[-1] + 1] > rows[0])
            asking = rows[:, None]
            self._keys[name] = seen, (asking < seen) | (asking >= self.pack.ends[seen])
        return self._keys[name]

    def compute(self, op: Op, values: dict[str, Array]) -> Array:
        """`op` is of this graph, or of one with the same wiring."""
        if isinstance(op, Heads):
            parts = [masked.compute(*inputs).T for masked, inputs in self.blocks(op, values)]
            return np.concatenate(parts, axis=1).T
        placed: Op = at_positions(op, self.pack.positions[self._rows(op)])
        return placed.compute(*(self._argument(op, name, values) for name in op.inputs))

    def trace(self) -> dict[str, Array]:
        """Every value, by name."""
        values: dict[str, Array] = {TOKENS: self.pack.tokens[None]}
        for op in self.graph.ops:
            values[op.name] = self.compute(op, values)
        return values

    def logits(self) -> Array:
        """As `[asked rows, columns]`."""
        values: dict[str, Array] = {TOKENS: self.pack.tokens[None]}
        for index, op in enumerate(self.graph.ops[:-1]):
            values = self.graph.read_after(index, values | {op.name: self.compute(op, values)})
        return np.asarray(values[self.graph.head.inputs[0]][0])


class Answers(NamedTuple):
    """For each row that predicts a token: the graph's token, and the margin of the right one."""

    tokens: Tokens
    margins: Array


def answers(graph: Graph, pack: Pack) -> Answers:
    logits = Packed(graph, pack).logits()
    return Answers(graph.head.compute(logits), graph.head.verdicts(logits, pack.answers))
