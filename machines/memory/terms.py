"""Formulas over whole numbers, each of which knows the range of its value.

Nothing wraps around: a term is as wide as its range. Terms have the operators of `Bits`, so a
machine's rule turns into a formula when it is called on them. A term whose range is a single
number is never made; that number is returned instead.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import TypeAlias

from loopwire.machines.bits import ones


class TermKind(Enum):
    VARIABLE = auto()
    READ = auto()
    """The word in memory at the operand."""
    SUM = auto()
    """Each operand times its number, plus the last number."""
    SHIFT = auto()
    """The operand shifted right by the number, rounding down."""
    PRODUCT = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    CLAMP = auto()
    """The operand, limited to the term's own range."""
    LOOKUP = auto()
    """One of the numbers, of which the first is for the lowest value of the operand."""


Value: TypeAlias = "Term | int"


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    kind: TermKind
    low: int
    high: int
    operands: tuple[Value, ...] = ()
    numbers: tuple[int, ...] = ()
    serial: int = field(default_factory=count().__next__)
    """Larger than that of any operand."""

    def __add__(self, other: Value) -> Value:
        return weighted_sum([(self, 1), (other, 1)])

    def __sub__(self, other: Value) -> Value:
        return weighted_sum([(self, 1), (other, -1)])

    def __rsub__(self, other: Value) -> Value:
        return weighted_sum([(other, 1), (self, -1)])

    def __mul__(self, other: Value) -> Value:
        if isinstance(other, int):
            return weighted_sum([(self, other)])
        corners = [mine * theirs for mine in span(self) for theirs in span(other)]
        return _term(TermKind.PRODUCT, min(corners), max(corners), (self, other))

    def __lshift__(self, places: int) -> Value:
        return self * (1 << places)

    def __rshift__(self, places: int) -> Value:
        parts, constant = _parts(self)
        if all(weight % (1 << places) == 0 for _, weight in parts):
            # The shift folds into the weights, so a power-of-two requantizer costs nothing.
            divided = [(operand, weight >> places) for operand, weight in parts]
            return weighted_sum(divided, constant >> places)
        return _term(TermKind.SHIFT, self.low >> places, self.high >> places, (self,), (places,))

    def __and__(self, other: Value) -> Value:
        highs = [high for low, high in map(span, (self, other)) if low >= 0]
        if highs:
            return _term(TermKind.AND, 0, min(highs), (self, other))
        return _bitwise(TermKind.AND, self, other)

    def __or__(self, other: Value) -> Value:
        return _bitwise(TermKind.OR, self, other)

    def __xor__(self, other: Value) -> Value:
        return _bitwise(TermKind.XOR, self, other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__


def span(value: Value) -> tuple[int, int]:
    return (value.low, value.high) if isinstance(value, Term) else (value, value)


def width(*values: Value) -> int:
    """The bits that hold any of the values, with a sign bit only if one can be negative."""
    ends = [end for value in values for end in span(value)]
    return max(1, max(*ends, ~min(ends)).bit_length() + (min(ends) < 0))


def _term(
    kind: TermKind, low: int, high: int, operands: tuple[Value, ...], numbers: tuple[int, ...] = ()
) -> Value:
    if width(low, high, -1) > 64:
        raise OverflowError(f"a term from {low} to {high} exceeds 64 bits")
    return low if low == high else Term(kind, low, high, operands, numbers)


def _bitwise(kind: TermKind, left: Value, right: Value) -> Value:
    bits = width(left, right)
    low = -(1 << bits - 1) if min(span(left)[0], span(right)[0]) < 0 else 0
    return _term(kind, low, low + ones(bits), (left, right))


def _parts(value: Value) -> tuple[list[tuple[Value, int]], int]:
    """The value as weighted operands and a constant."""
    if isinstance(value, int):
        return [], value
    if value.kind is TermKind.SUM:
        return list(zip(value.operands, value.numbers, strict=False)), value.numbers[-1]
    return [(value, 1)], 0


def variable(low: int, high: int) -> Term:
    return Term(TermKind.VARIABLE, low, high)


def read(address: Value, word_bits: int) -> Term:
    return Term(TermKind.READ, 0, ones(word_bits), (address,))


def weighted_sum(pairs: Iterable[tuple[Value, int]], constant: int = 0) -> Value:
    """The constant plus each value times its weight. Sums among the values are merged into it."""
    weights: dict[Value, int] = {}
    for value, weight in pairs:
        parts, offset = _parts(value)
        constant += offset * weight
        for operand, inner in parts:
            weights[operand] = weights.get(operand, 0) + inner * weight
    weights = {operand: weight for operand, weight in weights.items() if weight}
    if not constant and list(weights.values()) == [1]:
        return next(iter(weights))
    ends = [[end * weight for end in span(operand)] for operand, weight in weights.items()]
    low, high = constant + sum(map(min, ends)), constant + sum(map(max, ends))
    return _term(TermKind.SUM, low, high, tuple(weights), (*weights.values(), constant))


def clamp(value: Value, low: int, high: int) -> Value:
    least, most = (min(max(end, low), high) for end in span(value))
    if (least, most) == span(value):
        return value
    if isinstance(value, Term) and value.kind is TermKind.CLAMP:
        value = value.operands[0]
    return _term(TermKind.CLAMP, least, most, (value,))


def is_positive(value: Value) -> Value:
    """1 where the value is above zero, else 0."""
    return clamp(value, 0, 1)


def lookup(value: Value, entries: list[int]) -> Value:
    """The entry for the value. There is one for each number in its range, from the lowest."""
    changes = [i for i in range(1, len(entries)) if entries[i] != entries[i - 1]]
    if not changes:
        return entries[0]
    first, last, lowest = changes[0], changes[-1], span(value)[0]
    slopes = {entries[i] - entries[i - 1] for i in range(first, last + 1)}
    if len(slopes) > 1:
        return _term(TermKind.LOOKUP, min(entries), max(entries), (value,), tuple(entries))
    # A ReLU, a Hardtanh or a step: flat, then a straight line, then flat.
    ramp = clamp(value, lowest + first - 1, lowest + last) - (lowest + first - 1)
    return ramp * slopes.pop() + entries[0]


def in_order(results: Iterable[Value], known: Iterable[Term] = ()) -> list[Term]:
    """The terms that the results are made of, operands first, leaving out the known ones."""
    found, stop, waiting = set(), set(known), list(results)
    while waiting:
        term = waiting.pop()
        if isinstance(term, Term) and term not in found and term not in stop:
            found.add(term)
            waiting += term.operands
    return sorted(found, key=lambda term: term.serial)
