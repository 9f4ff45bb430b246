"""ROMs and RAMs, split into pieces that suit the FPGA's block RAM.

Every read takes two clocks, because block RAM is slow and must feed a register and nothing else.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from loopwire.hdl.target import Family
from loopwire.hdl.units.pipeline import copy, named, register

READ_LATENCY = 2

_LOGIC_ROM_BITS = 2304
_LOGIC_ROM_DEPTH = 16
"""A ROM that is within either of these two limits is made of LUTs."""
_SHALLOW = 64
"""A ROM of LUTs that is deeper than this is too slow to read in one clock."""
_LOGIC_RAM_BITS = 64
"""A RAM up to this size is made of registers, if LUTs cannot hold it."""
_BANKS_TOGETHER = 8
"""How many banks may share block RAMs, and be written through their byte enables."""
_REGION_BITS = 144
"""A wide memory is cut into *regions* of this many bits, each with its own copy of the address. The
number is a multiple of every block RAM's width, so that no block is left part empty."""
_KEPT_SPLITS = 1 << 14
"""Sizing asks for the pieces of the same few memories, once for each engine that it weighs."""


class Piece(NamedTuple):
    """A range of a memory's banks and words, which becomes one array in the Verilog."""

    banks: range
    words: range
    shape: "MemoryShape"


@dataclass(frozen=True, kw_only=True)
class MemoryShape:
    """A memory of `depth` words. A word is `banks` separately written parts of `width` bits."""

    family: Family
    depth: int
    width: int
    banks: int = 1
    writable: bool = True

    @property
    def bits(self) -> int:
        return self.depth * self.width * self.banks

    @cached_property
    def style(self) -> str:
        """What the memory is made of, as a value of Verilog's `ram_style` attribute."""
        family = self.family
        spared = family.block_cells and self.lut_cells <= family.block_cells * self._least_blocks
        if not self.writable:
            small = self.bits <= _LOGIC_ROM_BITS or self.depth <= _LOGIC_ROM_DEPTH
            return "logic" if small or spared else "block"
        if self.depth <= family.lut_ram_depth or (spared and family.lut_ram_depth):
            return "distributed"
        return "logic" if self.bits <= _LOGIC_RAM_BITS else "block"

    @property
    def lut_cells(self) -> float:
        """The logic cells that it would take without block RAM, as fitted to routed designs."""
        word, slices = self.width * self.banks, -(-self.depth // 16)
        return (2 * slices - 0.5) * word if self.writable else 1.1 * slices * word

    @cached_property
    def _blocks_by_depth(self) -> dict[int, int]:
        """The block RAMs that it would take, for each depth at which they can be configured."""
        shapes, word = self.family.block_shapes, self.width
        if self.banks > 1:
            shapes = tuple(shape for shape in shapes if shape[1] in self.family.masked_widths)
            word = self.banks * (self.width + -self.width % self.family.mask_bits)
        return {d: -(-self.depth // d) * -(-word // w) for d, w in shapes}

    @cached_property
    def _least_blocks(self) -> int:
        return min(self._blocks_by_depth.values())

    @cached_property
    def is_stacked(self) -> bool:
        """Whether its smallest form stacks shallower blocks, which then need a multiplexer."""
        deep = [count for depth, count in self._blocks_by_depth.items() if depth >= self.depth]
        return self.style == "block" and self._least_blocks not in deep

    @cached_property
    @lru_cache(_KEPT_SPLITS)  # noqa: B019 (a shape is a small value)
    def pieces(self) -> list[Piece]:
        """The split into pieces that takes the fewest block RAMs.

        No piece is deeper than a block can be. Pieces made of LUTs count as the blocks that
        `Family.block_cells` says they are worth.
        """
        together = (1, _BANKS_TOGETHER) if self.style == "block" and self.banks > 1 else (1,)
        bankings = [
            [range(bank, min(bank + count, self.banks)) for bank in range(0, self.banks, count)]
            for count in together
        ]
        # Only a last, short piece may be left to logic.
        depths = [d for d, _ in self.family.block_shapes if replace(self, depth=d).style == "block"]
        part = cache(lambda depth, banks: replace(self, depth=depth, banks=banks))
        splits = [
            [
                Piece(banks, words, part(len(words), len(banks)))
                for banks in banking
                for start in range(0, self.depth, step)
                for words in [range(start, min(start + step, self.depth))]
            ]
            for step in (depths if depths and self.style == "block" else [self.depth])
            for banking in bankings
        ]
        if not self.family.stacks_blocks:
            splits = [split for split in splits if not any(p.shape.is_stacked for p in split)]

        def cost(split: list[Piece]) -> tuple[float, int]:
            cells = sum(p.shape.lut_cells for p in split if p.shape.style != "block")
            spared = cells / self.family.block_cells if self.family.block_cells else 0
            return _blocks(split) + spared, len({p.words for p in split})

        return min(splits, key=cost)

    def regions(self, bits: int = _REGION_BITS) -> list["MemoryShape"]:
        """This ROM as narrower ones side by side, with the lowest bits first."""
        starts = range(0, self.width, bits)
        return [replace(self, width=min(bits, self.width - start)) for start in starts]

    @property
    def blocks(self) -> int:
        return _blocks(self.pieces)


def _blocks(pieces: list[Piece]) -> int:
    return sum(piece.shape._least_blocks for piece in pieces if piece.shape.style == "block")


def bare_memory(shape: MemoryShape, init: Sequence[int] = (), style: str = "") -> Memory:
    """One Amaranth memory, to which the caller adds ports. A stream uses it in place of a `Ram`,
    because it stalls by the read port's enable."""
    # No design reads a word in the clock that writes it, so collisions need no logic.
    attrs = {"ram_style": style or shape.style, "no_rw_check": 1}
    return Memory(shape=shape.width * shape.banks, depth=shape.depth, init=init, attrs=attrs)


def _piece_number(shape: MemoryShape, address: Value) -> Value:
    return address[(len(shape.pieces[0].words) - 1).bit_length() :]


def _select(words: Sequence[Value], number: Value) -> Value:
    """`words[number]`, as a tree of multiplexers."""
    for bit in number:
        pairs = [words[start : start + 2] for start in range(0, len(words), 2)]
        words = [Mux(bit, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return words[0]


class _Reader:
    """Reads the pieces of a memory, and selects the addressed one, in two clocks.

    A block RAM is followed by a register. A piece made of LUTs is fast enough without one, so it
    gets its address a clock late instead, which takes fewer registers.
    """

    def __init__(self, m: Module, shape: MemoryShape, address: Value, name: str) -> None:
        self._m, self._shape, self._address = m, shape, address
        self._late = register(m, address, f"{name}_address")
        self._number = register(m, _piece_number(shape, self._late), f"{name}_piece")

    def attach(self, memory: Memory, piece: MemoryShape) -> Value:
        port = memory.read_port()
        self._m.d.comb += port.addr.eq(self._address if piece.style == "block" else self._late)
        return port.data

    def join(self, words: list[tuple[Value, MemoryShape]], name: str) -> Value:
        in_blocks = all(piece.style == "block" for _, piece in words)
        if in_blocks and self._shape.family.packs_registers:
            number = _piece_number(self._shape, self._late)
            return register(self._m, _select([word for word, _ in words], number), name)
        held = [
            register(self._m, word, f"{name}_{index}") if piece.style == "block" else word
            for index, (word, piece) in enumerate(words)
        ]
        return _select(held, self._number)


def _read_in_quarters(
    m: Module, shape: MemoryShape, words: list[int], address: Value, name: str
) -> Value:
    """Reads a deep ROM of LUTs: its four quarters on one clock, and the right one on the next."""
    bits, quarters = (shape.depth - 1).bit_length() - 2, []
    quarter = replace(shape, depth=1 << bits)
    for start in range(0, shape.depth, quarter.depth):
        rom = bare_memory(quarter, words[start : start + quarter.depth], "logic")
        m.submodules[f"{name}_quarter_{start}"] = rom
        port = rom.read_port()
        m.d.comb += port.addr.eq(address)
        quarters.append(port.data)
    number = register(m, address[bits : bits + 2], f"{name}_quarter")
    return register(m, _select(quarters, number), f"{name}_chosen")


def read_rom(
    m: Module, shape: MemoryShape, words: Sequence[int], address: Value, name: str
) -> Value:
    """`words[address]`, `READ_LATENCY` clocks later."""
    mask, reader, read = (1 << shape.width) - 1, _Reader(m, shape, address, name), []
    for _, part, piece in shape.pieces:
        contents = [int(word) & mask for word in words[part.start : part.stop]]
        label = f"{name}_rom_{part.start}" if part.start else f"{name}_rom"
        if piece.style == "logic" and piece.depth > _SHALLOW and not shape.family.packs_registers:
            read.append((_read_in_quarters(m, piece, contents, address, label), piece))
            continue
        m.submodules[label] = rom = bare_memory(piece, contents)
        read.append((reader.attach(rom, piece), piece))
    word = reader.join(read, name)
    return word if isinstance(word, Signal) else named(m, word, name)


def read_regions(
    m: Module, regions: list[MemoryShape], words: Sequence[int], address: Value, name: str
) -> Value:
    """Like `read_rom`, for a wide word. Copying the address to each region takes one more clock."""
    parts = []
    for number, region in enumerate(regions):
        near = copy(m, address, f"{name}_{number}_place")
        parts.append(read_rom(m, region, words, near, f"{name}_{number}"))
        words = [word >> region.width for word in words]
    return named(m, Cat(parts), name)


class Ram(wiring.Component):
    """On each clock, writes the enabled banks of one word, and reads all banks of another.

    A RAM that is `spread` over the chip registers its inputs again in each region, so its reads and
    writes both take one more clock.
    """

    def __init__(self, shape: MemoryShape, *, spread: bool = False) -> None:
        self._shape, self._spread = shape, spread
        address = max(1, (shape.depth - 1).bit_length())
        super().__init__(
            {
                "write_enable": In(shape.banks),
                "write_address": In(address),
                "write_data": In(shape.width).array(shape.banks),
                "read_address": In(address),
                "read_data": Out(shape.width).array(shape.banks),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape = self._shape

        def arrived(value: Value, name: str) -> Value:
            return register(m, value, name) if self._spread else value

        @cache
        def region(number: int) -> tuple[_Reader, Value]:
            reading, writing = self.read_address, self.write_address
            if self._spread:
                reading = copy(m, reading, f"read_address_{number}")
                writing = copy(m, writing, f"write_address_{number}")
            return _Reader(m, shape, reading, f"read_{number}"), writing

        def region_of(bank: int) -> tuple[_Reader, Value]:
            return region(self._spread * bank * shape.width // _REGION_BITS)

        read: list[list[tuple[Value, MemoryShape]]] = [[] for _ in self.read_data]
        written_piece = _piece_number(shape, self.write_address)
        for banks, words, piece in shape.pieces:
            m.submodules[f"bank_{banks.start}_from_{words.start}"] = memory = bare_memory(piece)
            reader, address = region_of(banks.start)
            writer, word = memory.write_port(granularity=piece.width), reader.attach(memory, piece)
            here = written_piece == words.start // len(shape.pieces[0].words)
            enables = Cat(self.write_enable[bank] & here for bank in banks)
            data = Cat(self.write_data[bank] for bank in banks)
            m.d.comb += [
                writer.en.eq(arrived(enables, f"enables_{banks.start}_from_{words.start}")),
                writer.addr.eq(address),
                writer.data.eq(arrived(data, f"data_{banks.start}_from_{words.start}")),
            ]
            for index, bank in enumerate(banks):
                read[bank].append((word.word_select(index, piece.width), piece))
        for bank, output in enumerate(self.read_data):
            m.d.comb += output.eq(region_of(bank)[0].join(read[bank], f"word_{bank}"))
        return m


def pack(values: Sequence[Value], bits: int) -> Value:
    """Signed values side by side, `bits` bits each."""
    return Cat(Cat(v[:bits], v[-1].replicate(max(0, bits - len(v)))) for v in values)


def unpack(word: Value, bits: int) -> list[Value]:
    return [word[start : start + bits].as_signed() for start in range(0, len(word), bits)]
