"""Sums of shifted values, as trees of adders no wider than their ranges."""

import heapq
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from amaranth import Value

from loopwire.hdl.units.pipeline import signed_digits
from loopwire.hdl.unrolled.logic import CARRY_CELLS, shifted
from loopwire.hdl.unrolled.node import ADDER_NS, Cost, Node, constant, make, range_bits


class Addend(NamedTuple):
    """`sign * node * 2**shift`."""

    node: Node
    shift: int = 0
    sign: int = 1

    @property
    def ends(self) -> list[int]:
        return sorted(self.sign * end << self.shift for end in (self.node.low, self.node.high))


def digits(factor: int) -> list[tuple[int, int]]:
    """The fewest (sign, power of two) that add up to a factor."""
    return [(sign if factor > 0 else -sign, power) for sign, power in signed_digits(abs(factor))]


def scaled(terms: Iterable[Addend], factor: int) -> list[Addend]:
    """The terms times a constant, as a copy of each for every signed digit of the constant."""
    return [
        Addend(term.node, term.shift + power, term.sign * sign)
        for term in terms
        for sign, power in digits(factor)
    ]


def add(a: Addend, b: Addend) -> Addend:
    """One adder or subtractor. A sign or a shift that both terms have stays outside it."""
    a, b = (a, b) if a.sign >= b.sign else (b, a)
    shift, sign = min(a.shift, b.shift), a.sign
    a, b = (Addend(term.node, term.shift - shift, term.sign * sign) for term in (a, b))

    def build(x: Value, y: Value) -> Value:
        x, y = x.shift_left(a.shift), y.shift_left(b.shift)
        return x + y if b.sign > 0 else x - y

    low, high = (first + second for first, second in zip(a.ends, b.ends, strict=True))
    # The low bits that only one term has need no adder, unless that term is subtracted.
    passing = max(b.shift, a.shift if b.sign > 0 else 0)
    cost = Cost(max(1, range_bits(low, high) - passing) + CARRY_CELLS)
    node = make("sum", (low, high), build, a.node, b.node, delay=ADDER_NS, cost=cost)
    return Addend(node, shift, sign)


def total(terms: Iterable[Addend], offset: int = 0, *, shift: int = 0) -> Node:
    """`(sum(terms) + offset) >> shift`, as a tree of adders.

    The terms that are ready first are added first, and among those the narrowest.
    """
    varying = []
    for term in terms:
        if term.node.is_constant:
            offset += term.ends[0]
        else:
            varying.append(term)
    if not varying:
        return constant(offset >> shift)
    # Bits of the offset below every term carry nothing into the result.
    dropped = min(shift, *(term.shift for term in varying))
    offset = offset >> dropped << dropped
    if offset or all(term.sign < 0 for term in varying):
        zeros = (offset & -offset).bit_length() - 1 if offset else dropped
        varying.append(Addend(constant(offset >> zeros), zeros))

    order = count()

    def ranked(term: Addend) -> tuple[tuple[int, float], int, int, Addend]:
        return term.node.ready, term.node.bits + term.shift, next(order), term

    waiting = sorted(map(ranked, varying))
    while len(waiting) > 1:
        first, second = heapq.heappop(waiting), heapq.heappop(waiting)
        heapq.heappush(waiting, ranked(add(first[-1], second[-1])))
    result = waiting[0][-1]
    return shifted(result.node, shift - result.shift)


def round_shift(terms: Iterable[Addend], shift: int) -> Node:
    return total(terms, 1 << shift - 1, shift=shift)
