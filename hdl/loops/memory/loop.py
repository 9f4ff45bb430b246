"""The registers, the byte port and the run's control, around an engine that does the rest."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.loops.memory.cells import Cells
from loopwire.hdl.ports import loop_ports
from loopwire.hdl.units.pipeline import delay, register
from loopwire.hdl.unrolled.reading import MEMORY_CLOCKS, ReadingEngine
from loopwire.machines.memory import MemoryLoop

COMMIT_CLOCKS = 2
"""After the engine's latency, one clock decides whether the pass counts, and one commits it."""

TEST_CLOCKS = 2
"""The stop test runs during the first clocks of a pass, and abandons the pass if it fails."""

HOST_READ_CLOCKS = MEMORY_CLOCKS + 1


def pass_clocks(latency: int) -> int:
    return max(latency, TEST_CLOCKS) + COMMIT_CLOCKS


class MemoryCircuit(wiring.Component):
    """A pass changes nothing until its last clock, so one that cannot count just runs again."""

    def __init__(self, engine: ReadingEngine, cells: Cells, loop: MemoryLoop) -> None:
        self._engine, self._cells, self._loop = engine, cells, loop
        self.positions = loop.cells
        ports = loop_ports(loop.cells, loop.word_bits, loop.pass_bits) | {
            "registers_in": In(loop.register_bits),
            "registers": Out(loop.register_bits),
            "blurred": Out(1),
        }
        if loop.port:
            ports |= {
                "input": In(stream.Signature(8)),
                "input_ended": In(1),
                "output": Out(stream.Signature(8)),
                "waiting": Out(1),
            }
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.engine = engine = self._engine
        m.submodules.cells = cells = self._cells
        loop = self._loop
        registers, rest = engine.answer[: loop.register_bits], engine.answer[loop.register_bits :]
        address, word = rest[: loop.address_bits], rest[loop.address_bits :][: loop.word_bits]

        # One bit walks through `clock`, a place for each clock of a pass.
        clock = Signal(pass_clocks(len(engine.clock)))
        starting, deciding = self.start & ~self.busy, clock[-COMMIT_CLOCKS]
        m.d.sync += clock.eq(Cat(starting | clock[-1], clock))
        m.d.comb += [engine.clock.eq(clock), engine.registers.eq(self.registers)]

        commits, stores = Signal(), Signal()
        sharp = deciding & ~engine.blurred
        if loop.port:
            sends = address.all()
            stalls = self._port(m, clock, commits, sends=sends, word=word, takes=rest[-1])
        else:
            sends = stalls = Const(0)
            m.d.comb += engine.word.eq(cells.word)
        m.d.sync += [commits.eq(sharp & ~stalls), stores.eq(sharp & ~stalls & ~sends)]
        with m.If(deciding):
            m.d.sync += self.blurred.eq(engine.blurred)
        with m.If(commits):
            m.d.sync += [self.registers.eq(registers), self.passes.eq(self.passes + 1)]

        host_address = Mux(self.busy, 0, self.token_addr)
        m.d.comb += [
            cells.address.eq(engine.address | Mux(clock[-1], address, 0) | host_address),
            cells.write.eq(stores | self.token_we & ~self.busy),
            cells.data.eq(Mux(self.busy, word, self.token_in)),
            self.token_out.eq(register(m, cells.word, "host_word")),
        ]
        self._start_and_stop(m, clock, starting)
        return m

    def _start_and_stop(self, m: Module, clock: Value, starting: Value) -> None:
        limit = register(m, self.max_passes, "limit", enable=~self.busy)
        exhausted = register(m, self.passes == limit, "exhausted")
        halts = register(m, self.registers >= self._loop.limit, "halts")
        stopping = Signal()
        m.d.sync += stopping.eq(self.busy & (stopping | self.stop))
        with m.If(clock[TEST_CLOCKS - 1] & (halts | exhausted | stopping | self.blurred)):
            m.d.sync += [clock[TEST_CLOCKS].eq(0), self.busy.eq(0), self.halted.eq(halts)]
        with m.If(starting):
            m.d.sync += [self.busy.eq(1), self.halted.eq(0), self.blurred.eq(0), self.passes.eq(0)]
            m.d.sync += self.registers.eq(self.registers_in)

    def _port(
        self, m: Module, clock: Value, commits: Value, *, sends: Value, word: Value, takes: Value
    ) -> Value:
        """Let the last cell be the port. Returns whether the pass must run again."""
        engine, cells = self._engine, self._cells
        # A pass sees the input as it was on its first clock. The byte stays in its source until
        # that same pass takes it, so a byte that comes later is neither seen nor lost.
        has_byte = register(m, self.input.valid, "has_byte", enable=clock[0])
        ended = register(m, self.input_ended, "ended", enable=clock[0])
        byte = register(m, self.input.payload, "input_byte", enable=clock[0])
        reads_port = delay(m, register(m, cells.address, "asked").all(), MEMORY_CLOCKS - 1, "port")
        port_word = Mux(has_byte, byte, (1 << len(word)) - 1)
        m.d.comb += engine.word.eq(Mux(reads_port, port_word, cells.word))

        starves, starved = takes & ~has_byte & ~ended, Signal()
        with m.If(clock[-COMMIT_CLOCKS]):
            m.d.sync += starved.eq(starves & ~engine.blurred)
        with m.If(self.start & ~self.busy):
            m.d.sync += starved.eq(0)
        m.d.comb += [
            self.input.ready.eq(commits & takes & has_byte),
            self.waiting.eq(starved & ~self.input.valid & ~self.input_ended),
        ]
        with m.If(self.output.ready):
            m.d.sync += self.output.valid.eq(0)
        with m.If(commits & register(m, sends, "sends")):
            m.d.sync += [self.output.valid.eq(1), self.output.payload.eq(word)]
        return starves | sends & self.output.valid
