"""Products with a matrix of weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loopwire.model.arithmetic import Requantizer, exact_float, require_operands, weight_reach
from loopwire.model.fields import Field, column_count, embed, spans
from loopwire.model.integer_ops.checks import requantized_shape, require_inputs_within
from loopwire.model.op import Array, Integers, Op, Shape, matmul, matrix_shape


@dataclass(frozen=True, kw_only=True, eq=False)
class Linear(Op):
    """`output(x @ weight.T)`, for `x` of at most `input_bits` bits."""

    weight: Integers
    input_bits: int
    output: Requantizer

    @cached_property
    def reach(self) -> Integers:
        return weight_reach(self.weight, self.input_bits)

    @cached_property
    def _blas_weight(self) -> Array:
        return np.ascontiguousarray(self.weight, exact_float(self.reach))

    def shape(self, *inputs: Shape) -> Shape:
        (source,) = inputs
        require_inputs_within(self.input_bits, source)
        shape = matrix_shape(self.weight, source)
        require_operands(self.weight, "a weight")
        return requantized_shape(self.output, shape, self.reach)

    def compute(self, *inputs: Array) -> Array:
        weight = self._blas_weight
        return self.output.compute(matmul(inputs[0].astype(weight.dtype, copy=False), weight))


@dataclass(frozen=True, kw_only=True, eq=False)
class Embed(Linear):
    """A linear map of the tokens' fields, in which a column that is on counts as `one`."""

    fields: tuple[Field, ...]

    @staticmethod
    def one_at(input_bits: int) -> int:
        return 1 << input_bits - 2

    @property
    def one(self) -> int:
        return self.one_at(self.input_bits)

    @classmethod
    def reach_of(cls, weight: Integers, fields: tuple[Field, ...], input_bits: int) -> Integers:
        """Only one column of a field is on at a time."""
        sizes = np.abs(weight.astype(np.int64))
        largest = sum(sizes[:, columns].max(1) for _, columns in spans(fields))
        return np.asarray(largest * cls.one_at(input_bits))

    @cached_property
    def reach(self) -> Integers:
        return self.reach_of(self.weight, self.fields, self.input_bits)

    def shape(self, *inputs: Shape) -> Shape:
        (tokens,) = inputs
        return super().shape(tokens._replace(width=column_count(self.fields)))

    def compute(self, *inputs: Array) -> Array:
        sums = embed(self.fields, inputs[0], self.weight, np.float64)
        return self.output.compute(sums * self.one)
