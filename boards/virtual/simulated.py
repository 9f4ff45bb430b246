"""A shell among models of the chips around it, for a compiled simulator."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.boards.gateware.shell import LEDS, Shell
from loopwire.boards.virtual.flash_model import FlashModel
from loopwire.boards.virtual.sdram_model import CELLS_VERILOG, SdramModel, Violation
from loopwire.hdl.verilog import to_verilog

SIMULATED_BOARD = "loopwire_board"


class SimulatedBoard(wiring.Component):
    """Only the UART and the LEDs remain as pins. `violations` holds the SDRAM's `Violation`s.

    `flash` is what `flash_contents` gave, or nothing for a blank flash. To skip a long upload into
    SDRAM, offer the image's words in order on `preload_data` with `preload_valid`; one is taken on
    each clock with `preload_ready`, which waits for the end of the memory test and of any loading
    from flash. Then have the host call `verify_weights`.
    """

    def __init__(
        self, shell: Shell, *, flash: bytes = b"", sdram: SdramModel | None = None
    ) -> None:
        self.shell = shell
        self.flash = flash
        self.sdram = sdram
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "leds": Out(LEDS),
                "violations": Out(len(Violation)),
                "preload_data": In(16),
                "preload_valid": In(1),
                "preload_ready": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.shell = shell = self.shell
        clock_hz = shell.identity.clock_hz
        m.d.comb += [shell.rx.eq(self.rx), self.tx.eq(shell.tx), self.leds.eq(shell.leds)]
        if shell.flash_offset is not None:
            flash = FlashModel(self.flash, offset=shell.flash_offset, clock_hz=clock_hz)
            m.submodules.flash = flash
            wiring.connect(m, shell.flash, flash.pins)
        if shell.uses_sdram:
            m.submodules.sdram = sdram = self.sdram or SdramModel(clock_hz)
            wiring.connect(m, shell.sdram, sdram.pins)
            door = sdram.back_door
            address = Signal.like(door.address)
            m.d.sync += [self.preload_ready.eq(shell.settled), address.eq(address + door.write)]
            m.d.comb += [
                self.violations.eq(sdram.violations),
                sdram.warm.eq(self.preload_ready),  # The read window moves after the memory test.
                door.address.eq(address),
                door.data.eq(self.preload_data),
                door.write.eq(self.preload_valid & self.preload_ready),
            ]
        return m

    def to_verilog(self) -> str:
        """One self-contained text, whose top module also has `clk` and `rst`."""
        text = to_verilog(self, SIMULATED_BOARD)
        return text + CELLS_VERILOG if self.shell.uses_sdram else text
