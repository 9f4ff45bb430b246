"""Collects a graph's ops. Scalings, biases and reorderings are folded into nearby matrices."""

from collections import Counter
from dataclasses import replace
from functools import reduce
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from loopwire.model.float_ops import Add, Attention, Linear, Rotate
from loopwire.model.importers.exported.affine import Summand, Unsupported
from loopwire.model.importers.exported.rows import Rows
from loopwire.model.op import TOKENS, Array, Op

_settings = attrgetter("heads", "kv_heads", "scale", "causal")


def _bias(bias: Tensor) -> Array | None:
    return bias.numpy() if bias.any() else None


def _join(arrays: list[Array]) -> Array:
    """Per-column arrays side by side, of which some may differ by position."""
    rows = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    return np.concatenate([np.broadcast_to(a, (*rows, a.shape[-1])) for a in arrays], -1)


class Builder:
    """Ops have numbers for names until `finish`, which names them and drops the unused ones."""

    def __init__(self) -> None:
        self.scope = ""
        """The path of the module that is being translated, after which new ops are named."""
        self.ops: dict[str, Op] = {}
        self.widths: dict[str, int] = {}
        self._labels: dict[str, str] = {}
        self._known: dict[bytes, str] = {}

    def emit(self, kind: type[Op], width: int, *inputs: str, **fields: Any) -> str:
        """Add an op whose result has `width` columns, and return its name."""
        label = f"{self.scope}.{fields.get('function', kind.__name__.lower())}".lstrip(".")
        op = kind(name="", inputs=inputs, **fields)
        if isinstance(op, Linear | Rotate):
            return self._add(op, width, label)
        # A module may compute the same thing twice, such as a norm for each of its readers.
        arrays = [each.tobytes() for each in fields.values() if isinstance(each, np.ndarray)]
        if (key := b"".join([repr(op).encode(), *arrays])) not in self._known:
            self._known[key] = self._add(op, width, label)
        return self._known[key]

    def _add(self, op: Op, width: int, label: str) -> str:
        name = str(len(self.ops))
        self.ops[name] = replace(op, name=name)
        self.widths[name], self._labels[name] = width, label
        return name

    def _variant(self, op: Op, width: int, **changes: Any) -> str:
        return self._add(replace(op, **changes), width, self._labels[op.name])

    def value(self, rows: Rows) -> str:
        """The name of a value that holds these rows."""
        if (key := rows.digest()) not in self._known:
            self._known[key] = self._compute(self._merged(rows))
        return self._known[key]

    def _compute(self, rows: Rows) -> str:
        source, *others = rows.values
        if others:
            parts = (
                Rows(tuple(t for t in rows.terms if t.value == v), rows.constant * (v == source))
                for v in rows.values
            )
            return reduce(lambda a, b: self.emit(Add, rows.width, a, b), map(self.value, parts))
        if rows.turns:
            return self._rotation(rows)
        op, copies = self.ops[source], rows.copies(self.widths[source])
        if copies and not rows.constant.any():
            return source
        if not isinstance(op, Linear):
            return self.product(rows, torch.eye(rows.width))

        def picked(array: Array) -> Tensor:
            whole = torch.from_numpy(array)
            parts = (whole[..., term.column] * term.factor for term in rows.terms)
            return whole if copies else reduce(torch.add, parts)

        bias = rows.constant if op.bias is None else rows.constant + picked(op.bias)
        return self._variant(op, rows.width, weight=picked(op.weight.T).T.numpy(), bias=_bias(bias))

    def product(self, rows: Rows, matrix: Tensor) -> str:
        """The name of a value that holds `rows @ matrix.T`."""
        rows = self._merged(rows)
        source, *others = rows.values
        if others or rows.turns or isinstance(self.ops[source], Linear):
            return self.emit(Linear, len(matrix), self.value(rows), weight=matrix.numpy())
        weight = torch.zeros(self.widths[source], len(matrix))
        for term in rows.terms:
            weight.index_add_(0, term.column, (matrix * term.factor).T)
        bias = _bias(rows.constant @ matrix.T)
        return self.emit(Linear, len(matrix), source, weight=weight.T.numpy(), bias=bias)

    def _rotation(self, rows: Rows) -> str:
        """A `Rotate` op for these rows. Two outputs that mix the same two columns form a pair."""
        source, width = rows.values[0], rows.width
        read = torch.stack([term.column for term in rows.terms], 1)
        live = torch.stack([term.factor.reshape(-1, width).any(0) for term in rows.terms], 1)
        own, partner = read[:, 0].clone(), torch.arange(width)
        waiting: dict[tuple[int, ...], int] = {}
        for output in range(width):
            pair = tuple(sorted(set(read[output, live[output]].tolist())))
            if len(pair) == 1:
                own[output] = pair[0]
            elif len(pair) == 2 and pair in waiting:
                other = waiting.pop(pair)
                own[other], own[output] = pair
                partner[other], partner[output] = output, other
            elif pair:
                waiting[pair] = output
        if waiting or rows.constant.any():
            raise Unsupported("reads a mix that depends on the position and is no rotation")
        cos = reduce(torch.add, (t.factor * (t.column == own) for t in rows.terms))
        sin = reduce(torch.add, (t.factor * (t.column != own) for t in rows.terms))
        plain = self.value(Rows((Summand(source, own, torch.ones(width)),), torch.zeros(width)))
        angles = {"cos": cos.numpy(), "sin": sin.numpy()}
        return self.emit(Rotate, width, plain, partner=partner.numpy(), **angles)

    def _merged(self, rows: Rows) -> Rows:
        """Rewrite rows that read several values to read one, if the ops behind them can be joined.
        This is how heads that a module computes one by one become one attention op."""
        if any(value not in self.ops for value in rows.values):
            raise Unsupported("reads token ids or attention scores as if they were activations")
        names = rows.values
        whole = self._side_by_side(names) if len(names) > 1 else None
        if whole is None:
            return rows
        starts = np.cumsum([0, *(self.widths[name] for name in names)]).tolist()
        terms = (
            Summand(whole, t.column + starts[names.index(t.value)], t.factor) for t in rows.terms
        )
        return Rows(tuple(terms), rows.constant)

    def _side_by_side(self, names: list[str]) -> str | None:
        """One op whose result is these values concatenated, or None if they cannot be joined."""
        ops: list[Any] = [self.ops[name] for name in names]
        first, widths = ops[0], [self.widths[name] for name in names]
        if any(type(op) is not type(first) for op in ops):
            return None
        if type(first) is Linear and all(op.inputs == first.inputs for op in ops):
            weight = np.vstack([op.weight for op in ops])
            zeros = [np.zeros(width, np.float32) for width in widths]
            biases = [z if op.bias is None else op.bias for op, z in zip(ops, zeros, strict=True)]
            return self._variant(first, sum(widths), weight=weight, bias=_join(biases))
        if not isinstance(first, Attention | Rotate) or len(set(widths)) > 1:
            return None
        slots = zip(*(op.inputs for op in ops), strict=True)
        inputs = tuple(self._side_by_side(list(slot)) for slot in slots)
        if None in inputs:
            return None
        if isinstance(first, Rotate):
            partner = _join([op.partner + index * widths[0] for index, op in enumerate(ops)])
            cos, sin = _join([op.cos for op in ops]), _join([op.sin for op in ops])
            return self._variant(
                first, sum(widths), inputs=inputs, partner=partner, cos=cos, sin=sin
            )
        if len({(*_settings(op), self.widths[op.inputs[0]]) for op in ops}) > 1:
            return None
        heads, kv_heads = len(ops) * first.heads, len(ops) * first.kv_heads
        return self._variant(first, sum(widths), inputs=inputs, heads=heads, kv_heads=kv_heads)

    def finish(self, result: str) -> tuple[Op, ...]:
        """The ops that `result` depends on, named after their modules."""
        needed = {result}
        for op in reversed(self.ops.values()):
            if op.name in needed:
                needed.update(op.inputs)
        names, seen, ops = {TOKENS: TOKENS}, Counter[str](), []
        for op in self.ops.values():
            if op.name in needed:
                label = self._labels[op.name]
                seen[label] += 1
                names[op.name] = label if seen[label] == 1 else f"{label}{seen[label]}"
                ops.append(
                    replace(op, name=names[op.name], inputs=tuple(names[n] for n in op.inputs))
                )
        return tuple(ops)
