# amaranth: UnusedElaboratable=no
"""What a vendor's tools need besides the core, for a board that has no open ones.

The constraints are in Vivado's XDC. A clock constraint is also plain SDC, which the others read.
"""

from typing import Any

from amaranth import ClockDomain, ClockSignal, Const, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.boards.board import Board
from loopwire.boards.board.pinout import Pinout, PinTable
from loopwire.boards.families import has_open_tools
from loopwire.boards.gateware.computer import Computer
from loopwire.boards.gateware.pll import reset_until
from loopwire.boards.gateware.shell import LEDS, Shell
from loopwire.hdl.core import Core
from loopwire.hdl.export.names import Names
from loopwire.hdl.verilog import to_verilog
from loopwire.model.model import Model


class PlainTop(wiring.Component):
    """The shell with no primitive around it: it runs straight from the oscillator."""

    def __init__(self, shell: Shell, pins: PinTable) -> None:
        self.shell, self.pins = shell, pins
        self.places = {"clk": pins.oscillator, "uart_rx": pins.uart_rx, "uart_tx": pins.uart_tx}
        self.places |= {f"led{number}": pin for number, pin in enumerate(pins.leds[:LEDS])}
        self.places |= {f"high{number}": pin for number, pin in enumerate(pins.high)}
        inputs = {"clk": In(1), "uart_rx": In(1, init=1)}
        super().__init__({name: inputs.get(name, Out(1, init=1)) for name in self.places})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.submodules.shell = shell = self.shell
        reset_until(m, Const(1))
        m.d.comb += [ClockSignal().eq(self.clk), shell.rx.eq(self.uart_rx)]
        m.d.comb += self.uart_tx.eq(shell.tx)
        for number, lit in enumerate(shell.leds[: len(self.pins.leds)]):
            m.d.comb += getattr(self, f"led{number}").eq(lit ^ self.pins.leds_active_low)
        return m


def _clock(mhz: float) -> str:
    return f"create_clock -name clk -period {1000 / mhz:.3f} [get_ports clk]\n"


def _placed(top: PlainTop) -> str:
    return _clock(top.pins.oscillator_mhz) + "".join(
        f"set_property -dict {{PACKAGE_PIN {pin} IOSTANDARD LVCMOS33}} [get_ports {port}]\n"
        for port, pin in top.places.items()
    )


def vendor_files(
    model: Model, design: Core, board: Board, name: str | None = None
) -> dict[str, str]:
    """By its name, the core's clock constraint; and, if the board's clock and UART pins are known,
    the whole computer with its own constraints. A board with open tools needs none."""
    if has_open_tools(board.family):
        return {}
    names = Names(name)
    files = {f"{names.core}.xdc": _clock(board.clock_mhz)}
    pins = board.platform.pins if isinstance(board.platform, Pinout) else PinTable()
    if pins.oscillator and pins.uart_rx:
        computer = Computer(model=model, design=design, board=board)
        top = PlainTop(computer.shell(round(pins.oscillator_mhz * 1e6)), pins)
        module = names.of("top")
        files |= {f"{module}.v": to_verilog(top, module), f"{module}.xdc": _placed(top)}
    return files
