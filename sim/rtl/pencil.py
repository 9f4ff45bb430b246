"""Drives a core with PENCIL, and notes each token that it appends before a reduction erases it."""

import numpy as np

from loopwire.hdl.loops.append.design import PencilDesign
from loopwire.machines.loop import Tokens
from loopwire.sim.backend import HardwareMismatch
from loopwire.sim.rtl.core import PATIENCE, SimulatedCore


class SimulatedPencilCore(SimulatedCore):
    more_outputs = ("appended", "last_appended")
    design: PencilDesign

    def _wait(self, max_passes: int) -> tuple[int, Tokens]:
        """Pauses at least once in every pass, so that no appended token is missed."""
        design, pins = self.design, self.pins
        within_a_pass = 1 + design.schedule.at(0).starts[-1]
        busy, emitted = 0, list[int]()
        passes = passed_at = 0
        while pins.get("busy"):
            if passes > max_passes or busy - passed_at > PATIENCE * design.slowest_pass:
                raise HardwareMismatch(f"the core is still busy after {busy:,} cycles")
            busy += pins.run(within_a_pass, until=("busy", 0))
            if pins.get("passes") != passes:
                passes, passed_at = passes + 1, busy
            if pins.get("appended") != len(emitted):
                emitted.append(pins.get("last_appended"))
        return busy, np.array(emitted, np.int64)
