"""Tracks each element of a row as a function of a weighted sum, so that ops can be merged.

A `Linear`, its requantizer and the activation after it are then one function. If that function has
only two values, with one step between them, all three become a single threshold test. That is the
case in a network whose hidden units are 0 or 1.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loopwire.hdl.unrolled import logic
from loopwire.hdl.unrolled.arithmetic import requantize
from loopwire.hdl.unrolled.node import Node, constant
from loopwire.hdl.unrolled.parts import Parts
from loopwire.hdl.unrolled.sums import total
from loopwire.hdl.unrolled.thresholds import (
    Weights,
    is_bit,
    possible_sums,
    reaches,
    terms_of,
    truth_table,
)
from loopwire.model.arithmetic import Requantizer
from loopwire.model.op import Integers

Function = Callable[[Integers], Integers]

_MOST_SUMS = 1 << 16
"""To find its steps, a function is evaluated on every possible sum, if there are at most so
many."""


@dataclass(frozen=True, eq=False)
class Element:
    """A value that is `function` of the sum that `weights` describes.

    `node` has the same value, and is built only if something reads it.
    """

    weights: Weights
    function: Function
    node: Node

    @classmethod
    def of(cls, node: Node) -> "Element":
        if node.is_constant:
            return cls({}, lambda sums: sums + node.low, node)
        return cls({node: 1}, lambda sums: sums, node)

    @cached_property
    def bit(self) -> Node | None:
        """The one bit on which the element depends, if that is all."""
        return next(filter(is_bit, self.weights), None) if len(self.weights) == 1 else None

    @cached_property
    def as_term(self) -> tuple[Weights, int]:
        """The element as a weighted node plus a constant, for use in a later sum."""
        if self.node.is_constant:
            return {}, self.node.low
        if self.bit is None:
            return {self.node: 1}, 0
        off, on = self.function(np.array([0, self.weights[self.bit]])).tolist()
        return {self.bit: on - off}, off

    def then(self, function: Function, otherwise: Callable[[Node], Node]) -> "Element":
        """Applies another function to this element.

        If the result is no threshold test, `otherwise` builds its circuit from this element's node.
        """
        return _settled(
            self.weights, lambda sums: function(self.function(sums)), lambda: otherwise(self.node)
        )

    def at_least(self, level: int) -> Node:
        """Whether the element is at least this level, as a bit."""
        return self.then(
            lambda values: (values >= level).astype(np.int64),
            lambda node: logic.greater(node, constant(level - 1)),
        ).node

    def nearer_than(self, distance: int) -> Node:
        """Whether the element lies less than this distance from zero, as a bit."""

        def between(_: Node) -> Node:
            above = self.at_least(1 - distance)
            return logic.select(self.at_least(distance), constant(0), above)

        return self.then(lambda values: (np.abs(values) < distance).astype(np.int64), between).node


def _settled(weights: Weights, function: Function, otherwise: Callable[[], Node]) -> Element:
    """The element for a function of a sum: a constant, a threshold test, or else `otherwise()`."""
    sums = possible_sums(weights)
    if len(sums) > _MOST_SUMS:
        return Element.of(otherwise())
    levels = function(np.arange(sums.start, sums.stop, sums.step)).astype(np.int64)
    steps = np.flatnonzero(np.diff(levels))
    if len(steps) > 1:
        return Element(weights, function, otherwise())
    bit = reaches(weights, sums[steps[0] + 1]) if len(steps) else constant(0)
    both = levels[[0, -1]]
    if bit.is_constant:
        return Element.of(constant(int(both[bit.low])))
    return Element({bit: 1}, both.take, truth_table([bit], both))


def _weighted(factors: Integers, row: Sequence[Element]) -> tuple[Weights, int]:
    """The dot product of the factors and the row, as a weighted sum of nodes plus a constant."""
    weights: Counter[Node] = Counter()
    offset = 0
    for column in np.flatnonzero(factors).tolist():
        factor, (own, own_offset) = int(factors[column]), row[column].as_term
        weights.update({node: factor * weight for node, weight in own.items()})
        offset += factor * own_offset
    return {node: weight for node, weight in weights.items() if weight}, offset


def dot(factors: Integers, row: Sequence[Element]) -> Element:
    """The exact dot product of constant factors and a row."""
    weights, offset = _weighted(factors, row)

    def added() -> Node:
        return total(terms_of(weights, offset))

    if np.count_nonzero(factors) == 1:
        column = int(np.flatnonzero(factors)[0])
        return row[column].then(
            lambda values: values * np.int64(factors[column]), lambda _: added()
        )
    return _settled(weights, lambda sums: sums + offset, added)


def linear(
    parts: Parts, matrix: Integers, output: Requantizer, row: Sequence[Element]
) -> list[Element]:
    """`output(row @ matrix.T)`."""

    def element(factors: Integers, bias: int, scale: int) -> Element:
        weights, offset = _weighted(factors, row)
        single = replace(output, bias=np.array([bias]), scale=np.array([scale]))
        return _settled(
            weights,
            lambda sums: single.compute(sums[:, None] + offset)[:, 0],
            lambda: requantize(parts, terms_of(weights)[:-1], output, bias + offset, scale),
        )

    return list(map(element, matrix, output.bias.ravel().tolist(), output.scale.ravel().tolist()))


def tabulated(parts: Parts, element: Element, function: Function) -> Element:
    """Applies any function to an element: by two comparisons if it is a clamp, else by a table."""

    def build(node: Node) -> Node:
        inputs = np.arange(node.low, node.high + 1)
        results = function(inputs)
        low, high = int(results.min()), int(results.max())
        if not np.array_equal(results, inputs.clip(low, high)):
            return parts.table(node, function)
        above = logic.select(logic.greater(constant(low), node), constant(low), node)
        clamped = logic.select(logic.greater(node, constant(high)), constant(high), above)
        return logic.within(clamped, low, high)

    return element.then(function, build)
