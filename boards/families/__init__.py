"""What it takes to build for an FPGA family. Each module here defines a subclass of `Part`, as
`PART`. A family that has no open tools has no module."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules
from typing import Any, ClassVar

from loopwire.boards.clock import Clock, PllLimits
from loopwire.machines.errors import LoopwireError

Cell = dict[str, Any]
"""A cell of Yosys's JSON netlist."""
Bit = int | str
"""A net's number there, or a constant."""


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A program of the flow, the pip package that has it, and its oldest usable native version."""

    name: str
    package: str
    oldest: tuple[int, ...] = ()
    router: "Tool | None" = None
    """A packer that shares this router's chip database is native only if the router is."""
    in_python: bool = False
    """Whether pip installs it under its own name, rather than as one of YoWASP's builds."""


class Part(ABC):
    """One FPGA, named as Amaranth's platforms name it: LFE5U-85F, BG381, 6 or iCE40UP5K, SG48."""

    router: ClassVar[Tool]
    packer: ClassVar[Tool]
    constraints: ClassVar[str]
    """The suffix of the file in which Amaranth's platform assigns the pins."""
    configuration: ClassVar[str | None]
    """The nextpnr option that writes what the packer reads, unless that is the routed netlist."""
    pad_attributes: ClassVar[tuple[tuple[str, str], ...]]
    """What Amaranth's platform calls a plain 3.3 V pin."""
    bitstream: ClassVar[str]
    counted_cells: ClassVar[tuple[str, str, str]]
    """What nextpnr's report calls a logic cell, a DSP block and a block RAM."""
    logic_cells: ClassVar[tuple[str, ...]]
    """How Yosys's names for LUTs, carries and flip-flops begin."""
    pll_cells: ClassVar[tuple[str, ...]]
    pll_limits: ClassVar[PllLimits]
    times_all_paths: ClassVar[bool] = True
    """Whether nextpnr times every path. If not, `safe_period` has an estimate for the others."""
    false_holds: ClassVar[str | None] = None
    """A pattern for the pins at which nextpnr reports hold violations that are none."""
    yosys_models: ClassVar[tuple[str, ...]]
    """Yosys's files of cell models. Ours are in a Verilog file beside the family's module."""

    def __init__(self, device: str, package: str, speed: str = "") -> None:
        self.device, self.package, self.speed = device, package, speed
        if not (options := self._device_options()):
            raise LoopwireError(f"{device!r} is no device of the board's family")
        self.device_options = options

    @classmethod
    def of(cls, platform: Any) -> "Part":
        """The FPGA of an Amaranth platform."""
        return cls(*(getattr(platform, name, "") for name in ("device", "package", "speed")))

    @staticmethod
    @abstractmethod
    def bare_platform(part: str) -> type:
        """An Amaranth platform with no pins, for a part number in capitals."""

    @property
    def stores(self) -> dict[str, int]:
        """The kinds of `WeightStore` that the shell can use on this part, and their most words."""
        return {"sdram": 2**24}

    @abstractmethod
    def _device_options(self) -> list[str] | None:
        """The nextpnr arguments that select this part, if it is of the family."""

    @abstractmethod
    def synthesis(self, top: str) -> list[str]:
        """The Yosys commands between reading the sources and writing the netlist."""

    @abstractmethod
    def router_options(self, netlist: bytes, constraints: str | None) -> list[str]: ...

    @abstractmethod
    def safe_period(self, routed_ns: float, netlist: bytes) -> float:
        """The shortest clock period that allows for the delays which nextpnr understates."""

    @abstractmethod
    def packer_options(self) -> list[str]: ...

    @abstractmethod
    def pll(self, m: Any, clock: Clock, port: Any, locked: Any, *, on_pad: bool) -> Any:
        """A PLL that drives the `sync` clock from `port`, which with `on_pad` is its own pin."""

    @abstractmethod
    def pll_parameters(self, clock: Clock) -> dict[str, Any]:
        """Those of the PLL's parameters that depend on the setting, as Amaranth constants."""

    @abstractmethod
    def constant_lut(self, level: int, output: Any, **attributes: int) -> Any:
        """A LUT4 that drives `output` with a constant level."""

    @abstractmethod
    def read_pll(self, div: dict[str, int], reference_hz: float) -> Clock:
        """The setting of one of `pll_cells` in a netlist, from its parameters named *DIV*."""

    @abstractmethod
    def clock_flash(self, m: Any, port: Any, level: Any) -> None:
        """Drive the clock pin of the configuration flash, whose other pins are `port`."""

    def better_placer(self, netlist: bytes) -> list[str]:
        """The nextpnr options for a placer to try first. If it never ends, the default is used."""
        return []

    def pipelined_synthesis(self, top: str) -> list[str]:
        """`synthesis` for a design with so little logic between registers that wires decide."""
        return self.synthesis(top)

    def finish_netlist(self, module: dict[str, Any]) -> None:
        """Do for the hard blocks of a synthesized module what Yosys and nextpnr would not."""
        return

    def take_dedicated_pads(self, cells: list[Cell]) -> dict[str, list[Bit]]:
        """Remove the cells that stand for a pin. Returns what drives each such pin."""
        return {}

    def release_nets(self, cells: list[Cell]) -> dict[Bit, Bit]:
        """For each two-way pad, the net that is high while the FPGA does not drive it."""
        return {}


def match_part(pattern: str, part: str, example: str) -> dict[str, str]:
    """The named groups of a part number."""
    if not (found := re.fullmatch(pattern, part, flags=re.ASCII)):
        raise LoopwireError(f"{part!r} is no part number of the board's family, as {example} is")
    return found.groupdict()


def has_open_tools(family: str) -> bool:
    return find_spec(f"{__name__}.{family}") is not None


def part_type(family: str) -> type[Part]:
    if not has_open_tools(family):
        raise LoopwireError(
            f"a board of the {family} family needs its vendor's tools, such as Vivado; "
            "`loopwire generate` writes the Verilog and the constraints for them"
        )
    kind: type[Part] = import_module(f"{__name__}.{family}").PART
    return kind


def part_types() -> list[type[Part]]:
    return [part_type(module.name) for module in iter_modules(__path__) if module.name[0] != "_"]
