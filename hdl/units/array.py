"""The multiplier array, in a plain form and in one that needs half the multipliers."""

from collections.abc import Sequence
from operator import add
from typing import Any

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.units.logic_dot import dot_latency, logic_dots
from loopwire.hdl.units.multiplier import MULTIPLY_LATENCY, multiply
from loopwire.hdl.units.pipeline import copy, delay, register, resize, tree, tree_depth


def _dots_latency(columns: int, left_bits: int, in_logic: bool) -> int:
    return dot_latency(columns, left_bits) if in_logic else MULTIPLY_LATENCY + tree_depth(columns)


class Array(wiring.Component):
    """On each clock, adds `sum(left[i] * right[lane][i])` to each lane's sum.

    `first` restarts the sums. The multipliers are DSP blocks, or LUTs if `in_logic`.
    """

    RIGHT_LAG = 0
    """How many clocks `right` comes after `left` and `first`."""

    def __init__(
        self,
        *,
        lanes: int,
        depth: int,
        left_bits: int,
        right_bits: int,
        sum_bits: int,
        in_logic: bool = False,
        keep_products: bool = False,
    ) -> None:
        self._in_logic, self._keep_products = in_logic, keep_products
        self._latency = self.latency(depth, left_bits, in_logic)
        super().__init__(
            {
                "first": In(1),
                "left": In(signed(left_bits)).array(depth),
                "right": In(signed(right_bits)).array(lanes, depth),
                "sums": Out(signed(sum_bits)).array(lanes),
            }
        )

    @staticmethod
    def latency(depth: int, left_bits: int, in_logic: bool) -> int:
        return _dots_latency(depth, left_bits, in_logic) + 1

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        first = delay(m, self.first, self._latency - 2, "first")
        for lane, chunk in enumerate(self._chunks(m, platform)):
            total = Signal.like(self.sums[lane], name=f"total_{lane}", reset_less=True)
            chunk = resize(chunk, len(total))
            m.d.sync += total.eq(Mux(copy(m, first, f"first_{lane}"), chunk, total + chunk))
            m.d.comb += self.sums[lane].eq(total)
        return m

    def _chunks(self, m: Module, platform: Any) -> list[Value]:
        """Each lane's dot product of one clock's operands, a clock before it appears in `sums`."""
        if self._in_logic:
            return logic_dots(m, self.left, self.right)
        rights = enumerate(self.right)
        return [self._dot(m, platform, self.left, right, f"lane_{lane}") for lane, right in rights]

    def _dot(
        self, m: Module, platform: Any, left: Sequence[Value], right: Sequence[Value], name: str
    ) -> Value:
        products = [
            multiply(m, platform, a, b, f"{name}_product_{index}", keep=self._keep_products)
            for index, (a, b) in enumerate(zip(left, right, strict=True))
        ]
        return tree(m, products, add, f"{name}_tree")


class PairedArray(Array):
    """Gets two products from each multiplier, by Winograd's identity for dot products:

        x0 * w0 + x1 * w1 = (x0 + w1) * (x1 + w0) - x0 * x1 - w0 * w1

    Column `i` is paired with column `i + depth / 2`. The terms `x0 * x1` are the same in all lanes,
    so one extra lane computes them, in DSP blocks or `in_logic`. The terms `w0 * w1` are not
    subtracted here. The caller must cancel them in a bias, or set one half of `right` to zero.
    """

    RIGHT_LAG = 1
    """The lanes may lie all over the chip, so `left` takes a clock to reach them."""

    @staticmethod
    def latency(depth: int, left_bits: int, in_logic: bool) -> int:
        # The shared terms take a clock to reach the lanes too, and one to be subtracted.
        return _dots_latency(depth // 2, left_bits, in_logic) + 3

    def _chunks(self, m: Module, platform: Any) -> list[Value]:
        half, bits = len(self.left) // 2, len(self.sums[0])
        low, high = self.left[:half], self.left[half:]
        if self._in_logic:
            (shared,) = logic_dots(m, low, [high])
        else:
            shared = self._dot(m, platform, low, high, "shared")
        slack = self._latency - PairedArray.latency(2 * half, 0, in_logic=False)

        chunks = []
        for lane, right in enumerate(self.right):
            left = [copy(m, value, f"left_{lane}_{index}") for index, value in enumerate(self.left)]
            crossed = [a + b for a, b in zip(left, [*right[half:], *right[:half]], strict=True)]
            dot = self._dot(m, platform, crossed[:half], crossed[half:], f"lane_{lane}")
            dot = delay(m, resize(dot, bits), slack, f"early_{lane}")
            excess = copy(m, resize(shared, bits), f"shared_{lane}")
            chunks.append(register(m, resize(dot - excess, bits), f"chunk_{lane}"))
        return chunks
