"""The ops that work on each column, or on a pair of columns, by itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loopwire.model.arithmetic import (
    MAX_VALUE_BITS,
    Requantizer,
    require_bits,
    require_shift,
    round_shift,
    saturate,
    signed_bits,
    table_bits,
)
from loopwire.model.integer_ops.checks import requantized_shape
from loopwire.model.op import (
    Array,
    Concatenation,
    Integers,
    Op,
    Shape,
    common_shape,
    look_up,
    optional,
    require,
    require_partners,
)


def _require_sum(shift: int, bits: int) -> None:
    require_bits(bits)
    require(0 <= shift < MAX_VALUE_BITS, f"bad shift {shift}")


def _sum(left: Integers, right: Integers, shift: int, bits: int) -> Integers:
    total = left + right
    return saturate(round_shift(total, shift) if shift else total, bits)


@dataclass(frozen=True, kw_only=True, eq=False)
class Input(Op):
    """The graph takes a row of `size` numbers at each position, and saturates them to `bits`."""

    size: int
    bits: int

    def shape(self, *inputs: Shape) -> Shape:
        require(self.size > 0, "its rows are empty")
        require_bits(self.bits)
        return Shape(inputs[0].positions, self.size, self.bits)

    def compute(self, *inputs: Array) -> Array:
        return saturate(inputs[0].astype(np.int32), self.bits)


class Concat(Concatenation):
    """Its inputs side by side. Each column keeps its own step."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Table(Op):
    """`table[x]`, with `x` in two's complement: negative inputs are in the second half.

    With `slopes`, it interpolates. The input's top bits pick a segment, and its low `fraction_bits`
    give the distance from the segment's middle: `table + round_shift(slopes * distance,
    fraction_bits)`.
    """

    table: Integers
    slopes: Integers | None = optional(None)
    fraction_bits: int = optional(0)

    @cached_property
    def entries(self) -> Integers:
        """The result for every input."""
        middles = self.table.astype(np.int32)
        if self.slopes is None:
            return middles
        half = 1 << self.fraction_bits - 1
        rises = np.outer(self.slopes.astype(np.int32), np.arange(-half, half, dtype=np.int32))
        return np.ravel(middles[:, None] + round_shift(rises, self.fraction_bits))

    def shape(self, *inputs: Shape) -> Shape:
        (source,) = inputs
        fits = table_bits(self.table) + self.fraction_bits == source.bits
        require(fits and self.fraction_bits >= 0, f"its table is not for {source.bits} bits")
        require((self.slopes is None) == (self.fraction_bits == 0), "only a fraction has slopes")
        if self.slopes is not None:
            require(table_bits(self.slopes) == table_bits(self.table), "each entry needs a slope")
        bits = max(2, signed_bits(self.entries))
        require_bits(bits)
        return source._replace(bits=bits)

    def compute(self, *inputs: Array) -> Array:
        index = np.bitwise_and(inputs[0], self.entries.size - 1, dtype=np.intp)
        return look_up(self.entries, index)


@dataclass(frozen=True, kw_only=True, eq=False)
class Add(Op):
    """`saturate(round_shift(a + b, shift), bits)`, for two values of one scale."""

    bits: int
    shift: int = optional(0)

    def shape(self, *inputs: Shape) -> Shape:
        _require_sum(self.shift, self.bits)
        return common_shape(*inputs)._replace(bits=self.bits)

    def compute(self, *inputs: Array) -> Array:
        return _sum(inputs[0], inputs[1], self.shift, self.bits)


@dataclass(frozen=True, kw_only=True, eq=False)
class Multiply(Op):
    """`saturate(round_shift(a * b, shift), bits)`."""

    shift: int
    bits: int

    def shape(self, *inputs: Shape) -> Shape:
        require_bits(self.bits)
        require_shift(self.shift)
        return common_shape(*inputs)._replace(bits=self.bits)

    def compute(self, *inputs: Array) -> Array:
        return saturate(round_shift(inputs[0] * inputs[1], self.shift), self.bits)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rotate(Op):
    """`cos(x) + sin(x[partner])`, summed as by `Add`. The angles are the requantizers' scales."""

    partner: Integers
    cos: Requantizer
    sin: Requantizer
    bits: int
    shift: int = optional(0)

    def shape(self, *inputs: Shape) -> Shape:
        (source,) = inputs
        _require_sum(self.shift, self.bits)
        require_partners(self.partner, source)
        for term in (self.cos, self.sin):
            requantized_shape(term, source, 1 << source.bits - 1)
        return source._replace(bits=self.bits)

    def compute(self, *inputs: Array) -> Array:
        return self.trace(*inputs)[self.name]

    def trace(self, *inputs: Array) -> dict[str, Array]:
        (x,) = inputs
        across = self.sin.compute(x[..., self.partner])
        result = _sum(self.cos.compute(x), across, self.shift, self.bits)
        return {f"{self.name}.sin": across, self.name: result}
