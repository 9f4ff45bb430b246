"""The loop's memory: one port, and a register on each side of its block RAMs."""

from collections.abc import Sequence
from typing import Any

from amaranth import Array, Cat, Module
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from loopwire.hdl.target import Family
from loopwire.hdl.units.pipeline import delay, register
from loopwire.machines.memory import MemoryLoop


def bank_depth(loop: MemoryLoop, family: Family) -> int:
    """A bank is as deep as a one-bit-wide block RAM, which keeps the bank multiplexer smallest."""
    return min(loop.cells, 1 << family.block_bits.bit_length() - 1)


def _column_widths(word_bits: int) -> list[int]:
    """Splits a word into memories whose widths are powers of two.

    At 9 or 18 bits, synthesis would save blocks by stacking shallow ones, and put a multiplexer
    between them and their register.
    """
    return [1 << power for power in range(word_bits.bit_length()) if word_bits >> power & 1]


def count_blocks(loop: MemoryLoop, family: Family) -> int:
    depth, usable = bank_depth(loop, family), 1 << family.block_bits.bit_length() - 1
    per_bank = sum(-(-depth * width // usable) for width in _column_widths(loop.word_bits))
    return loop.cells // depth * per_bank


class Cells(wiring.Component):
    """`word` is the word at `address`, three clocks later. A write reads nothing."""

    def __init__(self, loop: MemoryLoop, family: Family, contents: Sequence[int]) -> None:
        self._depth, self._contents = bank_depth(loop, family), contents
        super().__init__(
            {
                "address": In(loop.address_bits),
                "write": In(1),
                "data": In(loop.word_bits),
                "word": Out(loop.word_bits),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        depth, place_bits = self._depth, self._depth.bit_length() - 1
        place = register(m, self.address[:place_bits], "place")
        data, bank = register(m, self.data, "written"), self.address[place_bits:]
        words = []
        for number in range(1 << len(bank)):
            writes = register(m, self.write & (bank == number), f"writes_{number}")
            contents, columns, low = self._contents[number * depth :][:depth], [], 0
            for width in _column_widths(len(data)):
                init = [word >> low & (1 << width) - 1 for word in contents]
                memory = Memory(shape=width, depth=depth, init=init, attrs={"no_rw_check": 1})
                m.submodules[f"bank_{number}_bit_{low}"] = memory
                writer, reader = memory.write_port(), memory.read_port()
                m.d.comb += [
                    writer.addr.eq(place),
                    writer.data.eq(data[low:]),
                    writer.en.eq(writes),
                    reader.addr.eq(place),
                    reader.en.eq(~writes),
                ]
                columns.append(reader.data)
                low += width
            # A lone bank's register is the output, and the Verilog names the port after it.
            words.append(register(m, Cat(columns), f"word_{number}" if len(bank) else "word"))
        m.d.comb += self.word.eq(Array(words)[delay(m, bank, 3, "bank")] if len(bank) else words[0])
        return m
