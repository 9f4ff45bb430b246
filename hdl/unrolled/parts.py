"""Builds the nodes that depend on the FPGA's resources: products of two variables, and tables."""

from collections.abc import Callable
from itertools import product

import numpy as np
from amaranth import Cat, Value

from loopwire.hdl.target import Family
from loopwire.hdl.units.memory import READ_LATENCY, MemoryShape, read_rom
from loopwire.hdl.units.multiplier import MULTIPLY_LATENCY, multiply
from loopwire.hdl.units.pipeline import lookup
from loopwire.hdl.unrolled.logic import as_signed, masked, select
from loopwire.hdl.unrolled.node import (
    ADDER_NS,
    CLOCK_NS,
    LUT_INPUTS,
    LUT_NS,
    Cost,
    Node,
    Site,
    constant,
    make,
    range_bits,
)
from loopwire.hdl.unrolled.sums import Addend, scaled
from loopwire.model.op import Integers

_NARROWEST_DSP_OPERAND = 3
_FROM_BLOCK_NS = CLOCK_NS - ADDER_NS
"""When the output of a DSP block or a block RAM arrives. They lie in only a few rows of the chip,
so the wire from one is long, and leaves time for a single adder."""


class Parts:
    """Builds products in DSP blocks until `multipliers` are used up, and the rest in logic."""

    def __init__(self, family: Family, multipliers: int, *, hurries: bool = False) -> None:
        self.hurries = hurries
        """Whether a divider may use wider multipliers to save clocks."""
        self._family, self._multipliers = family, multipliers
        self.products_in_logic: list[list[Node]] = []

    def product(self, a: Node, b: Node) -> list[Addend]:
        """The terms that add up to `a * b`."""
        narrow, wide = sorted((a, b), key=lambda node: (not node.is_constant, node.bits))
        if narrow.is_constant:
            return scaled([Addend(wide)], narrow.low)
        if self._multipliers and narrow.bits >= _NARROWEST_DSP_OPERAND:
            self._multipliers -= 1
            return [Addend(self._on_block(a, b))]
        sign_bit = narrow.bits - 1 if narrow.low < 0 else None
        rows = [select(masked(narrow, 1 << bit), wide, constant(0)) for bit in range(narrow.bits)]
        self.products_in_logic.append(rows)
        return [Addend(row, bit, -1 if bit == sign_bit else 1) for bit, row in enumerate(rows)]

    def _on_block(self, a: Node, b: Node) -> Node:
        def build(site: Site, x: Value, y: Value) -> Value:
            name, keep = f"{site.name}_mul", self._family.keeps_products
            return multiply(site.m, site.platform, as_signed(x), as_signed(y), name, keep=keep)

        ends = [x * y for x, y in product((a.low, a.high), (b.low, b.high))]
        return make(
            "product",
            ends,
            build,
            a,
            b,
            delay=CLOCK_NS,
            latency=MULTIPLY_LATENCY,
            arrival=_FROM_BLOCK_NS,
            cost=Cost(multipliers=1),
        )

    def table(self, index: Node, function: Callable[[Integers], Integers]) -> Node:
        """`function` of the index, from a table over the index's range."""
        if index.is_constant:
            return constant(int(function(np.array([index.low]))[0]))
        codes = np.arange(1 << index.bits) - ((index.low < 0) << index.bits - 1)
        entries = function(codes.clip(index.low, index.high))
        ends = int(entries.min()), int(entries.max())
        width = range_bits(*ends)
        rom = MemoryShape(family=self._family, depth=len(entries), width=width, writable=False)

        def in_block(site: Site, address: Value) -> Value:
            words = entries.tolist()
            return read_rom(site.m, rom, words, _from_lowest(address), f"{site.name}_word")

        def in_logic(site: Site, address: Value) -> Value:
            return lookup(site.m, _from_lowest(address), entries.tolist(), f"{site.name}_word")

        if rom.style == "block":
            build, latency, delay = in_block, READ_LATENCY, CLOCK_NS
            arrival, cost = _FROM_BLOCK_NS, Cost(block_rams=rom.blocks)
        else:
            build, latency = in_logic, 1
            delay = LUT_NS * (1.3 + max(0, index.bits - LUT_INPUTS) * 0.6)
            arrival, cost = 0.0, Cost(_table_cells(entries, width))
        return make(
            "entry", ends, build, index, delay=delay, latency=latency, arrival=arrival, cost=cost
        )


def _from_lowest(index: Value) -> Value:
    """The index as an unsigned address, at which the lowest value comes first.

    A mere cast would not do, as the Verilog would still index the memory by a signed wire.
    """
    return Cat(index[:-1], ~index[-1]) if index.shape().signed else index


def _table_cells(entries: Integers, width: int) -> float:
    """Estimates a ROM in logic: a LUT for each distinct 16 entries of one bit, and multiplexers."""
    planes = (entries >> np.arange(width)[:, None] & 1).astype(np.uint8)
    cells, size = 0.0, min(len(entries), 1 << LUT_INPUTS)
    while size <= len(entries):
        stretches = {part.tobytes() for part in planes.reshape(-1, size) if part.min() < part.max()}
        cells += len(stretches) * (1 if size <= 1 << LUT_INPUTS else 0.5)
        size *= 2
    return cells
