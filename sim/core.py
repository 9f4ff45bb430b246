"""Drives the generated core through its ports, in any simulator."""

import numpy as np

from loopwire.hdl.core import CORE, Core
from loopwire.hdl.lag.design import LagDesign
from loopwire.machines.machine import Tokens
from loopwire.sim.backend import Hardware, Outcome
from loopwire.sim.circuit import Circuit, FeedPorts, Pins
from loopwire.sim.driver import INPUTS, READ_CLOCKS, Driver
from loopwire.sim.lag_core import SimulatedLagCore


def core_circuit(design: Core) -> Circuit:
    weights = FeedPorts("weights__payload", "weights__valid", "weights__ready")
    of_queue = ("length", "full") if isinstance(design, LagDesign) else ()
    return Circuit(
        top=CORE,
        key=design.fingerprint,
        verilog=lambda: design.verilog,
        inputs=INPUTS,
        outputs=("token_out", "busy", "halted", "passes", *of_queue),
        feed=weights if design.streamed else None,
    )


class SimulatedCore(Driver, Hardware):
    """A core with the state loop."""

    def __init__(self, design: Core, pins: Pins) -> None:
        super().__init__(design, pins)
        self.design = design

    def read(self) -> Tokens:
        tokens = []
        for position in range(self.design.graph.positions):
            self.pins.set("token_addr", position)
            self.pins.run(READ_CLOCKS)
            tokens.append(self.pins.get("token_out"))
        return self.remember(np.array(tokens, np.int64))

    def advance(self, state: Tokens, max_passes: int) -> Outcome:
        busy = self.run(state, max_passes, self.design.cycles_per_pass)
        passes, halted = self.pins.get("passes"), bool(self.pins.get("halted"))
        return Outcome(self.read(), passes, halted, busy - self.design.start_cycles)


def drive_core(design: Core, pins: Pins) -> SimulatedCore | SimulatedLagCore:
    """The back end that suits the design's loop."""
    if isinstance(design, LagDesign):
        return SimulatedLagCore(design, pins)
    return SimulatedCore(design, pins)
