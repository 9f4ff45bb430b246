"""The wire from output to input: each pass's tokens are the next pass's."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring

from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.ports import loop_ports, pass_weights, weight_port
from loopwire.hdl.units.memory import READ_LATENCY, MemoryShape, Ram
from loopwire.hdl.units.pipeline import register
from loopwire.machines.machine import Guard
from loopwire.machines.state.loop import StateLoop

_GUARD_CLOCKS = 1 + READ_LATENCY + 1


class StateCircuit(wiring.Component):
    """Token storage, the stop test and the run's control, around an engine that does the rest."""

    def __init__(self, engine: FoldedEngine, guards: Sequence[Guard]) -> None:
        self._engine, self._guards = engine, guards
        work = engine.schedule.plan.work
        self.positions = work.positions
        ports = loop_ports(work.positions, work.token_bits, StateLoop.pass_bits)
        super().__init__(ports | weight_port(engine))

    @staticmethod
    def test_clocks(guards: Sequence[Guard]) -> int:
        """The clocks of the stop test, which runs before the first pass and after every pass."""
        return len(guards) * _GUARD_CLOCKS + 3

    @staticmethod
    def memory(plan: Plan) -> MemoryShape:
        return plan.ram(plan.work.positions, plan.work.token_bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.engine = engine = self._engine
        m.submodules.tokens = tokens = Ram(self.memory(engine.schedule.plan))
        (token,) = tokens.read_data
        pass_weights(m, self, engine)

        # One bit walks through `phase`, a clock for each step of the stop test.
        phase = Signal(self.test_clocks(self._guards) - 1)
        starting, running = self.start & ~self.busy, Signal()
        m.d.sync += phase.eq(Cat(starting | engine.done, phase))
        guarded, failed = self._stop_test(m, phase, token)

        limit = register(m, self.max_passes, "limit", enable=~self.busy)
        exhausted = register(m, self.passes == limit, "exhausted")
        stopping = Signal()
        proceed = ~(failed | exhausted | stopping)
        m.d.sync += [engine.start.eq(phase[-1] & proceed), stopping.eq(stopping | self.stop)]
        with m.If(starting):
            m.d.sync += [self.busy.eq(1), self.halted.eq(0), self.passes.eq(0), stopping.eq(0)]
        with m.If(phase[-1]):
            m.d.sync += [self.busy.eq(proceed), running.eq(proceed), self.halted.eq(failed)]
        with m.If(engine.done):
            m.d.sync += [running.eq(0), self.passes.eq(self.passes + 1)]

        # The cocotb bench watches these three by name.
        write_enable = Signal()
        write_address = Signal(len(self.token_addr))
        write_data = Signal(len(self.token_in))
        address = Mux(running, engine.read_position, Mux(self.busy, guarded, self.token_addr))
        m.d.comb += [
            tokens.read_address.eq(register(m, address, "read_position")),
            engine.read_token.eq(token),
            self.token_out.eq(token),
            write_enable.eq(engine.write | self.token_we & ~self.busy),
            write_address.eq(Mux(self.busy, engine.write_position, self.token_addr)),
            write_data.eq(Mux(self.busy, engine.write_token, self.token_in)),
            tokens.write_enable.eq(write_enable),
            tokens.write_address.eq(write_address),
            tokens.write_data[0].eq(write_data),
        ]
        return m

    def _stop_test(self, m: Module, phase: Value, token: Value) -> tuple[Value, Value]:
        """The position that the test reads, and whether a guard has failed."""
        position, pointer = Signal.like(self.token_addr), Signal.like(self.token_addr)
        failed = Signal()
        with m.If(phase[0]):
            m.d.sync += failed.eq(0)
        for index, guard in enumerate(self._guards):
            asks, answered = phase[index * _GUARD_CLOCKS], phase[(index + 1) * _GUARD_CLOCKS]
            # The guard before this one is answered on the clock on which this one asks.
            follows_direct = index > 0 and not self._guards[index - 1].indirect
            offset = (token if follows_direct else pointer) if guard.indirect else 0
            # Once a guard fails its pointer may be wild, so later answers do not count.
            with m.If(asks):
                m.d.sync += position.eq(guard.position + offset)
            with m.If(answered & ~failed):
                m.d.sync += failed.eq(token >= guard.limit)
                if not guard.indirect:
                    m.d.sync += pointer.eq(token)
        return position, failed
