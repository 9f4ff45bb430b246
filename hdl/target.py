"""What a design is sized for."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Family:
    """What the compiler must know of an FPGA family."""

    block_shapes: tuple[tuple[int, int], ...]
    """The depths and widths at which a block RAM wastes no bit."""
    lut_ram_depth: int
    """The deepest RAM worth making of LUTs; 0 if LUTs cannot be written."""
    masked_widths: tuple[int, ...]
    """The widths at which parts of a word can be written alone."""
    mask_bits: int
    """The smallest such part."""
    packs_registers: bool
    """Whether a register without a LUT still takes a logic cell."""
    keeps_products: bool
    """Whether inferred products must be marked `keep`. Without it, Yosys 0.71 moves the register
    between a product and an adder into two DSP blocks at once, and loses its value."""
    stacks_blocks: bool = True
    """Whether a memory's last piece may be several blocks deep. That puts a mux before their
    register, for which there is no time if they lie all over the chip."""
    block_cells: int = 0
    """So many logic cells are spent to save a block RAM, where those are short."""

    @property
    def block_bits(self) -> int:
        return max(depth * width for depth, width in self.block_shapes)


FAMILIES = {
    "ecp5": Family(
        block_shapes=((512, 36), (1024, 18), (2048, 9)),
        lut_ram_depth=32,
        masked_widths=(18, 36),
        mask_bits=9,
        packs_registers=False,
        keeps_products=False,
    ),
    "ice40": Family(
        block_shapes=((256, 16), (512, 8), (1024, 4), (2048, 2)),
        lut_ram_depth=0,
        masked_widths=(16,),
        mask_bits=1,
        packs_registers=True,
        keeps_products=True,
    ),
}


@dataclass(frozen=True, kw_only=True)
class Target:
    """What the core may use. `stream_words` is the room for weights outside block RAM."""

    family: Family
    multipliers: int
    block_rams: int
    luts: int
    stream_words: int = 0
