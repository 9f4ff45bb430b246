"""Checks a core with the append loop on every clock: its ops, its cache and its context."""

from typing import Any, ClassVar

import numpy as np

from loopwire.hdl.loops.append.design import ContextDesign
from loopwire.machines.text.referee import padded
from loopwire.model.op import Array
from loopwire.model.sampling import GREEDY, Sampling
from loopwire.sim.cocotb.folded_monitor import WriteMonitor, write_port
from loopwire.sim.cocotb.monitor import read
from loopwire.sim.cocotb.writes import traced


class AppendMonitor(WriteMonitor):
    """Tracks the context and the position itself. It has no KV cache: each pass is compared with
    one row of the integer graph, computed on the whole context."""

    watched: ClassVar[tuple[str, ...]] = (
        *WriteMonitor.watched,
        *("write", "write_position", "write_token"),
    )

    def __init__(self, dut: Any, design: ContextDesign) -> None:
        self._dut, engine = dut, dut.engine
        super().__init__(engine, design, (engine.write, engine.write_position, engine.write_token))

    def reset(self) -> None:
        super().reset()
        self._context: list[int] = []
        self._traced_context: list[int] = []
        self._position = self._answer = 0
        self._sampling = GREEDY

    def _values(self) -> dict[str, Array]:
        graph, position = self.design.graph, self._position
        if not position < len(self._context) < graph.positions:
            raise self._mismatch("a pass began with no token to read, or no room for its answer")
        # One trace serves all passes of a prompt.
        if self._context != self._traced_context:
            self._trace = traced(self.design, padded(np.array(self._context), graph.positions))
            self._traced_context = self._context.copy()
        values = {name: value[: position + 1] for name, value in self._trace.items()}
        logits = values[graph.head.inputs[0]][position]
        self._answer = int(self._sampling.choose(graph.head, logits, position))
        return values | {graph.head.name: np.array([self._answer])}

    def sample(self) -> None:
        super().sample()
        due, (enable, *place_and_token) = self._due_write(), write_port(self._dut)
        seen = tuple(map(read, place_and_token)) if read(enable) else None
        if seen != due:
            raise self._mismatch(f"the context got the place and token {seen}, not {due}")
        if due:
            place, token = due
            self._context[place:] = [token]
            self._position = min(self._position, place)

    def _due_write(self) -> tuple[int, int] | None:
        dut = self._dut
        if read(self._done):
            self._position += 1
            is_newest = self._position == len(self._context)
            return (self._position, self._answer) if is_newest else None
        if read(dut.busy):
            return None
        if read(dut.start):
            self._take_settings()
        if read(dut.token_we) and read(dut.token_addr) < self.design.graph.positions:
            return read(dut.token_addr), read(dut.token_in)
        return None

    def _take_settings(self) -> None:
        self._sampling = Sampling(
            temperature=read(self._dut.temperature), seed=read(self._dut.seed)
        )
