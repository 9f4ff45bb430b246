"""The unrolled engine between two streams of rows."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFO
from amaranth.utils import ceil_log2

from loopwire.hdl.loops.stream.axis import Count, Slots, StreamCircuit, input_bits
from loopwire.hdl.units.memory import MemoryShape, bare_memory, pack, unpack
from loopwire.hdl.units.pipeline import register
from loopwire.hdl.unrolled.rows import RowDatapath


class UnrolledStream(StreamCircuit):
    """Adapts the streams, which may stall, to a datapath that cannot.

    The datapath needs an input's rows on consecutive clocks. Rows enter it as they arrive, and are
    also stored. If one is late, that attempt is dropped, and the stored rows enter again. An input
    is let in only if the output queue has room for its result, so back-pressure never has to stop
    the datapath.
    """

    OVERHEAD = 2
    """The clocks of latency besides one for each position and those of the datapath."""

    def __init__(self, path: RowDatapath) -> None:
        self._path = path
        super().__init__(path.graph, path.loop, (path.loop.features, path.loop.outputs))

    @classmethod
    def in_flight(cls, path: RowDatapath) -> int:
        """How many outputs the queue must have room for, if a row is to enter on every clock."""
        return (path.latency + cls.OVERHEAD + 1) // path.graph.positions + 2

    @staticmethod
    def buffer(path: RowDatapath) -> MemoryShape:
        """The double buffer for inputs, with a row in each word."""
        graph, width = path.graph, path.loop.features * input_bits(path.graph)
        return MemoryShape(family=path.family, depth=2 << ceil_log2(graph.positions), width=width)

    @classmethod
    def queue(cls, path: RowDatapath) -> tuple[int, int]:
        """The depth and the width of the output queue. A word is a row of scores, and `tlast`."""
        bits = path.graph.shapes[path.graph.head.name].bits
        return cls.in_flight(path) * path.loop.output_rows, path.loop.outputs * bits + 1

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        path, loop = self._path, self.loop
        owed = Signal(range(self.in_flight(path) + 1))
        fed, last_row = self._feed(m, owed != self.in_flight(path))
        m.submodules.engine = engine = Module()
        pipeline = path.build(engine, platform, fed)

        ended = Signal(path.latency + 1)
        depth, width = self.queue(path)
        m.submodules.queue = queue = SyncFIFO(width=width, depth=depth)
        bits = (width - 1) // loop.outputs
        scores = [Signal(range(-1 << bits - 1, 1 << bits - 1)) for _ in path.scores]
        for score, node in zip(scores, path.scores, strict=True):
            m.d.comb += score.eq(pipeline.at(node, path.latency))
        sent = self.m_axis_tvalid & self.m_axis_tready & self.m_axis_tlast
        m.d.sync += [ended.eq(Cat(last_row, ended)), owed.eq(owed + last_row - sent)]
        m.d.comb += [
            queue.w_data.eq(Cat(ended[-1], pack(scores, bits))),
            queue.w_en.eq(ended[-loop.output_rows :].any()),
            queue.r_en.eq(self.m_axis_tready),
            self.m_axis_tvalid.eq(queue.r_rdy),
            self.m_axis_tlast.eq(queue.r_data[0]),
        ]
        self.send(m, unpack(queue.r_data[1:], bits))
        return m

    def _feed(self, m: Module, may_start: Value) -> tuple[list[Value], Value]:
        """Stores arriving rows, and feeds them to the datapath.

        Returns the datapath's `window`, and a flag that is high one clock before that holds the
        last row of a complete input.
        """
        m.submodules.inputs = ram = bare_memory(self.buffer(self._path))
        writer, reader, loop = ram.write_port(), ram.read_port(), self.loop
        slots, taken = Slots(m, "inputs"), self.s_axis_tvalid & self.s_axis_tready
        row, goes = self.count_rows(m, taken), Signal()
        position = Count(m, "position", self.graph.positions - 1, Value.cast(1), ~goes)
        is_there = slots.has_whole | (position.value < row.value) & (row.value != loop.leading)
        last_row = goes & (position.value == self.graph.positions - 1)
        written = Signal.like(position.value)
        m.d.comb += [
            self.s_axis_tready.eq(slots.has_room),
            slots.filled.eq(row.wraps),
            slots.drained.eq(last_row),
            goes.eq(is_there & may_start),
            written.eq(row.value),
            writer.en.eq(taken),
            writer.addr.eq(Cat(written, slots.filling)),
            writer.data.eq(self.received()),
            reader.addr.eq(Cat(position.value, slots.draining)),
        ]
        counts = ~slots.has_whole | (position.value <= self.last_position(m, row, slots))
        data = reader.data
        if self._path.has_blanks:
            data = Mux(register(m, counts & (position.value >= loop.leading), "is_real"), data, 0)
        values = [data] if loop.takes_ids else unpack(data, input_bits(self.graph))
        tags = register(m, position.value, "fed_position"), register(m, counts, "fed_counts")
        return [*values, *tags], last_row
