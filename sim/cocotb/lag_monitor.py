"""Checks a core with the lag loop on every clock: its windows, its ops and its queue."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from loopwire.hdl.loops.folded import FoldedDesign
from loopwire.hdl.loops.lag.design import LagDesign
from loopwire.hdl.unrolled.datapath import Probe
from loopwire.machines.lag.loop import Emission, spell
from loopwire.model.graph import Graph
from loopwire.model.op import Array
from loopwire.sim.cocotb.folded_monitor import WriteMonitor
from loopwire.sim.cocotb.monitor import Monitor, read
from loopwire.sim.cocotb.stage_probes import StageProbe, stage_probes

_KEPT_WINDOWS = 4096
"""A run meets the same windows again and again."""


@dataclass(frozen=True, kw_only=True)
class LagChecks:
    """As much of a design as the monitor needs, in a form that can be sent to the simulator."""

    graph: Graph
    emissions: tuple[Emission, ...]
    capacity: int
    burst: int
    folded: FoldedDesign | None
    probes: tuple[Probe, ...]


_Due = tuple[StageProbe, list[str], list[int], int]
"""A stage, its bits, and the window and the number of their pass."""


class LagMonitor(Monitor):
    """Keeps a queue of its own, and advances it by the integer model whenever the engine is given a
    window.

    The monitor thus runs ahead of the core, whose values and writes must follow in the same order.
    """

    watched = (*WriteMonitor.watched, "ask", "answered", "answer", "window*", "write*", "op*_r*_c*")

    @staticmethod
    def checks(design: LagDesign) -> LagChecks:
        return LagChecks(
            graph=design.graph,
            emissions=tuple(design.speller.emissions),
            capacity=design.capacity,
            burst=design.speller.most_tokens,
            folded=design.folded,
            probes=design.probes,
        )

    def __init__(self, dut: Any, checks: LagChecks) -> None:
        self._dut, self._checks = dut, checks
        engine = dut.engine
        self._window = [getattr(dut, f"window__{i}") for i in range(checks.graph.positions)]
        self._written = [getattr(dut.queue, f"write_tokens__{i}") for i in range(checks.burst)]
        self._stages = stage_probes(engine, checks.probes, checks.graph)
        self._expected = lru_cache(_KEPT_WINDOWS)(self._evaluate)
        self._folded = None
        if checks.folded:
            token_port = engine.folded.write, engine.folded.write_position, engine.answer
            self._folded = WriteMonitor(engine.folded, checks.folded, token_port)
        self.reset()

    def reset(self) -> None:
        if self._folded:
            self._folded.reset()
        self._queue: deque[int] = deque()
        self._head = self._cycle = self._asked = self._discarded = 0
        self._ended = False
        self._values: dict[int, list[_Due]] = defaultdict(list)
        self._answers: deque[tuple[int, int]] = deque()
        self._writes: deque[tuple[int, list[int]]] = deque()

    def sample(self) -> None:
        dut = self._dut
        self._cycle += 1
        if read(dut.engine.ask):
            self._on_ask()
        if self._folded:
            self._folded.sample()
            self.checked, self._folded.checked = self.checked + self._folded.checked, 0
        for stage, bits, window, number in self._values.pop(self._cycle, ()):
            if stage.seen() != bits:
                difference = next(stage.differences(self._trace(window)))
                raise self._mismatch(f"pass {number}, {difference}")
            self.checked += len(bits)
        if read(dut.engine.answered):
            self._on_answer()
        if count := read(dut.queue.write_count):
            self._on_write(read(dut.queue.write_address), [*map(read, self._written[:count])])
        if not read(dut.busy):
            self._while_idle()

    def _while_idle(self) -> None:
        dut = self._dut
        if self._answers or self._writes:
            raise self._mismatch("the run ended with a pass or a write still to come")
        if read(dut.token_we):
            address, token = read(dut.token_addr), read(dut.token_in)
            self._queue = deque([*islice(self._queue, address), token])
            self._writes.append(((self._head + address) % self._checks.capacity, [token]))
        if read(dut.start):
            self._cycle = self._asked = self._discarded = 0
            self._ended = False

    def _on_ask(self) -> None:
        graph, first = self._checks.graph, self._discarded
        self._asked += 1
        places = range(first, min(first + graph.positions, len(self._queue)))
        window, seen = [self._queue[place] for place in places], [*map(read, self._window)]
        if seen != window:
            raise self._mismatch(f"pass {self._asked} got the window {seen}, not {window}")
        answer, stage_bits = self._expected(tuple(window))
        for stage, bits in zip(self._stages, stage_bits, strict=True):
            self._values[self._cycle + stage.clock].append((stage, bits, window, self._asked))
        if self._folded:
            self._folded.tokens[:] = window
        self._answers.append((self._asked, answer))
        self._advance(list(spell(self._checks.emissions, answer)))

    def _advance(self, tokens: list[int]) -> None:
        queue, capacity = self._queue, self._checks.capacity
        self._ended |= not tokens or len(queue) - 1 + len(tokens) > capacity
        if self._ended:
            self._discarded += 1
            return
        self._writes.append(((self._head + len(queue)) % capacity, tokens))
        self._head += 1
        queue.popleft()
        queue.extend(tokens)

    def _trace(self, window: Sequence[int]) -> dict[str, Array]:
        return self._checks.graph.trace(np.array([window]))

    def _evaluate(self, window: tuple[int, ...]) -> tuple[int, list[list[str]]]:
        """The answer, and the bits of each stage."""
        values = self._trace(window)
        answer = values[self._checks.graph.head.name].item(-1)
        return answer, [stage.bits(values) for stage in self._stages]

    def _on_answer(self) -> None:
        if not self._answers:
            raise self._mismatch("an answer, where none is due")
        (number, expected), answer = self._answers.popleft(), read(self._dut.engine.answer)
        if answer != expected:
            raise self._mismatch(f"pass {number} answered {answer}, the integer model {expected}")

    def _on_write(self, address: int, tokens: list[int]) -> None:
        if not self._writes:
            raise self._mismatch(f"the queue got {tokens}, where nothing is due")
        due_address, due = self._writes.popleft()
        if (address, tokens) != (due_address, due):
            raise self._mismatch(f"the queue got {tokens} at {address}, not {due} at {due_address}")
        self.checked += len(tokens)
