"""Attention for an encoder's pipeline, which takes one row on each clock.

The other rows of the same input are in the pipeline too, a few clocks ahead or behind. So attention
finds their keys and values in the registers that delay each node.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from amaranth import Mux, Signal, Value

from loopwire.hdl.units.pipeline import register
from loopwire.hdl.unrolled import logic
from loopwire.hdl.unrolled.arithmetic import requantize
from loopwire.hdl.unrolled.node import (
    ADDER_NS,
    CLOCK_NS,
    Cost,
    Node,
    Site,
    constant,
    make,
    range_bits,
)
from loopwire.hdl.unrolled.ops import Row, dot, softmax
from loopwire.hdl.unrolled.parts import Parts
from loopwire.hdl.unrolled.sums import Addend, scaled
from loopwire.model import integer_ops as ops
from loopwire.model.graph import Graph

Gather = Callable[[Node], list[Node]]
"""Takes a node, and gives one node for each row of the input, with the value that it has there."""


def _settled(nodes: Sequence[Node]) -> int:
    """The first clock on which all of the nodes come straight from registers."""
    return max((node.clock + bool(node.arrival) for node in nodes), default=0)


def _tap(node: Node, kind: str, clock: int, rows: int = 0) -> Node:
    """A node that has, on `clock`, this node's value for the row that is `rows` rows later.

    It costs no logic, as it only reads one of the registers that delay the node.
    """
    if node.is_constant:
        return node
    timing: dict[str, Any] = {"start": clock - rows, "clock": clock}
    return Node(kind=kind, low=node.low, high=node.high, operands=(node,), build=_wire, **timing)


def _wire(*site_and_value: Value) -> Value:
    return site_and_value[-1]


def _hold(site: Site, value: Value, enable: Value) -> Value:
    return register(site.m, value, f"{site.name}_held", enable=enable)


class RowAttention:
    """Builds attention. `position` is the current row's number, and `counts` is 0 for padding."""

    def __init__(self, parts: Parts, graph: Graph, position: Node, counts: Node) -> None:
        self._parts, self._graph, self._position, self._counts = parts, graph, position, counts
        self._rows = graph.positions
        self._is_first = parts.table(position, lambda rows: (rows == 0).astype(np.int64))

    def _passed(self, node: Node) -> list[Node]:
        """The node's value for each row, straight from the pipeline's delay registers.

        They line up only while the input's last row is passing, which is all that pooling needs.
        """
        return [
            *(_tap(node, "earlier", node.clock, rows) for rows in range(1 - self._rows, 0)),
            node,
        ]

    def _latched(self, node: Node, clock: int) -> list[Node]:
        """The node's value for each row, held for as long as the input's rows pass `clock`.

        Registers capture all rows at once, just before the first row gets there.
        """
        if node.is_constant or self._rows == 1:
            return [node] * self._rows
        start = max(clock - 1, node.clock + self._rows - 1, self._is_first.clock)
        held = partial(Node, kind="held", low=node.low, high=node.high, build=_hold)
        rows = (_tap(node, "later", start, row) for row in range(self._rows))
        return [held(operands=(row, self._is_first), start=start, clock=start + 1) for row in rows]

    def _running_sum(self, node: Node) -> Node:
        """The sum of the node over the input's rows so far."""
        ends = node.low, node.high, node.low * self._rows, node.high * self._rows

        def build(site: Site, value: Value, is_first: Value) -> Value:
            running = Signal(
                range(min(ends), max(ends) + 1), name=f"{site.name}_sum", reset_less=True
            )
            site.m.d.sync += running.eq(Mux(is_first, 0, running) + value)
            return running

        cost = Cost(2 * range_bits(min(ends), max(ends)) + logic.CARRY_CELLS)
        if node.is_constant:
            return constant(node.low * self._rows)
        timing: dict[str, Any] = {"delay": CLOCK_NS - ADDER_NS, "latency": 1, "arrival": 0.0}
        return make("running", ends, build, node, self._is_first, cost=cost, **timing)

    def _keys(self, name: str, keys: Row, gather: Gather) -> list[Row]:
        """The keys as `[row][column]`. Those of a pooling depend only on the position, and so are
        constants."""
        op = self._graph.by_name[name]
        if isinstance(op, ops.Linear) and not op.weight.any():
            fixed = op.output.compute(np.zeros((1, self._rows, len(keys))))[0]
            return [[*map(constant, row)] for row in fixed.tolist()]
        return [list(row) for row in zip(*map(gather, keys), strict=True)]

    def mix(self, op: ops.Attention, query: Row, keys: Row, values: Row) -> list[list[Addend]]:
        """For each output column, the terms of its weighted sum of values, not yet requantized."""
        pools = self._graph.rows[op.name] == 1

        def gatherer(clock: int) -> Gather:
            return cache(self._passed if pools else partial(self._latched, clock=clock))

        gather = gatherer(max(_settled(query), max(key.clock for key in keys) + self._rows))
        key_rows, seen = self._keys(op.inputs[1], keys, gather), gather(self._counts)
        if op.causal and not pools:
            after = (logic.greater(self._position, constant(row - 1)) for row in range(self._rows))
            seen = [logic.select(*pair, constant(0)) for pair in zip(after, seen, strict=True)]
        size, width = len(query) // op.heads, len(values) // op.kv_heads
        sums = []
        for head in range(op.heads):
            shared = head * op.kv_heads // op.heads
            own = query[head * size :][:size]
            bias, scale = op.scores.bias[head].item(), op.scores.scale[head].item()
            dots = (dot(self._parts, own, row[shared * size :][:size]) for row in key_rows)
            scores = [requantize(self._parts, terms, op.scores, bias, scale) for terms in dots]
            shares = softmax(self._parts, op, scores, seen)
            gather = gatherer(clock := _settled(shares))
            shares = [_tap(share, "share", clock) for share in shares]
            for value in values[shared * width :][:width]:
                if pools and {(each.low, each.high) for each in shares} == {(shares[0].low,) * 2}:
                    sums.append(scaled([Addend(self._running_sum(value))], shares[0].low))
                else:
                    sums.append(dot(self._parts, shares, gather(value)))
        return sums
