"""The context and the run's control, around an engine that does the rest."""

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.loops.state.loop import StateCircuit
from loopwire.hdl.ports import loop_ports, pass_weights, weight_port
from loopwire.hdl.units.memory import Ram
from loopwire.hdl.units.pipeline import register
from loopwire.machines.text.loop import SEED_BITS, TEMPERATURE_BITS, AppendLoop


class ContextStore(NamedTuple):
    """The context's position and its memory's ports. `appends` is high as a token is appended."""

    appends: Value
    position: Signal
    read_address: Value
    write_enable: Signal
    write_address: Signal
    write_data: Signal


class ContextCircuit(wiring.Component):
    """Each pass reads the token at `position`. The pass of the newest token appends its answer.

    The engine's cache holds the tokens before `position`, and nothing reads what lies past it.
    So lowering that register is all it takes to go back to a prefix.
    """

    TURNAROUND = 3
    """From the engine's `done` to its next `start`."""

    def __init__(self, engine: FoldedEngine, **ports: wiring.Member) -> None:
        self._engine = engine
        work = engine.schedule.plan.work
        self.positions = work.positions
        super().__init__(
            loop_ports(work.positions, work.token_bits, AppendLoop.pass_bits)
            | weight_port(engine)
            | ports
            | {"length": Out(range(work.positions + 1)), "full": Out(1)}
        )

    def _attach_engine(self, m: Module) -> None:
        m.submodules.engine = self._engine
        pass_weights(m, self, self._engine)

    def _setting(self, m: Module, port: Value, name: str) -> Value:
        return register(m, port, f"run_{name}", enable=~self.busy)

    def _control(self, m: Module, *, halts: Value, finishes: Value, ended: Value) -> None:
        """Start a pass when the one before `finishes`, unless the run has `ended`."""
        engine, limit = self._engine, self._setting(m, self.max_passes, "limit")
        exhausted = register(m, self.passes == limit, "exhausted")
        empty = register(m, self.length == 0, "empty")

        starting, stopping, phase = self.start & ~self.busy, Signal(), Signal(self.TURNAROUND - 1)
        proceed = ~(ended | self.full | empty | exhausted | stopping)
        m.d.sync += [
            phase.eq(Cat(starting | finishes, phase)),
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

    def _keep_context(self, m: Module) -> ContextStore:
        """The tokens, their length and the position."""
        engine, position = self._engine, Signal.like(self._engine.position, name="position")
        m.submodules.tokens = tokens = Ram(StateCircuit.memory(engine.schedule.plan))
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
        return ContextStore(
            appends, position, read_address, write_enable, write_address, write_data
        )


class AppendCircuit(ContextCircuit):
    """For text: the context only grows, and the host sets the sampling and the stop token."""

    def __init__(self, engine: FoldedEngine) -> None:
        super().__init__(
            engine,
            stop_token=In(engine.schedule.plan.work.token_bits),
            stop_token_en=In(1),
            temperature=In(TEMPERATURE_BITS),
            seed=In(SEED_BITS),
        )

    def elaborate(self, platform: Any) -> Module:
        m, engine = Module(), self._engine
        self._attach_engine(m)
        m.d.comb += [
            engine.temperature.eq(self._setting(m, self.temperature, "temperature")),
            engine.seed.eq(self._setting(m, self.seed, "seed")),
        ]
        appends = self._keep_context(m).appends
        is_stop = engine.write_token == self._setting(m, self.stop_token, "stop_token")
        halts = appends & is_stop & self._setting(m, self.stop_token_en, "has_stop_token")
        self._control(m, halts=halts, finishes=engine.done, ended=self.halted)
        return m
