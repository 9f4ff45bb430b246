"""The unrolled engine for the memory loop, which runs one pass at a time.

The loop's registers do not change during a pass, and nor does a word once it has been read. So
every node keeps its value from its own clock to the end of the pass, and needs at most one register
in place of a chain.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import count
from operator import or_
from typing import Any

from amaranth import Const, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.units.pipeline import register
from loopwire.hdl.unrolled import logic
from loopwire.hdl.unrolled.datapath import Datapath, Values
from loopwire.hdl.unrolled.elements import Element, dot, linear, tabulated
from loopwire.hdl.unrolled.logic import aliased
from loopwire.hdl.unrolled.node import CLOCK_NS, LUT_NS, Cost, Node, constant
from loopwire.hdl.unrolled.ops import unroll
from loopwire.hdl.unrolled.parts import Parts
from loopwire.hdl.unrolled.pipeline import reached
from loopwire.hdl.unrolled.thresholds import any_of
from loopwire.model import integer_ops as ops
from loopwire.model.fields import Argmax
from loopwire.model.memory.reads import Read
from loopwire.model.op import Op

MEMORY_CLOCKS = 3
"""The clocks from the engine's giving an address until it gets the word."""

_ADDRESS_NS = 2.5 * LUT_NS
"""The delay of the multiplexer by which reads, the store and the host share the memory's port."""


class ReadingDatapath(Datapath):
    """The nodes of a graph whose attention has been rewritten as memory reads.

    The graph has one position, and every field of its token is one bit. `words` has a node for each
    read. Its operand is the address, and no two have the same `start`, as the memory has one port.
    `blurs` has a flag for each `Read` op, which is set if a softmax would have given some weight to
    a second cell.
    """

    _if_too_large = "the memory loop has no other engine, so train a smaller network"

    words: list[Node]
    blurs: list[Node]

    def _unroll(self, parts: Parts) -> dict[str, Values]:
        self.words, self.blurs = [], []
        rows: dict[str, list[Element]] = {}
        values: dict[str, Values] = {}
        for op in self.graph.ops:
            inputs = [rows.get(name, []) for name in op.inputs]
            own = values.setdefault(op.name, {})
            if isinstance(op, ops.Concat):
                rows[op.name] = [element for row in inputs for element in row]
                continue
            row = self._elements(parts, op, inputs, own)
            rows[op.name] = row = [replace(each, node=aliased(each.node)) for each in row]
            own[op.name] = [[element.node for element in row]]
        self._two_valued = [each for row in rows.values() for each in row if each.bit]
        return values

    def _elements(
        self, parts: Parts, op: Op, inputs: list[list[Element]], values: Values
    ) -> list[Element]:
        match op:
            case ops.Embed():
                bits = _bits(self.window[0], [field.shift for field in op.fields])
                return linear(parts, op.weight.astype(int) * op.one, op.output, bits)
            case ops.Linear():
                return linear(parts, op.weight, op.output, inputs[0])
            case ops.Table():
                return [tabulated(parts, element, op.compute) for element in inputs[0]]
            case Read():
                return linear(parts, op.value, op.output, self._read(op, inputs[0], values))
            case Argmax():
                decided = zip(inputs[0], op.fields, strict=True)
                placed = [(logit.at_least(1), field.shift) for logit, field in decided]
                return [Element.of(logic.placed(placed))]
        (row,) = unroll(parts, op, *([[element.node for element in row]] for row in inputs))
        return list(map(Element.of, row))

    def _read(self, op: Read, query: Sequence[Element], values: Values) -> list[Element]:
        """Reads a cell for each head. Returns the bits of each one's address and word, in a row."""
        scores = [dot(factors, query) for factors in op.select]
        addresses, words, row = [], [], []
        for start in range(0, len(scores), op.address_bits):
            bits = [score.at_least(0) for score in scores[start : start + op.address_bits]]
            address = logic.placed([(bit, place) for place, bit in enumerate(bits)])
            addresses.append(aliased(address))
            words.append(self._word_at(addresses[-1], op.word_bits))
            row += [*map(Element.of, bits), *_bits(words[-1], range(op.word_bits))]
        self.blurs.append(aliased(any_of([score.nearer_than(op.least_lead) for score in scores])))
        values[f"{op.name}.address"], values[f"{op.name}.word"] = [addresses], [words]
        values[f"{op.name}.blurred"] = [self.blurs[-1:]]
        return row

    def _word_at(self, address: Node, bits: int) -> Node:
        """A read, on the first clock on which the address is ready and the memory's port is
        free."""
        earliest = address.clock + (address.arrival + _ADDRESS_NS > CLOCK_NS)
        taken = {word.start for word in self.words}
        start = next(clock for clock in count(earliest) if clock not in taken)
        word = Node(
            kind="word",
            low=0,
            high=(1 << bits) - 1,
            operands=(address,),
            start=start,
            clock=start + MEMORY_CLOCKS + 1,
            cost=Cost(address.bits),
        )
        self.words.append(word)
        return word

    def _results(self) -> list[Node]:
        return [self.answer, *self.blurs]

    def _watched(self, live: dict[Node, None]) -> dict[Node, None]:
        # The readers of a two-valued element use its bit directly, so nothing needs its node. That
        # is only wires, and is kept so that the cocotb monitor can check it.
        return reached([*live, *(each.node for each in self._two_valued if each.bit in live)])

    def _registers(self) -> Counter[Node]:
        return Counter({node: min(clocks, 1) for node, clocks in super()._registers().items()})


def _bits(word: Node, places: Sequence[int]) -> list[Element]:
    inside = range(word.bits)
    return [Element.of(logic.masked(word, 1 << p) if p in inside else constant(0)) for p in places]


class ReadingEngine(wiring.Component):
    """The circuit of a `ReadingDatapath`. Bit `n` of `clock` is high on clock `n` of a pass.

    `registers` must stay stable throughout. `address` is 0 except on the clock of a read, whose
    `word` must follow `MEMORY_CLOCKS` later. `answer` and `blurred` are valid from the datapath's
    `latency` to the end of the pass.
    """

    def __init__(
        self, datapath: ReadingDatapath, *, address_bits: int, word_bits: int, answer_bits: int
    ) -> None:
        self.datapath = datapath
        super().__init__(
            {
                "clock": In(datapath.latency),
                "registers": In(datapath.token_bits),
                "address": Out(address_bits),
                "word": In(word_bits),
                "answer": Out(answer_bits),
                "blurred": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        path = self.datapath
        pipeline = path.build(m, platform, [self.registers])

        addresses = []
        for word in filter(path.names.__contains__, path.words):
            address = pipeline.at(word.operands[0], word.start)
            addresses.append(Mux(self.clock[word.start], address, 0))
            arrives = self.clock[word.start + MEMORY_CLOCKS]
            kept = register(m, self.word, f"word_{word.start}", enable=arrives)
            m.d.comb += pipeline.at(word, word.clock).eq(kept)
        blurs = [pipeline.at(blur, path.latency) for blur in path.blurs]
        m.d.comb += [
            self.address.eq(reduce(or_, addresses, Const(0))),
            self.answer.eq(pipeline.at(path.answer, path.latency)),
            self.blurred.eq(reduce(or_, blurs, Const(0))),
        ]
        return m
