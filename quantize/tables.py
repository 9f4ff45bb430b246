"""Fills the look-up tables. Most depend only on the widths, so layers can share them."""

from functools import partial

import numpy as np
from numpy.polynomial.polynomial import polyfit

from loopwire.model import float_ops, integer_ops
from loopwire.model.arithmetic import MAX_TABLE_BITS, OPERAND_BITS, Divider, limits, table_inputs
from loopwire.model.op import Integers, Op
from loopwire.quantize.fine import fraction_bits
from loopwire.quantize.formats import Format


def _index_bits(bits: int) -> int:
    return max(bits - 2, 3)


def _entry_bits(bits: int) -> int:
    """The unsigned width of a table's entries, for results of `bits` signed bits."""
    return min(bits + 2, OPERAND_BITS - 1)


def divider(*, root: bool, gain: float, bits: int, precision: int | None = None) -> Divider:
    """Computes `gain * row / total`, or `gain * row / sqrt(total)`, good to `precision` bits."""
    count = 1 << _index_bits(precision or bits)
    mantissas = 1 + (np.arange(count) + 0.5) / count
    divisors = np.sqrt(np.concatenate([mantissas, 2 * mantissas])) if root else mantissas
    shift = max(int(np.log2((2 ** _entry_bits(bits) - 1) / gain)), 1)
    table = np.rint(gain * 2**shift / divisors).clip(max=limits(OPERAND_BITS)[1])
    return Divider(root=root, table=table.astype(np.int32), shift=shift, bits=bits)


def exp_reach(bits: int) -> float:
    """How far below the best score a key's attention weight rounds to zero."""
    return float(np.log(2) * (_entry_bits(bits) + 1))


def finest_score_step(bits: int) -> float:
    return exp_reach(bits) / ((1 << min(max(bits - 1, 5), 10)) - 1)


def exp_table(step: float, bits: int) -> Integers:
    """`exp(-index * step)`, ending in zero."""
    size = 1 << max(round(exp_reach(bits) / step), 1).bit_length()
    # If one key has all the weight, the total then lies in the middle of a divider's entry, which
    # makes that key's share exact.
    top = 2 ** _entry_bits(bits) * (1 - 2.0 ** -(_index_bits(bits) + 2))
    table: Integers = np.rint(top * np.exp(-step * np.arange(size))).astype(np.int32)
    table[-1] = 0
    return table


def activation(op: float_ops.Table, source: Format, result: Format, *, fine: bool) -> Op:
    """The integer table of an activation. For wide inputs it interpolates, with a least-squares
    line for each segment."""
    inputs = source.first_column().decode(table_inputs(source.bits))
    entries = result.first_column().encode(op.compute(inputs))
    table = partial(integer_ops.Table, **op.wiring)
    if not (fine or source.bits > MAX_TABLE_BITS) or not (bits := fraction_bits(source.bits)):
        return table(table=entries)
    segments = entries.reshape(-1, 1 << bits)
    middles, slopes = polyfit(np.arange(1 << bits) / (1 << bits) - 0.5, segments.T, 1)
    # A line must not leave the result's range at either of its ends.
    slopes = np.rint(slopes).clip(-limits(result.bits)[1], limits(result.bits)[1])
    room = limits(result.bits)[1] - np.ceil(np.abs(slopes) / 2)
    middles = np.rint(middles).clip(-room - 1, room)
    return table(table=middles.astype(np.int32), slopes=slopes.astype(np.int32), fraction_bits=bits)
