"""The folded engine between two streams of single numbers."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.utils import ceil_log2

from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.loops.stream.axis import Count, Slots, StreamCircuit, input_bits
from loopwire.hdl.plan.layout import ceil_div
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.ports import pass_weights, weight_port
from loopwire.hdl.units.memory import READ_LATENCY, MemoryShape, Ram, bare_memory, pack, unpack
from loopwire.hdl.units.pipeline import delay, drive, register
from loopwire.machines.encoder.loop import StreamLoop
from loopwire.model.graph import Graph


class FoldedStream(StreamCircuit):
    """Inputs and outputs are both double-buffered, so they move while the engine computes."""

    TURNAROUND = 2
    """The clocks from the engine's `done` to its next `start`."""
    OVERHEAD = 3
    """The clocks of latency besides the beats of both streams and the engine's cycles."""

    def __init__(self, graph: Graph, loop: StreamLoop, engine: FoldedEngine) -> None:
        self._engine, self._plan = engine, engine.schedule.plan
        self._inputs, self._outputs = self.memories(graph, loop, self._plan)
        super().__init__(graph, loop, (1, 1), **weight_port(engine))

    @staticmethod
    def memories(graph: Graph, loop: StreamLoop, plan: Plan) -> tuple[MemoryShape, MemoryShape]:
        """The two buffers. A word of the inputs' is a chunk, and a word of the outputs' a group."""
        banks, lanes = min(loop.features, plan.shape.depth), plan.shape.lanes
        chunks, groups = ceil_div(loop.features, banks), ceil_div(loop.outputs, lanes)
        words = 2 << ceil_log2(graph.positions) + ceil_log2(chunks)
        inputs = MemoryShape(family=plan.family, depth=words, width=input_bits(graph), banks=banks)
        words = 2 << ceil_log2(loop.output_rows) + ceil_log2(groups)
        return inputs, plan.ram(words, lanes * graph.shapes[graph.head.name].bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.engine = engine = self._engine
        pass_weights(m, self, engine)
        inputs, outputs, running = Slots(m, "inputs"), Slots(m, "outputs"), Signal()
        starting = ~running & inputs.has_whole & outputs.has_room
        m.d.sync += [engine.start.eq(starting), running.eq(starting | running & ~engine.done)]
        m.d.comb += [inputs.drained.eq(engine.done), outputs.filled.eq(engine.done)]
        self._receive(m, inputs)
        self._send(m, outputs)
        return m

    def _receive(self, m: Module, slots: Slots) -> None:
        """Stores arriving inputs, and serves the engine's reads. Blank rows read as zeros."""
        m.submodules.inputs = ram = Ram(self._inputs)
        engine, loop, banks = self._engine, self.loop, self._inputs.banks
        taken = self.s_axis_tvalid & self.s_axis_tready
        column = Count(m, "in_column", loop.features - 1, taken)
        bank = Count(m, "in_bank", banks - 1, taken, column.last)
        chunk = Count(m, "in_chunk", ceil_div(loop.features, banks) - 1, bank.wraps)
        row = self.count_rows(m, column.wraps)

        def address(chunk_number: Value, position: Value, slot: Value) -> Value:
            parts = Signal(len(chunk.value)), Signal(ceil_log2(self.graph.positions))
            drive(m, parts, (chunk_number, position))
            return Cat(*parts, slot)

        m.d.comb += [self.s_axis_tready.eq(slots.has_room), slots.filled.eq(row.wraps)]
        m.d.sync += [
            ram.write_enable.eq(Cat(taken & (bank.value == each) for each in range(banks))),
            ram.write_address.eq(address(chunk.value, row.value, slots.filling)),
        ]
        drive(m, ram.write_data, [register(m, self.received(), "received")] * banks)

        last = register(m, self.last_position(m, row, slots), "last_position")
        position = register(m, engine.read_position, "read_position")
        chunk_number = register(m, engine.read_chunk, "read_chunk")
        is_real = (position >= loop.leading) & (position <= last)
        is_real = delay(m, is_real, READ_LATENCY, "is_real")
        words = [Mux(is_real, word, 0) for word in ram.read_data]
        m.d.comb += ram.read_address.eq(address(chunk_number, position, slots.draining))
        if loop.takes_ids:
            m.d.comb += engine.read_token.eq(words[0])
        else:
            drive(m, engine.read_row[:banks], [word.as_signed() for word in words])
        if loop.padded:
            m.d.comb += engine.last_key.eq(last)

    def _send(self, m: Module, slots: Slots) -> None:
        """Stores the engine's scores, and sends them out one at a time.

        Reading a group and selecting its lane each take a clock, and both stall with the stream.
        """
        m.submodules.outputs = ram = bare_memory(self._outputs)
        engine, loop, lanes = self._engine, self.loop, self._plan.shape.lanes
        writer, reader, bits = ram.write_port(), ram.read_port(), self._outputs.width // lanes
        moves = ~self.m_axis_tvalid | self.m_axis_tready
        reads = moves & slots.has_whole
        column = Count(m, "out_column", loop.outputs - 1, reads)
        lane = Count(m, "out_lane", lanes - 1, reads, column.last)
        group = Count(m, "out_group", ceil_div(loop.outputs, lanes) - 1, lane.wraps)
        row = Count(m, "out_row", loop.output_rows - 1, column.wraps)
        place = engine.write_group[: len(group.value)], engine.write_position[: len(row.value)]
        m.d.comb += [
            writer.en.eq(engine.write),
            writer.addr.eq(Cat(*place, slots.filling)),
            writer.data.eq(pack(engine.write_scores, bits)),
            reader.en.eq(moves),
            reader.addr.eq(Cat(group.value, row.value, slots.draining)),
            slots.drained.eq(row.wraps),
        ]
        was_read, was_last, was_lane = Signal(), Signal(), Signal.like(lane.value)
        with m.If(moves):
            m.d.sync += [was_read.eq(reads), was_last.eq(row.wraps), was_lane.eq(lane.value)]
            m.d.sync += [self.m_axis_tvalid.eq(was_read), self.m_axis_tlast.eq(was_last)]
        score = Array(unpack(reader.data, bits))[was_lane]
        self.send(m, [register(m, score, "score", enable=moves)])
