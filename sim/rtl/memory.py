"""Drives a core with the memory loop, and serves its byte port."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from loopwire.hdl.core import Core
from loopwire.hdl.loops.memory.design import MemoryDesign
from loopwire.machines.loop import Outcome, Tokens, flagged
from loopwire.machines.memory import MemoryLoop
from loopwire.machines.referee import Expected
from loopwire.sim.backend import HardwareMismatch
from loopwire.sim.rtl.circuit import Circuit, Pins
from loopwire.sim.rtl.core import PATIENCE, SimulatedCore

_PORT_INPUTS = ("input__payload", "input__valid", "input_ended", "output__ready")
_PORT_EVENTS = ("input__ready", "output__valid", "waiting")

_WATCHED_STRETCH = 256


class SimulatedMemoryCore(SimulatedCore):
    """Keeps a copy of the core's memory, and loads only the cells that differ from it. The copy
    starts as the memory does, so the simulation must have just been powered up."""

    more_inputs = ("registers_in",)
    more_outputs = ("registers",)
    loop: MemoryLoop

    def __init__(self, design: MemoryDesign, pins: Pins) -> None:
        super().__init__(design, pins)
        self._cells = np.zeros(self.loop.cells, np.int64)
        self._cells[: len(design.contents)] = design.contents
        self._to_read: Tokens | None = None
        # A monitor sees every store, and makes reading all cells back slow.
        self.reads_all_cells = not pins.is_watched
        if pins.is_watched:
            self.longest_stretch = _WATCHED_STRETCH

    @classmethod
    def circuit(cls, design: Core) -> Circuit:
        circuit = super().circuit(design)
        if not cast(MemoryLoop, design.loop).port:
            return circuit
        outputs = (*circuit.outputs, *_PORT_EVENTS, "output__payload")
        return replace(circuit, inputs=circuit.inputs + _PORT_INPUTS, outputs=outputs)

    def follow(self, expected: Expected, max_passes: int) -> Outcome:
        if not self.reads_all_cells and expected.outcome.trail is not None:
            self._to_read = self.loop.written(expected.outcome.trail)
        try:
            return super().follow(expected, max_passes)
        finally:
            self._to_read = None

    def _advance(self, tokens: Tokens, max_passes: int, /, **settings: Any) -> Outcome:
        pins, cells = self.pins, tokens[:-1].copy()
        differing = np.flatnonzero(cells != self._cells)
        # If this run is cut short, no cell is known, and the next run loads them all.
        self._cells = np.full_like(cells, -1)
        self.write(differing, cells[differing])

        self.start(max_passes, registers_in=tokens.item(-1))
        if self.loop.port:
            busy, output, taken = self._serve(max_passes, **settings)
        else:
            busy, output, taken = self._wait(max_passes)[0], b"", 0

        places = np.arange(len(cells)) if self._to_read is None else self._to_read
        cells[places] = self.read_at(places)
        self._cells = cells
        waiting = self.loop.port and pins.get("waiting")
        return Outcome(
            np.append(cells, pins.get("registers")),
            pins.get("passes"),
            halted=bool(pins.get("halted")),
            cycles=self.design.pass_cycles(busy),
            flags=flagged(blurred=pins.get("blurred"), waiting=waiting),
            output=output,
            taken=taken,
        )

    def _serve(self, max_passes: int, *, input: bytes, input_ended: bool) -> tuple[int, bytes, int]:
        """Wait for the run to end, and stop it if it needs more input than this.

        Returns the clocks for which it was busy, its output, and how many bytes it took.
        """
        pins, output, taken, busy = self.pins, bytearray(), 0, 0
        patience = PATIENCE * (max_passes + 1) * self.design.slowest_pass
        pins.set("output__ready", 1)
        while pins.get("busy"):
            if busy >= patience:
                raise HardwareMismatch(f"the core is still busy after {busy:,} cycles")
            has_byte = taken < len(input)
            pins.set("input__valid", has_byte)
            pins.set("input__payload", input[taken] if has_byte else 0)
            pins.set("input_ended", input_ended and not has_byte)
            busy += pins.run(patience - busy, until=("busy", 0), or_any=_PORT_EVENTS)
            if pins.get("busy"):
                if pins.get("output__valid"):
                    output.append(pins.get("output__payload"))
                taken += pins.get("input__ready")
                pins.set("stop", pins.get("waiting"))
                busy += pins.run(1)
        pins.set("stop", 0)
        return busy, bytes(output), taken
