"""Turns an encoder's graph into nodes that take one row on each clock.

All rows share the same logic, so each matrix is built only once. A node's clock counts from the one
on which its row entered. Only attention looks at other rows.
"""

from collections.abc import Sequence

import numpy as np

from loopwire.hdl.target import Family
from loopwire.hdl.unrolled import logic
from loopwire.hdl.unrolled.across import RowAttention
from loopwire.hdl.unrolled.adder_graph import adder_graph
from loopwire.hdl.unrolled.arithmetic import requantize
from loopwire.hdl.unrolled.datapath import MAX_PRODUCTS, Datapath
from loopwire.hdl.unrolled.node import CLOCK_NS, LUT_NS, Node, constant
from loopwire.hdl.unrolled.ops import Row, embed, summed, unroll
from loopwire.hdl.unrolled.parts import Parts
from loopwire.hdl.unrolled.sums import Addend, round_shift, total
from loopwire.machines.encoder.loop import StreamLoop
from loopwire.machines.errors import LoopwireError
from loopwire.model import integer_ops as ops
from loopwire.model.arithmetic import OPERAND_BITS, Requantizer
from loopwire.model.graph import Graph
from loopwire.model.op import TOKENS, Integers, Op
from loopwire.model.scores import Scores

MAX_POSITIONS = 256

_LEAST_CELLS_PER_PRODUCT = 5


def _count_row_products(graph: Graph) -> int:
    """Counts the multiplications for one row, except those by zero, without making any nodes."""
    count = 0
    for op in graph.ops:
        if isinstance(op, ops.Linear):
            count += int(np.count_nonzero(op.weight)) // (4 if isinstance(op, ops.Embed) else 1)
        elif isinstance(op, ops.Attention):
            count += graph.positions * (
                graph.shapes[op.inputs[0]].width + graph.shapes[op.name].width
            )
    return count


def rows_may_fit(graph: Graph, luts: float, *, pruned: int = 0) -> bool:
    """A quick test that rules out encoders that are far too large, even with `pruned` weights
    gone."""
    most = min(MAX_PRODUCTS, luts / _LEAST_CELLS_PER_PRODUCT + pruned)
    return graph.positions <= MAX_POSITIONS and _count_row_products(graph) <= most


class RowDatapath(Datapath):
    """The nodes of an encoder, which end in one row of `scores`.

    Its `window` is one row's numbers, then the row's position, and then a bit that is 0 for
    padding.
    """

    def __init__(self, graph: Graph, loop: StreamLoop, family: Family, multipliers: int) -> None:
        if not rows_may_fit(graph, np.inf):
            raise LoopwireError(
                f"the unrolled engine takes at most {MAX_POSITIONS} rows of {MAX_PRODUCTS:,} "
                f"multiplications, and this model has {graph.positions:,} of "
                f"{_count_row_products(graph):,}; use the folded engine"
            )
        self.graph, self.loop, self.family = graph, loop, family
        self.has_blanks = loop.padded or graph.positions > loop.rows
        low, high = -graph.input_limit - 1, graph.input_limit
        if loop.takes_ids:
            low, high = 0, (1 << graph.token_bits) - 1
        arrival = LUT_NS * self.has_blanks
        row = [
            Node(kind="token", low=low, high=high, arrival=arrival) for _ in range(loop.features)
        ]
        self._position = Node(kind="position", low=0, high=graph.positions - 1)
        counts = Node(kind="counts", low=not loop.padded, high=1)
        self.window = [*row, self._position, counts]

        # The widest products are those of norms and gates, so they get the DSP blocks first.
        widths = (graph.shapes[op.name].width * _WIDE_PRODUCTS.get(type(op), 0) for op in graph.ops)
        wide = min(multipliers, sum(widths))
        self._parts, narrow = (Parts(family, n, hurries=True) for n in (wide, multipliers - wide))
        self._attention = RowAttention(narrow, graph, self._position, counts)
        values = {TOKENS: row}
        for op in graph.ops:
            nodes = self._row(op, *(values[name] for name in op.inputs))
            values[op.name] = [logic.aliased(node) for node in nodes]
        self.scores = values[graph.head.name]
        self._parts.products_in_logic += narrow.products_in_logic
        # No row of an output may leave before all rows of its input are known to have entered on
        # time.
        self.latency = max(
            loop.output_rows - 1,
            *(node.clock + (node.arrival > CLOCK_NS - 2 * LUT_NS) for node in self.scores),
        )
        self._lay_out(self._parts, {op.name: {op.name: [values[op.name]]} for op in graph.ops})

    def _results(self) -> list[Node]:
        return self.scores

    def _row(self, op: Op, *inputs: Row) -> Row:
        match op:
            case ops.Input() | Scores():
                return inputs[0]
            case ops.Embed():
                return self._requantized(embed(self._parts, op, *inputs[0]), op.output)
            case ops.Linear():
                sums = adder_graph(op.weight).apply([*map(logic.fanned_out, inputs[0])])
                return self._requantized(sums, op.output)
            case ops.Attention():
                return self._requantized(self._attention.mix(op, *inputs), op.output)
            case ops.Rotate():
                along = self._requantized([[Addend(node)] for node in inputs[0]], op.cos)
                across = self._requantized([[Addend(inputs[0][i])] for i in op.partner], op.sin)
                return [summed(op, pair) for pair in zip(along, across, strict=True)]
        return unroll(self._parts, op, *([row] for row in inputs))[0]

    def _by_position(self, column: Integers) -> Node:
        if (column == column[0]).all():
            return constant(int(column[0]))
        return self._parts.table(self._position, column.astype(np.int64).take)

    def _requantized(self, sums: Sequence[list[Addend]], output: Requantizer) -> Row:
        """A bias or a scale that differs by position is looked up."""
        shape = self.graph.positions, len(sums)
        biases, scales = (np.broadcast_to(each, shape).T for each in (output.bias, output.scale))
        row = []
        for terms, bias, scale in zip(
            sums, *(map(self._by_position, x) for x in (biases, scales)), strict=True
        ):
            terms, offset = (terms, bias.low) if bias.is_constant else ([*terms, Addend(bias)], 0)
            if scale.is_constant:
                row.append(requantize(self._parts, terms, output, offset, scale.low))
            else:
                cut = logic.saturate(total(terms, offset, shift=output.pre_shift), OPERAND_BITS)
                product = round_shift(self._parts.product(cut, scale), output.shift)
                row.append(logic.saturate(product, output.bits))
        return row


_WIDE_PRODUCTS: dict[type[Op], int] = {ops.Norm: 2, ops.Multiply: 1, ops.Rotate: 2}
"""How many products of two variables each of these ops has for one column."""
