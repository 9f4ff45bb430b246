"""What a design is sized for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

ROUTABLE_SHARE = 0.8
"""The share of a chip's logic that an unrolled engine may take, unless the user asks for one."""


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
    shell_luts: tuple[int, int]
    """The logic cells that a board spends around the core: without a weight store, and with one."""
    usable_share: float = 1
    """How much of a part's logic cells a design may take, by our estimate, and still be placed."""
    dsp_devices: tuple[str, ...] = ()
    """Prefixes of the names of the devices that have the DSP block which `multiply`
    instantiates."""
    multiply: Callable[..., Any] | None = field(default=None, repr=False)
    """Takes a module, two signed values and a name, and gives their product two clocks later."""
    packs_registers: bool = False
    """Whether a register without a LUT still takes a logic cell."""
    keeps_products: bool = False
    """Whether inferred products must be marked `keep`. Without it, Yosys 0.71 moves the register
    between a product and an adder into two DSP blocks at once, and loses its value."""
    stacks_blocks: bool = True
    """Whether a memory's last piece may be several blocks deep. That puts a mux before their
    register, so that the blocks' own cannot be used."""
    block_cells: int = 0
    """How many logic cells it is worth spending to save one block RAM, when block RAM is short."""

    @property
    def block_bits(self) -> int:
        return max(depth * width for depth, width in self.block_shapes)


@dataclass(frozen=True, kw_only=True)
class Target:
    """What the core may use. `stream_words` is the room for weights outside block RAM."""

    family: Family
    multipliers: int
    block_rams: int
    luts: int
    stream_words: int = 0

    @property
    def routable(self) -> "Target":
        """With only as much logic as an unrolled engine can fill and still be routed."""
        return replace(self, luts=int(self.luts * ROUTABLE_SHARE))
