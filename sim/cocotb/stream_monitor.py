"""Checks an encoder's core at its two streams, on every clock, from inside the simulator."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from loopwire.hdl.loops.stream.design import StreamDesign
from loopwire.machines.encoder.loop import WORD_BITS, Batch, StreamLoop
from loopwire.model.graph import Graph
from loopwire.sim.cocotb.monitor import Monitor, read


class StreamChecks(NamedTuple):
    graph: Graph
    loop: StreamLoop
    lanes: tuple[int, int]
    latency: int | None
    """None if streamed weights make it vary."""


class _Beat(NamedTuple):
    scores: list[int]
    first_column: int
    is_last: bool
    due: int | None


def _values(signal: Any) -> list[int]:
    data = read(signal).to_bytes(len(signal) // 8, "little")
    return list(np.frombuffer(data, f"<i{WORD_BITS // 8}").tolist())


class StreamMonitor(Monitor):
    """A *beat* is one transfer on a stream. Each beat that leaves must hold the integer model's
    next scores for the inputs that entered.

    An input that finds the core empty and arrives without a pause must also leave on time.
    """

    watched = ("s_axis_*", "m_axis_*")

    @staticmethod
    def checks(design: StreamDesign) -> StreamChecks:
        return StreamChecks(
            design.graph, design.loop, design.lanes, None if design.streamed else design.latency
        )

    def __init__(self, dut: Any, checks: StreamChecks) -> None:
        self._core, self._checks = dut.core, checks
        self.reset()

    def reset(self) -> None:
        self._cycle, self._began = 0, 0
        self._was_empty = True
        self._arrived: list[int] = []
        self._expected: deque[_Beat] = deque()

    def sample(self) -> None:
        core, self._cycle = self._core, self._cycle + 1
        if read(core.m_axis_tvalid) and read(core.m_axis_tready):
            self._compare(_values(core.m_axis_tdata), bool(read(core.m_axis_tlast)))
        if read(core.s_axis_tvalid) and read(core.s_axis_tready):
            if not self._arrived:
                self._began, self._was_empty = self._cycle, not self._expected
            self._arrived += _values(core.s_axis_tdata)
            loop = self._checks.loop
            is_full = len(self._arrived) == loop.rows * loop.features
            if is_full or (loop.padded and read(core.s_axis_tlast)):
                self._expect()

    def _expect(self) -> None:
        graph, loop, lanes, latency = self._checks
        rows = np.zeros((1, loop.rows, loop.features), np.int64)
        rows.flat[: len(self._arrived)] = self._arrived
        if loop.takes_ids:
            rows %= 1 << graph.token_bits
        length, self._arrived = len(self._arrived) // loop.features, []
        beats = graph.scores(loop, Batch(rows, np.array([length]))).reshape(-1, lanes[1]).tolist()
        unbroken = self._cycle - self._began + 1 == rows.size // lanes[0] and length == loop.rows
        due = self._began + latency if latency and unbroken and self._was_empty else None
        for index, scores in enumerate(beats, 1):
            is_last = index == len(beats)
            self._expected.append(
                _Beat(scores, (index - 1) * lanes[1], is_last, due if is_last else None)
            )

    def _compare(self, scores: list[int], is_last: bool) -> None:
        if not self._expected:
            raise self._mismatch("an output for which there was no input")
        beat = self._expected.popleft()
        for column, (found, right) in enumerate(
            zip(scores, beat.scores, strict=True), beat.first_column
        ):
            if found != right:
                raise self._mismatch(f"score {column} is {found}; the integer model has {right}")
        if is_last != beat.is_last:
            raise self._mismatch("m_axis_tlast marks the wrong beat")
        if beat.due not in (None, self._cycle):
            raise self._mismatch(f"the last score was due on cycle {beat.due}")
        self.checked += len(scores)
