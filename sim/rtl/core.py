"""Drives the generated core through its ports, in any simulator."""

from typing import Any

import numpy as np

from loopwire.hdl.core import CORE, Core
from loopwire.machines.loop import Outcome, Tokens, flagged
from loopwire.sim.backend import Backend, HardwareMismatch
from loopwire.sim.rtl.circuit import Circuit, FeedPorts, Pins, reset

INPUTS = ("token_addr", "token_in", "token_we", "start", "max_passes", "stop")

PATIENCE = 2
"""How many times its predicted cycles a core may take before it counts as stuck."""


class SimulatedCore(Backend):
    """A simulated core as a back end. Its ports follow from its loop, and a subclass may add to
    them."""

    kind = "simulator"
    more_inputs: tuple[str, ...] = ()
    more_outputs: tuple[str, ...] = ()

    def __init__(self, design: Core, pins: Pins) -> None:
        super().__init__("the simulated Verilog", design.loop, design.graph, design.capacity)
        self.design, self.pins, self.longest_stretch = design, pins, design.longest_stretch
        self.forget()
        for port in self.circuit(design).inputs:
            pins.set(port, 0)
        reset(pins)
        if design.streamed:
            pins.feed(design.weight_stream, repeat=True)

    @classmethod
    def circuit(cls, design: Core) -> Circuit:
        loop = design.loop
        status = ("busy", "halted", "passes", *["length"] * loop.has_length, *loop.flags)
        weights = FeedPorts("weights__payload", "weights__valid", "weights__ready")
        return Circuit(
            top=CORE,
            key=design.fingerprint,
            verilog=lambda: design.verilog,
            inputs=(*INPUTS, *loop.settings, *cls.more_inputs),
            outputs=("token_out", *status, *cls.more_outputs),
            feed=weights if design.streamed else None,
        )

    def forget(self) -> None:
        self._held: Tokens | None = None

    def load(self, tokens: Tokens) -> None:
        self.write(np.arange(len(tokens)), tokens)

    def write(self, places: Tokens, tokens: Tokens) -> None:
        self.forget()
        self.pins.set("token_we", 1)
        for place, token in zip(places.tolist(), tokens.tolist(), strict=True):
            self.pins.set("token_addr", place)
            self.pins.set("token_in", token)
            self.pins.run(1)
        self.pins.set("token_we", 0)

    def read(self) -> Tokens:
        length = self.pins.get("length") if self.loop.has_length else self.design.capacity
        tokens = self.read_at(np.arange(length))
        self._held = tokens.copy() if self.loop.feeds_back else None
        return tokens

    def read_at(self, places: Tokens) -> Tokens:
        """The tokens at these addresses. Reads are pipelined, so one starts on every clock."""
        late = self.design.read_clocks - 1
        return self.pins.scan("token_addr", np.pad(places, (0, late)), "token_out")[late:]

    def start(self, max_passes: int, **settings: int) -> None:
        self.forget()
        # A limit beyond what the core can count is as good as none.
        max_passes = min(max_passes, (1 << self.loop.pass_bits) - 1)
        for port, value in {**settings, "max_passes": max_passes, "start": 1}.items():
            self.pins.set(port, value)
        self.pins.run(1)
        self.pins.set("start", 0)

    def _wait(self, max_passes: int) -> tuple[int, Tokens | None]:
        """Wait for the run to end. Returns the clocks that it took, and any `Outcome.trail`."""
        patience = PATIENCE * (max_passes + 1) * self.design.slowest_pass
        busy = self.pins.run(patience, until=("busy", 0))
        if self.pins.get("busy"):
            raise HardwareMismatch(f"the core is still busy after {busy:,} cycles")
        return busy, None

    def _advance(self, tokens: Tokens, max_passes: int, /, **settings: Any) -> Outcome:
        # Tokens that the core made itself stay where they are, as they would with no host.
        if self._held is None or not np.array_equal(tokens, self._held):
            self.load(tokens)
        self.start(max_passes, **settings)
        busy, trail = self._wait(max_passes)
        get = self.pins.get
        flags = flagged(**{flag: get(flag) for flag in self.loop.flags})
        cycles = self.design.pass_cycles(busy)
        return Outcome(self.read(), get("passes"), bool(get("halted")), cycles, flags, trail)
