"""Checks a core with PENCIL on every clock: as any decoder, and its reductions too."""

from typing import Any

from loopwire.hdl.loops.append.design import PencilDesign
from loopwire.hdl.loops.append.pencil_loop import PencilCircuit
from loopwire.hdl.loops.append.reducer import Reducer
from loopwire.sim.cocotb.append_monitor import AppendMonitor
from loopwire.sim.cocotb.monitor import read


class PencilMonitor(AppendMonitor):
    """`Pencil.reduce` says what a reduction writes, and where it leaves length and position."""

    watched = (*AppendMonitor.watched, "position")

    def __init__(self, dut: Any, design: PencilDesign) -> None:
        self._pencil = design.pencil
        super().__init__(dut, design)

    def reset(self) -> None:
        super().reset()
        self._reduction: list[tuple[int, int] | None] = []
        """The write, if any, on each remaining clock of a reduction, with the last first."""
        self._reduced: tuple[list[int], int] = [], 0
        self._malformed = False

    def sample(self) -> None:
        if reducing := bool(self._reduction):
            if read(self._start):
                raise self._mismatch("a pass began during a reduction")
        else:
            self._check_registers()
        appends = read(self._done) and self._position + 1 == len(self._context)
        super().sample()
        if reducing and not self._reduction:
            self._context, self._position = self._reduced
        if appends and self._answer == self._pencil.ret:
            self._expect_reduction()

    def _check_registers(self) -> None:
        due = {
            "position": self._position,
            "length": len(self._context),
            "malformed": int(self._malformed),
        }
        for name, value in due.items():
            if (seen := read(getattr(self._dut, name))) != value:
                raise self._mismatch(f"`{name}` is {seen}, not {value}")

    def _expect_reduction(self) -> None:
        context, end = self._context.copy(), len(self._context) - 1
        try:
            cached = self._pencil.reduce(context)
            start = len(context) - self._context[::-1].index(self._pencil.arrow) + 1
        except ValueError:
            self._malformed, cached, start = True, self._position, 0
        writes = [] if self._malformed else list(enumerate(context))[start:]
        self._reduced = context, cached
        self._reduction = [None] * PencilCircuit.reduction_clocks(end - start, len(writes))
        for count, write in enumerate(writes, 1):
            clock = PencilCircuit.reduction_clocks(end - start, count) - Reducer.ENDING
            self._reduction[-clock] = write

    def _due_write(self) -> tuple[int, int] | None:
        return self._reduction.pop() if self._reduction else super()._due_write()

    def _take_settings(self) -> None:
        self._malformed = False
