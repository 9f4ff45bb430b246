"""Softmax attention, over the positions of a sequence or over the cells of a memory."""

from dataclasses import dataclass

import numpy as np

from loopwire.model.arithmetic import (
    MAX_SHIFT,
    Divider,
    Requantizer,
    exact_float,
    product_reach,
    require_operands,
    table_bits,
)
from loopwire.model.heads import Heads, head_matmul, merge_heads
from loopwire.model.integer_ops.checks import requantized_shape, require_inputs_within
from loopwire.model.memory.cells import CellHeads
from loopwire.model.op import Array, Integers, Shape, look_up, optional, require


def _require_softmax(exp: Integers, divider: Divider) -> None:
    table_bits(exp)
    require(exp[0] > 0 and exp.min() >= 0, "bad exp table")
    require(not divider.root, "its divider takes a root")
    divider.check()


@dataclass(frozen=True, kw_only=True, eq=False)
class Attention(Heads):
    """`output(softmax(scores(q @ k.T)) @ v)`, head by head.

    A key weighs `exp[row maximum - score]`, or the table's last entry past its end; a masked key
    weighs nothing. The bias and scale of `scores` are `[heads, 1, 1]`.
    """

    input_bits: int
    scores: Requantizer
    exp: Integers
    divider: Divider
    output: Requantizer
    cache_bits: int | None = optional(None)
    """Of keys and values, if they differ from the queries' `input_bits`."""

    @property
    def key_bits(self) -> int:
        return self.cache_bits or self.input_bits

    def score_reach(self, head_width: int) -> int:
        return product_reach(head_width, self.input_bits, self.key_bits)

    def output_reach(self, positions: int) -> int:
        return self.divider.share_total(positions) << self.key_bits - 1

    def shape(self, *inputs: Shape) -> Shape:
        shape = super().shape(*inputs)
        require_inputs_within(self.input_bits, inputs[0])
        require_inputs_within(self.key_bits, *inputs[1:])
        per_head = (self.heads, 1, 1)
        require(self.scores.bias.shape == self.scores.scale.shape == per_head, "bad score scale")
        self.scores.check(self.score_reach(inputs[0].width // self.heads))
        _require_softmax(self.exp, self.divider)
        return requantized_shape(self.output, shape, self.output_reach(shape.positions))

    def _operands(self, query: Array, key: Array, value: Array) -> tuple[Array, Array, Array]:
        positions, head_width = key.shape[1], key.shape[2] // self.kv_heads
        exact = exact_float(max(self.score_reach(head_width), self.output_reach(positions)))
        return self.split(query.astype(exact), key.astype(exact), value.astype(exact))

    def _score(self, query: Array, key: Array) -> Array:
        scores = self.scores.compute(head_matmul(query, key.swapaxes(2, 3)))
        if (mask := self.mask(scores)) is not None:
            scores[..., mask] = -(1 << self.scores.bits)
        return scores

    def score_keys(self, *inputs: Array) -> Array:
        """As `[batch, head, row, key]`. A masked key scores less than any other can."""
        return self._score(*self._operands(*inputs)[:2])

    def _attend(self, *inputs: Array) -> tuple[Array, Array]:
        query, key, value = self._operands(*inputs)
        scores = self._score(query, key)
        np.subtract(scores.max(-1, keepdims=True), scores, out=scores)
        weights = look_up(self.exp.astype(np.int32), scores)
        if (mask := self.mask(scores)) is not None:
            weights[..., mask] = 0
        shares = self.divider.compute(weights, weights.sum(-1, dtype=np.int32))
        mixed = head_matmul(shares.astype(value.dtype), value)
        return shares, self.output.compute(merge_heads(mixed))

    def compute(self, *inputs: Array) -> Array:
        return self._attend(*inputs)[1]

    def trace(self, *inputs: Array) -> dict[str, Array]:
        shares, result = self._attend(*inputs)
        return {f"{self.name}.softmax": merge_heads(shares), self.name: result}


@dataclass(frozen=True, kw_only=True, eq=False)
class CrossAttention(CellHeads):
    """`output(softmax(q @ k.T) @ v)` over all cells of the memory, head by head.

    Keys, values and scores are exact. A cell weighs `exp[(row maximum - score) >> score_shift]`,
    or the table's last entry past its end.
    """

    key: Integers
    value: Integers
    score_shift: int
    exp: Integers
    divider: Divider
    output: Requantizer

    @property
    def reach(self) -> Integers:
        """Per output, the largest size that `shares @ v` can have."""
        # Exact shares add up to less than twice the largest entry. Rounding at most doubles each.
        shares = (4 * int(self.divider.table.max()) >> self.divider.shift) + 1
        return np.asarray(shares * np.abs(self.value.astype(np.int64)).sum(1))

    def shape(self, *inputs: Shape) -> Shape:
        shape = super().shape(*inputs)
        require_operands(self.key, "a key weight")
        require_operands(self.value, "a value weight")
        require(0 <= self.score_shift <= MAX_SHIFT, f"bad score shift {self.score_shift}")
        _require_softmax(self.exp, self.divider)
        return requantized_shape(self.output, shape, self.reach)

    def shares(self, scores: Array) -> Array:
        distances = (scores.max(-1, keepdims=True) - scores).astype(np.int64) >> self.score_shift
        weights = look_up(self.exp.astype(np.int64), distances)
        return self.divider.compute(weights, weights.sum(-1))

    def compute(self, *inputs: Array) -> Array:
        query, memory = inputs
        # The limits on widths keep every sum below 2**53, where float64 is exact.
        return self.output.compute(self.attend(query, memory, np.float64))
