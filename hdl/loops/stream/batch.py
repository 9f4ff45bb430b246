"""Puts a memory at each end of a stream core, so that a host can use it like any other core."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out
from amaranth.utils import ceil_log2

from loopwire.hdl.loops.stream.axis import Count, StreamCircuit
from loopwire.hdl.ports import loop_ports, pass_weights, weight_port
from loopwire.hdl.target import Family
from loopwire.hdl.units.memory import MemoryShape, bare_memory
from loopwire.hdl.units.pipeline import register
from loopwire.machines.encoder.loop import VALUE_BITS, WORD_BITS, StreamLoop, stride

_WORDS = 512
"""A batch has as many inputs as fit in this many words, but at least one."""


def batch_size(loop: StreamLoop) -> int:
    return max(1, _WORDS // max(loop.input_words, loop.output_words))


def capacity(loop: StreamLoop) -> int:
    """The words that the host can address."""
    return max(2, batch_size(loop) * max(loop.input_words, loop.output_words))


def batch_memories(loop: StreamLoop, lanes: tuple[int, int], family: Family) -> list[MemoryShape]:
    """The memories for a batch's inputs and for its outputs. A word of either holds one beat."""
    inputs = batch_size(loop) * loop.input_words >> ceil_log2(lanes[0])
    # With a power of two, no address that the host gives can read an undefined word.
    outputs = stride(batch_size(loop) * loop.output_words >> ceil_log2(lanes[1]))
    return [
        MemoryShape(family=family, depth=max(2, depth), width=WORD_BITS, banks=banks)
        for depth, banks in zip((inputs, outputs), lanes, strict=True)
    ]


class BatchCircuit(wiring.Component):
    """A stream core behind the same ports as a lag loop's queue.

    The host writes a batch of inputs as tokens, in the format of `StreamLoop.pack_inputs`. A run
    streams them through the core at its full rate, and the host then reads the outputs as tokens.
    """

    OVERHEAD = 4
    """The clocks for which a run is busy, besides the core's latency and intervals."""

    def __init__(self, core: StreamCircuit, family: Family) -> None:
        self._core, self._loop = core, core.loop
        self._memories = batch_memories(core.loop, core.lanes, family)
        self.positions = capacity(core.loop)
        ports = loop_ports(self.positions, WORD_BITS, StreamLoop.pass_bits)
        super().__init__(ports | {"length": Out(range(self.positions + 1))} | weight_port(core))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = self._core
        pass_weights(m, self, core)
        most, starting = batch_size(self._loop), self.start & ~self.busy
        allowed, owed, done = (Signal(range(most + 1), name=n) for n in ("allowed", "owed", "done"))
        feeding = self._feed(m, starting, allowed != 0)
        entered = core.s_axis_tvalid & core.s_axis_tready & core.s_axis_tlast
        left = core.m_axis_tvalid & core.m_axis_tlast
        m.d.comb += self.passes.eq(done)
        m.d.sync += [
            allowed.eq(allowed - entered),
            owed.eq(owed + entered - left),
            done.eq(done + left),
        ]
        row_count = self._collect(m, starting)
        with m.If(self.token_we & ~self.busy):
            m.d.sync += self.length.eq(self.token_addr + 1)
        with m.If(self.busy & ~feeding & (owed == 0)):
            written = row_count.shift_left(ceil_log2(self._loop.outputs))
            m.d.sync += [self.busy.eq(0), self.length.eq(written), allowed.eq(0)]
        with m.If(starting):
            limit = Mux(
                self.max_passes[len(allowed) :].any(), most, self.max_passes[: len(allowed)]
            )
            m.d.sync += [self.busy.eq(1), allowed.eq(Mux(limit > most, most, limit)), done.eq(0)]
        return m

    def _feed(self, m: Module, starting: Any, allowed: Any) -> Any:
        """Streams the stored inputs into the core. Returns whether any beat is still to enter it.

        The memory's read and the register after it both stall while the core is not ready.
        """
        m.submodules.inputs = ram = bare_memory(self._memories[0])
        core, features, lanes = self._core, self._loop.features, self._core.lanes[0]
        writer, reader = ram.write_port(granularity=WORD_BITS), ram.read_port()
        lane, beat = self.token_addr[: ceil_log2(lanes)], self.token_addr[ceil_log2(lanes) :]
        writes = self.token_we & ~self.busy & (beat < ram.depth)
        m.d.comb += [
            writer.en.eq(Cat(writes & (lane == each) for each in range(lanes))),
            writer.addr.eq(beat),
            writer.data.eq(self.token_in.replicate(lanes)),
        ]
        row, rows_left = Signal(range(self.positions + 1)), Signal.like(self.length)
        was_read, is_offered = Signal(), Signal()
        moves = ~is_offered | core.s_axis_tready
        reads = moves & (rows_left != 0)
        column = Count(m, "in_column", features // lanes - 1, reads)
        with m.If(column.wraps):
            m.d.sync += [row.eq(row + 1), rows_left.eq(rows_left - 1)]
        with m.If(moves):
            m.d.sync += [was_read.eq(reads), is_offered.eq(was_read)]
        with m.If(~allowed):
            # The run has had `max_passes` inputs, so drop the rest.
            m.d.sync += [rows_left.eq(0), was_read.eq(0), is_offered.eq(0), *column.restart]
        with m.If(starting):
            m.d.sync += [row.eq(0), rows_left.eq(self.length[ceil_log2(features) :])]
        words = register(m, reader.data, "offered", enable=moves)
        values = (words.word_select(each, WORD_BITS)[:VALUE_BITS] for each in range(lanes))
        m.d.comb += [
            reader.en.eq(moves),
            reader.addr.eq(Cat(column.value, row)),
            core.s_axis_tdata.eq(Cat(Cat(value, value[-1]) for value in values)),
            core.s_axis_tvalid.eq(is_offered & allowed),
            core.s_axis_tlast.eq(words[-1]),
        ]
        return allowed & ((rows_left != 0) | was_read | is_offered)

    def _collect(self, m: Module, starting: Any) -> Any:
        """Stores the core's outputs for the host. Returns the number of rows stored in this run."""
        m.submodules.outputs = ram = bare_memory(self._memories[1])
        core, width, lanes = self._core, self._loop.outputs, self._core.lanes[1]
        writer, reader, row = ram.write_port(), ram.read_port(), Signal(range(self.positions + 1))
        column = Count(m, "out_column", width // lanes - 1, core.m_axis_tvalid)
        m.d.sync += row.eq(Mux(starting, 0, row + column.wraps))
        marks = [*[Signal()] * (lanes - 1), core.m_axis_tlast]
        values = (core.m_axis_tdata.word_select(n, WORD_BITS)[:VALUE_BITS] for n in range(lanes))
        m.d.comb += [
            core.m_axis_tready.eq(1),
            writer.en.eq(core.m_axis_tvalid),
            writer.addr.eq(Cat(column.value, row)),
            writer.data.eq(Cat(Cat(*pair) for pair in zip(values, marks, strict=True))),
            reader.addr.eq(self.token_addr[ceil_log2(lanes) :]),
        ]
        place = register(m, self.token_addr[: ceil_log2(width)], "place")
        place, words = register(m, place, "place_d1"), register(m, reader.data, "words")
        word = Array(words.word_select(each, WORD_BITS) for each in range(lanes))
        m.d.sync += self.token_out.eq(Mux(place < width, word[place[: ceil_log2(lanes)]], 0))
        return row
