"""What the lag loop needs of an engine, and both engines in that form."""

from typing import Any

from amaranth import Array, Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.ports import pass_weights, weight_port
from loopwire.hdl.units.memory import READ_LATENCY
from loopwire.hdl.units.pipeline import delay, register
from loopwire.hdl.unrolled.datapath import Datapath


class WindowEngine(wiring.Component):
    """An engine that takes a `window`, oldest token first, when `ask` is high. It raises `answered`
    once for each, in the same order."""

    overlaps = False
    """Whether it can take a window on every clock. If not, the window must not change until the
    answer."""

    def __init__(self, positions: int, token_bits: int, **members: wiring.Member) -> None:
        super().__init__(
            {
                "ask": In(1),
                "window": In(token_bits).array(positions),
                "answered": Out(1),
                "answer": Out(token_bits),
                **members,
            }
        )


class FoldedWindowEngine(WindowEngine):
    def __init__(self, folded: FoldedEngine) -> None:
        self._folded = folded
        work = folded.schedule.plan.work
        super().__init__(work.positions, work.token_bits, **weight_port(folded))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.folded = folded = self._folded
        pass_weights(m, self, folded)
        position = delay(m, folded.read_position, READ_LATENCY, "position")
        m.d.comb += [
            folded.start.eq(self.ask),
            folded.read_token.eq(register(m, Array(self.window)[position], "token")),
            self.answered.eq(folded.done),
            self.answer.eq(folded.write_token),
        ]
        return m


class UnrolledWindowEngine(WindowEngine):
    """Takes a window on every clock. Nothing in it ever waits, and only the valid flags reset."""

    overlaps = True

    def __init__(self, datapath: Datapath) -> None:
        self._datapath = datapath
        super().__init__(len(datapath.window), datapath.token_bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        path = self._datapath
        pipeline = path.build(m, platform, self.window)

        valid = Signal(path.latency)
        m.d.sync += valid.eq(Cat(self.ask, valid))
        m.d.comb += [
            self.answered.eq(valid[-1]),
            self.answer.eq(pipeline.at(path.answer, path.latency)),
        ]
        return m
