"""The context and the run's control, around an engine that does the rest."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.ports import loop_ports
from loopwire.hdl.state_loop import PASS_COUNT_BITS, StateLoop
from loopwire.hdl.units.memory import Ram
from loopwire.hdl.units.pipeline import register
from loopwire.model.sampling import SEED_BITS, TEMPERATURE_BITS


class AppendLoop(wiring.Component):
    """Each pass reads the token at `position`. The pass of the newest token appends its answer.

    The engine's cache holds the tokens before `position`, and nothing reads what lies past it.
    So lowering that register is all it takes to go back to a prefix.
    """

    TURNAROUND = 3
    """From the engine's `done` to its next `start`."""

    def __init__(self, engine: FoldedEngine) -> None:
        self._engine = engine
        work = engine.schedule.plan.work
        self.positions = work.positions
        super().__init__(
            loop_ports(engine, work.positions, work.token_bits, PASS_COUNT_BITS)
            | {
                "stop_token": In(work.token_bits),
                "stop_token_en": In(1),
                "temperature": In(TEMPERATURE_BITS),
                "seed": In(SEED_BITS),
                "length": Out(range(work.positions + 1)),
                "full": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.engine = engine = self._engine
        if "weights" in self.signature.members:
            wiring.connect(m, wiring.flipped(self.weights), engine.weights)

        def setting(port: Value, name: str) -> Value:
            return register(m, port, f"run_{name}", enable=~self.busy)

        m.d.comb += [
            engine.temperature.eq(setting(self.temperature, "temperature")),
            engine.seed.eq(setting(self.seed, "seed")),
        ]
        appends = self._keep_context(m)
        is_stop = engine.write_token == setting(self.stop_token, "stop_token")
        halts = appends & is_stop & setting(self.stop_token_en, "has_stop_token")
        exhausted = register(m, self.passes == setting(self.max_passes, "limit"), "exhausted")
        empty = register(m, self.length == 0, "empty")

        starting, stopping, phase = self.start & ~self.busy, Signal(), Signal(self.TURNAROUND - 1)
        proceed = ~(self.halted | self.full | empty | exhausted | stopping)
        m.d.sync += [
            phase.eq(Cat(starting | engine.done, phase)),
            engine.start.eq(phase[-1] & proceed),
            stopping.eq(self.busy & (stopping | self.stop)),
            self.full.eq(self.length == self.positions),
        ]
        with m.If(starting):
            m.d.sync += [self.busy.eq(1), self.halted.eq(0), self.passes.eq(0)]
        with m.If(engine.done):
            m.d.sync += [self.halted.eq(halts), self.passes.eq(self.passes + 1)]
        with m.If(phase[-1]):
            m.d.sync += self.busy.eq(proceed)
        return m

    def _keep_context(self, m: Module) -> Value:
        """The tokens, their length and the position. Returns whether the engine appends now."""
        engine, position = self._engine, Signal.like(self._engine.position, name="position")
        m.submodules.tokens = tokens = Ram(StateLoop.memory(engine.schedule.plan))
        appends = engine.done & register(m, position + 1 == self.length, "at_newest")
        loads = self.token_we & ~self.busy & (self.token_addr < self.positions)

        # The cocotb bench watches these three by name.
        write_enable = Signal()
        write_address, write_data = Signal(len(self.token_addr)), Signal(len(self.token_in))
        read_address = register(m, Mux(self.busy, position, self.token_addr), "read_address")
        m.d.comb += [
            write_enable.eq(appends | loads),
            write_address.eq(Mux(self.busy, self.length, self.token_addr)),
            write_data.eq(Mux(self.busy, engine.write_token, self.token_in)),
            tokens.write_enable.eq(write_enable),
            tokens.write_address.eq(write_address),
            tokens.write_data[0].eq(write_data),
            tokens.read_address.eq(read_address),
            engine.position.eq(position),
            engine.read_token.eq(tokens.read_data[0]),
            self.token_out.eq(tokens.read_data[0]),
        ]
        with m.If(write_enable):
            m.d.sync += self.length.eq(write_address + 1)
        with m.If(engine.done):
            m.d.sync += position.eq(position + 1)
        with m.If(loads & (self.token_addr < position)):
            m.d.sync += position.eq(self.token_addr)
        return appends
