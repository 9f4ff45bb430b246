"""The multiplier array."""

from operator import add
from typing import Any

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.units.logic_dot import dot_latency, dot_terms, logic_dots
from loopwire.hdl.units.multiplier import MULTIPLY_LATENCY, multiply
from loopwire.hdl.units.pipeline import delay, resize, tree, tree_depth


class Array(wiring.Component):
    """Each clock, adds `sum(left[i] * right[lane][i])` to each lane's sum, or starts it anew.

    The last `logic_columns` of each lane's products are made in LUTs, and the others in DSP blocks.
    """

    def __init__(
        self,
        *,
        lanes: int,
        depth: int,
        left_bits: int,
        right_bits: int,
        sum_bits: int,
        logic_columns: int = 0,
        keep_products: bool = False,
    ) -> None:
        self._dsp_columns, self._keep_products = depth - logic_columns, keep_products
        self._latency = self.latency(depth, logic_columns, left_bits)
        super().__init__(
            {
                "first": In(1),
                "left": In(signed(left_bits)).array(depth),
                "right": In(signed(right_bits)).array(lanes, depth),
                "sums": Out(signed(sum_bits)).array(lanes),
            }
        )

    @staticmethod
    def latency(depth: int, logic_columns: int = 0, left_bits: int = 0) -> int:
        in_dsps = MULTIPLY_LATENCY + tree_depth(depth - logic_columns)
        if not logic_columns:
            return in_dsps + 1
        in_logic = dot_latency(logic_columns) + tree_depth(dot_terms(left_bits))
        return (in_logic if logic_columns == depth else max(in_dsps, in_logic) + 1) + 1

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        split, parts = self._dsp_columns, []
        if split:
            sums = [self._in_dsps(m, platform, lane) for lane in range(len(self.sums))]
            parts.append((sums, MULTIPLY_LATENCY + tree_depth(split)))
        if left := self.left[split:]:
            dots = logic_dots(m, left, [right[split:] for right in self.right])
            sums = [tree(m, terms, add, f"logic_tree_{lane}") for lane, terms in enumerate(dots)]
            parts.append((sums, dot_latency(len(left)) + tree_depth(len(dots[0]))))

        ready = max(clock for _, clock in parts)
        first = delay(m, self.first, self._latency - 1, "first")
        for lane, output in enumerate(self.sums):
            halves = [
                delay(m, resize(sums[lane], len(output)), ready - clock, f"early_{lane}")
                for sums, clock in parts
            ]
            chunk = resize(tree(m, halves, add, f"chunk_{lane}"), len(output))
            total = Signal.like(output, name=f"total_{lane}", reset_less=True)
            m.d.sync += total.eq(Mux(first, chunk, total + chunk))
            m.d.comb += output.eq(total)
        return m

    def _in_dsps(self, m: Module, platform: Any, lane: int) -> Value:
        products = [
            multiply(
                m, platform, self.left[index], self.right[lane][index], f"product_{lane}_{index}"
            )
            for index in range(self._dsp_columns)
        ]
        for product in products:
            if self._keep_products and isinstance(product, Signal):
                product.attrs["keep"] = 1
        return tree(m, products, add, f"tree_{lane}")
