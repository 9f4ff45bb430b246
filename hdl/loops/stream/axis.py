"""What the stream loop's circuits share: their ports, and the counting of inputs and rows."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from loopwire.hdl.units.arithmetic import saturate
from loopwire.hdl.units.memory import pack
from loopwire.machines.encoder.loop import WORD_BITS, StreamLoop
from loopwire.model.graph import Graph


def input_bits(graph: Graph) -> int:
    """The width of an input as the network reads it: a token id, or a signed number."""
    return graph.input_limit.bit_length() + 1 if graph.input_limit else graph.token_bits


class Count:
    """A counter from `low` to `high`, which advances on each clock on which `step` is high.

    It wraps to `low` after `high`, or early if `cut` is high. `last` says that the next step will
    wrap, and `wraps` that this clock's does.
    """

    def __init__(
        self, m: Module, name: str, high: int, step: Value, cut: Value | int = 0, *, low: int = 0
    ) -> None:
        self.value = Signal(ceil_log2(high + 1), name=name, init=low)
        at_high = Signal(name=f"{name}_is_last", init=low == high)
        self.last = at_high | cut
        self.wraps = step & self.last
        self.restart = [self.value.eq(low), at_high.eq(low == high)]
        with m.If(step):
            m.d.sync += [
                self.value.eq(Mux(self.last, low, self.value + 1)),
                at_high.eq(Mux(self.last, low == high, self.value == high - 1)),
            ]


class Slots:
    """The control of a double buffer, in which one slot fills while the other drains.

    The writer pulses `filled` when it has written slot `filling`, and the reader pulses `drained`
    when it has read slot `draining`. `has_room` and `has_whole` follow on the next clock, and say
    whether there is a slot to write and a slot to read.
    """

    def __init__(self, m: Module, name: str) -> None:
        self.filled, self.drained = Signal(name=f"{name}_filled"), Signal(name=f"{name}_drained")
        self.filling, self.draining = Signal(name=f"{name}_head"), Signal(name=f"{name}_tail")
        self.has_room, self.has_whole = (
            Signal(name=f"{name}_room", init=1),
            Signal(name=f"{name}_any"),
        )
        m.d.sync += [
            self.filling.eq(self.filling ^ self.filled),
            self.draining.eq(self.draining ^ self.drained),
        ]
        with m.If(self.filled & ~self.drained):
            m.d.sync += [self.has_whole.eq(1), self.has_room.eq(~self.has_whole)]
        with m.If(self.drained & ~self.filled):
            m.d.sync += [self.has_room.eq(1), self.has_whole.eq(~self.has_room)]


class StreamCircuit(wiring.Component):
    """An encoder's core, with an AXI4-Stream port for its inputs and one for its outputs.

    `lanes` is how many 16-bit numbers one beat, or transfer, carries on each. That is either a
    whole row or a single number.
    """

    def __init__(
        self, graph: Graph, loop: StreamLoop, lanes: tuple[int, int], **more: wiring.Member
    ) -> None:
        self.graph, self.loop, self.lanes = graph, loop, lanes
        ports: dict[str, wiring.Member] = {}
        for prefix, count, flow, back in (("s", lanes[0], In, Out), ("m", lanes[1], Out, In)):
            ports |= {
                f"{prefix}_axis_tdata": flow(count * WORD_BITS),
                f"{prefix}_axis_tvalid": flow(1),
                f"{prefix}_axis_tready": back(1),
                f"{prefix}_axis_tlast": flow(1),
            }
        super().__init__(ports | more)

    def received(self) -> Value:
        """The incoming beat's numbers, cut down to the width that the network reads and packed."""
        words = [self.s_axis_tdata.word_select(lane, WORD_BITS) for lane in range(self.lanes[0])]
        if self.loop.takes_ids:
            return words[0][: input_bits(self.graph)]
        bits = input_bits(self.graph)
        return pack([saturate(word.as_signed(), bits) for word in words], bits)

    def count_rows(self, m: Module, row_ends: Value) -> Count:
        """Counts the position of the arriving row. `tlast` matters only if inputs may be short."""
        loop, cut = self.loop, self.s_axis_tlast if self.loop.padded else 0
        return Count(m, "in_row", loop.leading + loop.rows - 1, row_ends, cut, low=loop.leading)

    def last_position(self, m: Module, row: Count, slots: Slots) -> Value:
        """The position of the last real row, in the input that the engine is reading."""
        if not self.loop.padded:
            return Const(self.loop.leading + self.loop.rows - 1)
        lasts = [Signal(len(row.value), name=f"last_position_{slot}") for slot in range(2)]
        for slot, last in enumerate(lasts):
            with m.If(row.wraps & (slots.filling == slot)):
                m.d.sync += last.eq(row.value)
        return Mux(slots.draining, lasts[1], lasts[0])

    def send(self, m: Module, values: Sequence[Value]) -> None:
        m.d.comb += self.m_axis_tdata.eq(Cat(pack([value], WORD_BITS) for value in values))
