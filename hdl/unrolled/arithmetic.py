"""The requantizer and the divider of `loopwire.model.arithmetic`, as nodes.

Every bias, scale and shift is a constant here, so each gets the cheapest circuit that is exact.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from loopwire.hdl.unrolled.logic import fits, masked, placed, saturate, select, shifted, within
from loopwire.hdl.unrolled.node import Node, constant, range_bits
from loopwire.hdl.unrolled.parts import Parts
from loopwire.hdl.unrolled.sums import Addend, digits, round_shift, scaled, total
from loopwire.model.arithmetic import OPERAND_BITS, Divider, Requantizer

_TABULATED_BITS = 6
"""A sum this narrow is requantized by a table, which is smaller than multiplying by the scale."""


def requantize(
    parts: Parts, terms: Sequence[Addend], requantizer: Requantizer, bias: int, scale: int
) -> Node:
    """`Requantizer.compute` for one column, whose sum is `terms` and which has this bias and
    scale."""
    pre_shift, shift, bits = requantizer.pre_shift, requantizer.shift, requantizer.bits
    half, power = 1 << shift - 1, scale.bit_length() - 1
    if requantizer.guard_bits:
        cut = saturate(total(terms, bias, shift=pre_shift), OPERAND_BITS)
        return saturate(total(scaled([Addend(cut)], scale), half, shift=shift), bits)
    if scale > 0 and scale.bit_count() == 1 and power < shift:
        # The scale is a power of two, so it merges with both shifts into one, and the rounding
        # constant merges with the bias.
        offset = bias + (half >> power << pre_shift)
        return saturate(total(terms, offset, shift=pre_shift + shift - power), bits)

    step = min((term.shift for term in terms), default=0)
    low, high = (sum(term.ends[end] for term in terms) >> step for end in (0, 1))
    if range_bits(low, high) <= _TABULATED_BITS and len(digits(scale)) > 1:
        single = replace(requantizer, bias=np.array([bias]), scale=np.array([scale]))
        return parts.table(
            total(terms, shift=step), lambda sums: single.compute(sums[:, None] << step)[:, 0]
        )
    if pre_shift > step:
        operand = Addend(total(terms, bias, shift=pre_shift))
    else:
        # The first shift drops only zeros, so the bias can be added later, with the rounding
        # constant.
        operand = Addend(total(terms, shift=step), step - pre_shift)
        half += (bias >> pre_shift) * scale
    return saturate(total(scaled([operand], scale), half, shift=shift), bits)


def divide(parts: Parts, row: Sequence[Node], divisor: Node, divider: Divider) -> list[Node]:
    """`Divider.compute`, which multiplies each value by a reciprocal from a table and shifts it.

    The divisor is first shifted left until its top bit is set. `short_by` records each power of two
    that it was shifted by, so that the results can be shifted to match. The shifters have only the
    steps that the divisor's range calls for.
    """
    root, fraction_bits = int(divider.root), divider.fraction_bits
    top = (divisor.high.bit_length() - 1) | root
    most_zeros = top - (divisor.low.bit_length() - 1)
    short_by: dict[int, Node] = {}
    for step in reversed(range(most_zeros.bit_length())):
        amount = 1 << step
        short = short_by[amount] = fits(divisor, top + 1 - amount)
        divisor = within(select(short, shifted(divisor, -amount), divisor), 1, (2 << top) - 1)

    index = masked(shifted(divisor, top - fraction_bits), (1 << fraction_bits) - 1)
    # A root has two tables, for a leading bit at an even and at an odd place. `top` is odd then, so
    # that place is odd unless the divisor was shifted by one.
    odd_lead = root << fraction_bits
    if root:
        index = placed([(index, 0), (short_by.pop(1, constant(0)), fraction_bits)])
    factor = parts.table(index, lambda indices: divider.table[indices ^ odd_lead].astype(np.int64))

    most_shifted = sum(amount >> root for amount in short_by)
    if parts.hurries and max(value.bits for value in row) + most_shifted < OPERAND_BITS:
        # To save clocks, shift the values while the factor is looked up, and not the products
        # afterwards. No value exceeds the divisor or its root, which bounds the shifted ones.
        most = 2 << (top >> root)
        for amount, short in short_by.items():
            row = [
                within(select(short, shifted(v, -(amount >> root)), v), -most, most) for v in row
            ]
        shift = divider.shift + (top >> root)
        return [saturate(round_shift(parts.product(v, factor), shift), divider.bits) for v in row]

    least_shift = divider.shift + (top >> root) - most_shifted
    results = []
    for value in row:
        halves = total(parts.product(value, factor), shift=max(0, least_shift - 1))
        halves = shifted(halves, min(0, least_shift - 1))
        for amount, short in short_by.items():
            halves = select(short, halves, shifted(halves, amount >> root))
        results.append(saturate(round_shift([Addend(halves)], 1), divider.bits))
    return results
