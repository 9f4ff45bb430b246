"""The integer ops as loops over vectors. A test holds each equal to its NumPy definition."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from loopwire.model import integer_ops as ops
from loopwire.model.arithmetic import OPERAND_BITS, Divider, Requantizer, exact_float, limits
from loopwire.model.compiled.lanes import (
    DOUBLE,
    INT,
    LONG,
    TYPES,
    Index,
    LaneFunction,
    Value,
    Vectors,
)
from loopwire.model.fields import patterns
from loopwire.model.op import Array, Op

_SUMS = 12
"""How many dot products are accumulated together, in registers."""


class RowBuffer(NamedTuple):
    """Where a value lies in memory, row by row."""

    memory: Vectors
    start: int
    rows: int
    width: int

    def get(self, row: Index, column: Index) -> Value:
        return self.memory[self.start + row * self.width + column]

    def set(self, row: Index, column: Index, value: Value) -> None:
        self.memory[self.start + row * self.width + column] = value

    def last(self, rows: int) -> "RowBuffer":
        return self._replace(start=self.start + (self.rows - rows) * self.width, rows=rows)


def _saturate(value: Value, bits: int) -> Value:
    low, high = limits(bits)
    return value.max(low).min(high)


def _round(value: Value, shift: Index, bits: int) -> Value:
    """`saturate(round_shift(value, shift), bits)`."""
    return _saturate((value >> shift - 1) + 1 >> 1 if shift else value, bits)


def _requantizer(
    code: LaneFunction, by: Requantizer, rows: int
) -> Callable[[Value, Index, Index], Value]:
    """A function that emits the requantization of a sum, given its row and its column."""
    whole = np.int64 if by.sum_bits > 32 else np.int32

    def reader(array: Array, number: type) -> Callable[[Index, Index], Value]:
        read = code.constants(array[-rows:] if array.ndim == 2 else array, number)
        return lambda row, column: read(
            row * array.shape[1] + column if array.ndim == 2 else column
        )

    bias, scale = reader(by.bias, whole), reader(by.scale, np.int32)

    def requantize(total: Value, row: Index, column: Index) -> Value:
        operand = total.to(TYPES[whole]) + bias(row, column) >> by.pre_shift
        if by.guard_bits:
            operand = _saturate(operand, OPERAND_BITS)
        return _round(operand.to(INT) * scale(row, column), by.shift, by.bits)

    return requantize


def _division(code: LaneFunction, by: Divider, total: Value) -> Callable[[Value], Value]:
    """A function that emits the division of a value by `total`. The table's index and the shift are
    read from the exponent and fraction bits of the total as a double."""
    encoding = total.to(DOUBLE).encoding()
    lead = (encoding >> 52) - 1023
    index = encoding >> 52 - by.fraction_bits & (1 << by.fraction_bits) - 1
    factor = code.constants(by.table)(index | (lead & by.root) << by.fraction_bits)
    shift = ((lead >> by.root) + by.shift).min(32).to(INT)
    return lambda value: _round(value * factor, shift, by.bits)


def _in_blocks(code: LaneFunction, count: int, block: Callable[[list[Index]], None]) -> None:
    """Calls `block` with the numbers below `count`, up to `_SUMS` at a time."""
    whole, rest = divmod(count, _SUMS)
    if whole:
        with code.loop(whole) as index:
            block([index * _SUMS + offset for offset in range(_SUMS)])
    if rest:
        block([*range(count - rest, count)])


def _product(
    code: LaneFunction, op: ops.Linear, out: RowBuffer, operand: Callable[[Index, Index], Value]
) -> None:
    number, inputs = exact_float(op.reach), op.weight.shape[1]
    weight, requantize = code.constants(op.weight, number), _requantizer(code, op.output, out.rows)

    def block(columns: list[Index]) -> None:
        with code.loop(out.rows) as row:
            with code.loop(inputs, sums := [code.zeros(TYPES[number])] * len(columns)) as term:
                x = operand(row, term).to(TYPES[number])
                sums[:] = (
                    s + x * weight(term + c * inputs) for s, c in zip(sums, columns, strict=True)
                )
            for total, column in zip(sums, columns, strict=True):
                out.set(row, column, requantize(total, row, column))

    _in_blocks(code, out.width, block)


def _linear(code: LaneFunction, op: ops.Linear, out: RowBuffer, x: RowBuffer) -> None:
    _product(code, op, out, x.get)


def _embed(code: LaneFunction, op: ops.Embed, out: RowBuffer, tokens: RowBuffer) -> None:
    mask, on = map(code.constants, patterns(op.fields))
    _product(code, op, out, lambda row, n: (tokens.get(row, 0) & mask(n)).equals(on(n)) * op.one)


def _norm(code: LaneFunction, op: ops.Norm, out: RowBuffer, x: RowBuffer) -> None:
    with code.loop(out.rows) as row:
        with code.loop(x.width, sums := [code.zeros(INT)]) as column:
            sums[0] += x.get(row, column)
        scaled = sums[0].to(LONG) * (op.center * op.mean_factor(x.width))
        shift = op.mean_shift(x.width)
        mean = (scaled + (1 << shift - 1) >> shift).to(INT)
        with code.loop(x.width, squares := [code.zeros(LONG) + op.epsilon]) as column:
            centered = x.get(row, column) - mean
            squares[0] += (centered * centered).to(LONG)
        divide = _division(code, op.divider, squares[0])
        with code.loop(x.width) as column:
            out.set(row, column, divide(x.get(row, column) - mean))


def _attention(
    code: LaneFunction,
    op: ops.Attention,
    out: RowBuffer,
    query: RowBuffer,
    key: RowBuffer,
    value: RowBuffer,
) -> None:
    """Each row's scores, and then their weights, are kept just past the end of `out`."""
    depth, width, positions = query.width // op.heads, out.width // op.heads, key.rows
    real = TYPES[exact_float(max(op.score_reach(depth), op.output_reach(positions)))]
    score, output = _requantizer(code, op.scores, 1), _requantizer(code, op.output, out.rows)
    exp = code.constants(op.exp)
    with code.loop(op.heads) as head, code.loop(out.rows) as row:
        shared = head // (op.heads // op.kv_heads)
        seen = row + (positions - out.rows + 1) if op.causal else positions
        with code.loop(seen, best := [code.zeros(INT) - (1 << OPERAND_BITS)]) as other:
            with code.loop(depth, sums := [code.zeros(real)]) as term:
                left = query.get(row, head * depth + term)
                right = key.get(other, shared * depth + term)
                sums[0] += left.to(real) * right.to(real)
            out.set(out.rows, other, found := score(sums[0], 0, head))
            best[0] = best[0].max(found)
        with code.loop(seen, total := [code.zeros(INT)]) as other:
            weight = exp((best[0] - out.get(out.rows, other)).min(len(op.exp) - 1))
            out.set(out.rows, other, weight)
            total[0] += weight
        divide = _division(code, op.divider, total[0])

        def mix(columns: list[Index]) -> None:
            with code.loop(seen, sums := [code.zeros(real)] * len(columns)) as other:
                share = divide(out.get(out.rows, other)).to(real)
                terms = (value.get(other, shared * width + c).to(real) for c in columns)
                sums[:] = (s + share * term for s, term in zip(sums, terms, strict=True))
            for mixed, column in zip(sums, columns, strict=True):
                out.set(row, head * width + column, output(mixed, row, head * width + column))

        _in_blocks(code, width, mix)


def _each(
    code: LaneFunction, out: RowBuffer, formula: Callable[..., Value], *inputs: RowBuffer
) -> None:
    with code.loop(out.rows * out.width) as index:
        out.set(0, index, formula(*(each.get(0, index) for each in inputs)))


def _table(code: LaneFunction, op: ops.Table, out: RowBuffer, x: RowBuffer) -> None:
    _each(code, out, lambda value: code.constants(op.entries)(value & len(op.entries) - 1), x)


def _add(code: LaneFunction, op: ops.Add, out: RowBuffer, *inputs: RowBuffer) -> None:
    _each(code, out, lambda left, right: _round(left + right, op.shift, op.bits), *inputs)


def _multiply(code: LaneFunction, op: ops.Multiply, out: RowBuffer, *inputs: RowBuffer) -> None:
    _each(code, out, lambda left, right: _round(left * right, op.shift, op.bits), *inputs)


def _rotate(code: LaneFunction, op: ops.Rotate, out: RowBuffer, x: RowBuffer) -> None:
    cos, sin = (_requantizer(code, each, out.rows) for each in (op.cos, op.sin))
    with code.loop(out.rows) as row:
        for column, partner in enumerate(op.partner.tolist()):
            both = cos(x.get(row, column), row, column) + sin(x.get(row, partner), row, column)
            out.set(row, column, _round(both, op.shift, op.bits))


EMITTERS: dict[type[Op], Callable[..., Any]] = {
    ops.Linear: _linear,
    ops.Embed: _embed,
    ops.Norm: _norm,
    ops.Attention: _attention,
    ops.Table: _table,
    ops.Add: _add,
    ops.Multiply: _multiply,
    ops.Rotate: _rotate,
}
"""Each takes the code, the op, the place of its result, and those of its inputs."""

_KNOWN_OPTIONS = {"cache_bits", "fraction_bits", "shift", "slopes"}


def can_emit(op: Op) -> bool:
    """An op stays with NumPy if it sets an optional field that its emitter does not read."""
    options = (each for each in fields(op) if each.metadata.get("optional"))
    return type(op) in EMITTERS and all(
        each.name in _KNOWN_OPTIONS or getattr(op, each.name) is each.default for each in options
    )
