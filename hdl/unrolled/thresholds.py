"""Builds weighted sums whose terms are mostly single bits, and compares them with constants.

A LUT adds four bits at once, whatever their weights. So a neuron with few inputs is one truth
table, and a larger one needs only a quarter of the adders that a tree over its terms would have.
"""

from collections.abc import Mapping, Sequence
from math import gcd

import numpy as np
from amaranth import Cat, Const, Mux, Value

from loopwire.hdl.unrolled.logic import masked
from loopwire.hdl.unrolled.node import LUT_INPUTS, LUT_NS, Cost, Node, constant, make, range_bits
from loopwire.hdl.unrolled.sums import Addend, scaled, total
from loopwire.model.memory.cells import bits_of
from loopwire.model.op import Integers

Weights = Mapping[Node, int]
"""A sum, as the weight of each of its nodes. No node is constant, and no weight is 0."""

_TABLE_INPUTS = 6
"""The multiplexers beside an ECP5's LUTs join four of them with no wire in between."""


def is_bit(node: Node) -> bool:
    return (node.low, node.high) == (0, 1)


def possible_sums(weights: Weights) -> range:
    """Every value that the sum can have is in this range."""
    ends = [sorted((weight * node.low, weight * node.high)) for node, weight in weights.items()]
    low, high = (sum(pair[end] for pair in ends) for end in (0, 1))
    return range(low, high + 1, gcd(*weights.values()) or 1)


def truth_table(bits: Sequence[Node], entries: Integers) -> Node:
    """Looks up `entries` by an index that is made of the bits, with the first as its lowest."""
    values = entries.tolist()
    if values == [0, 1]:
        return bits[0]
    low, high = min(values), max(values)
    planes = [
        sum((value >> place & 1) << index for index, value in enumerate(values))
        for place in range(range_bits(low, high))
    ]

    def build(*index: Value) -> Value:
        if len(index) == 1:
            return Mux(index[0], values[1], values[0])
        return Cat(Const(plane, len(values)).bit_select(Cat(index), 1) for plane in planes)

    # A function of one bit is a wire or an inverter, which the LUT after it absorbs.
    extra = max(0, len(bits) - LUT_INPUTS)
    delay, luts = LUT_NS * (1.3 + 0.3 * extra), len(set(planes)) << extra
    if len(bits) == 1:
        delay, luts = 0, 0
    return make("table", (low, high), build, *bits, delay=delay, cost=Cost(luts))


def _all_sums(bits: Sequence[Node], weights: Weights) -> Integers:
    """The bits' share of the sum, for each index of their truth table."""
    indices = bits_of(np.arange(1 << len(bits)), len(bits))
    return np.asarray(indices @ np.array([weights[bit] for bit in bits]))


def terms_of(weights: Weights, offset: int = 0) -> list[Addend]:
    """The terms of the sum plus an offset. The last term is a constant.

    Bits that are ready at about the same time are added by a truth table, four to a term.
    """
    bits = sorted(filter(is_bit, weights), key=lambda bit: (bit.ready, abs(weights[bit])))
    terms = []
    for start in range(0, len(bits), LUT_INPUTS):
        group = bits[start : start + LUT_INPUTS]
        entries, offset = _all_sums(group, weights) + offset, 0
        common = int(np.bitwise_or.reduce(entries))
        zeros = (common & -common).bit_length() - 1
        terms.append(Addend(truth_table(group, entries >> zeros), zeros))
    for node, weight in weights.items():
        terms += [] if is_bit(node) else scaled([Addend(node)], weight)
    return [*terms, Addend(constant(offset))]


def reaches(weights: Weights, threshold: int) -> Node:
    """Whether the sum is at least the threshold."""
    sums = possible_sums(weights)
    if not sums[0] < threshold <= sums[-1]:
        return constant(int(threshold <= sums[0]))
    if len(weights) <= _TABLE_INPUTS and all(map(is_bit, weights)):
        bits = list(weights)
        return truth_table(bits, (_all_sums(bits, weights) >= threshold).astype(np.int64))
    # `room` is how much the sum could grow and stay below the threshold. It is negative exactly if
    # the threshold is reached, so its sign bit is the answer.
    negated = {node: -weight // sums.step for node, weight in weights.items()}
    room = total(terms_of(negated, (threshold - 1) // sums.step))
    return masked(room, 1 << room.bits - 1)


def any_of(bits: Sequence[Node]) -> Node:
    """The OR of the bits, as a tree of LUTs."""
    varying = list(dict.fromkeys(bit for bit in bits if bit.high))
    if len(varying) <= 1:
        return varying[0] if varying else constant(0)
    groups = [varying[start : start + LUT_INPUTS] for start in range(0, len(varying), LUT_INPUTS)]
    return any_of([truth_table(group, np.arange(1 << len(group)).clip(max=1)) for group in groups])
