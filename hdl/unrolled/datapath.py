"""Turns a whole graph into nodes, from a window of tokens to the answer at its last position."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from amaranth import Module, Value

from loopwire.hdl.resources import Resources
from loopwire.hdl.target import Family
from loopwire.hdl.unrolled.logic import aliased
from loopwire.hdl.unrolled.node import LUT_NS, Node
from loopwire.hdl.unrolled.ops import Rows, unroll
from loopwire.hdl.unrolled.parts import Parts
from loopwire.hdl.unrolled.pipeline import Pipeline, held_clocks, reached
from loopwire.machines.errors import LoopwireError
from loopwire.model.graph import Graph
from loopwire.model.heads import Heads
from loopwire.model.integer_ops import Embed, Linear
from loopwire.model.op import TOKENS

MAX_PRODUCTS = 30_000
"""A larger engine would take minutes to write as Verilog, and fit no FPGA with open tools."""

_LEAST_CELLS_PER_PRODUCT = 3

Values = dict[str, Rows]
"""An op's result and any values on the way to it, by their names in the graph's trace."""


class Probe(NamedTuple):
    """Tells the cocotb monitor where and when to find one element of an op's result.

    `signal` holds the element `clock` clocks after its window entered. It is in the engine's
    submodule `module`, or in the engine itself if that is empty.
    """

    op: str
    row: int
    column: int
    module: str
    signal: str
    clock: int
    signed: bool


def _deciding_last(graph: Graph) -> Graph:
    return replace(graph, ops=(*graph.ops[:-1], replace(graph.head, last_only=True)))


def count_products(graph: Graph) -> int:
    """Counts the multiplications of a pass, except those by zero, without making any nodes."""
    graph, count = _deciding_last(graph), 0
    for op in graph.ops:
        rows, width = graph.rows[op.name], graph.shapes[op.name].width
        if isinstance(op, Embed):
            count += rows * width * len(op.fields)
        elif isinstance(op, Linear):
            count += rows * int(np.count_nonzero(op.weight))
        elif isinstance(op, Heads):
            count += rows * graph.positions * (graph.shapes[op.inputs[0]].width + width)
    return count


def may_fit(graph: Graph, luts: int) -> bool:
    """A quick test that rules out graphs that are far too large, as making their nodes is slow."""
    return count_products(graph) <= min(MAX_PRODUCTS, luts // _LEAST_CELLS_PER_PRODUCT)


class Datapath:
    """The nodes of a graph, without those on which the answer does not depend.

    `modules` has each op's nodes, `names` has each node's name in the Verilog, and `held` says for
    how many clocks each node is delayed for its last reader. The answer is ready after `latency`
    clocks. This form takes a lag loop's window; `ReadingDatapath` and `RowDatapath` adapt it to the
    memory loop and to encoders.
    """

    _if_too_large = "use the folded engine"

    def __init__(self, graph: Graph, family: Family, multipliers: int) -> None:
        if (products := count_products(graph)) > MAX_PRODUCTS:
            raise LoopwireError(
                f"the unrolled engine takes at most {MAX_PRODUCTS:,} multiplications a pass, and "
                f"this model has {products:,}; {self._if_too_large}"
            )
        self.graph, self.family = _deciding_last(graph), family
        self.token_bits = graph.token_bits
        self.window = [
            Node(kind="token", low=0, high=(1 << self.token_bits) - 1, arrival=LUT_NS)
            for _ in range(graph.positions)
        ]
        parts = Parts(family, multipliers)
        values = self._unroll(parts)
        ((self.answer,),) = values[graph.head.name][graph.head.name]
        self.latency = max(result.clock for result in self._results()) + 1
        self._lay_out(parts, values)

    def _lay_out(self, parts: Parts, values: dict[str, Values]) -> None:
        """Sorts the nodes that are needed into a module for each op, and names them."""
        self.modules: dict[str, list[Node]] = {}
        self.names = {token: f"token_{position}" for position, token in enumerate(self.window)}
        self.probes: list[Probe] = []
        live = self._watched(reached(self._results()))
        for op in self.graph.ops:
            self._add_module(op.name, values[op.name], live)
        self.logic_multipliers = sum(
            not live.keys().isdisjoint(rows) for rows in parts.products_in_logic
        )
        self.held = self._registers()
        # Amaranth drops a module that is only wires, and with it the names that the monitor needs.
        # So such an op's signals go in the engine's own module.
        self._wiring = {name for name, nodes in self.modules.items() if self._are_wires(nodes)}
        self.probes = [
            p._replace(module="") if p.module in self._wiring else p for p in self.probes
        ]

    def _are_wires(self, nodes: Sequence[Node]) -> bool:
        return not any(self.held[node] or (node.build and any(node.cost)) for node in nodes)

    def build(self, m: Module, platform: Any, tokens: Sequence[Value]) -> Pipeline:
        """Builds the circuit in `m`, with `tokens` as its window and a submodule for each op."""
        pipeline = Pipeline(self.names, self.held)
        for node, token in zip(self.window, tokens, strict=True):
            pipeline.feed(m, node, token)
        for name, nodes in self.modules.items():
            module = m
            if name not in self._wiring:
                m.submodules[name] = module = Module()
            pipeline.build(module, platform, nodes)
        return pipeline

    def _results(self) -> list[Node]:
        return [self.answer]

    def _watched(self, live: dict[Node, None]) -> dict[Node, None]:
        """The nodes to build, given those on which the results depend."""
        return live

    def _registers(self) -> Counter[Node]:
        return held_clocks(self._results(), self.latency)

    def _unroll(self, parts: Parts) -> dict[str, Values]:
        graph = self.graph
        values: dict[str, Rows] = {TOKENS: [[token] for token in self.window]}
        for op in graph.ops:
            arrays = {name: np.array([values[name]], object) for name in op.inputs}
            rows = unroll(parts, op, *(rows[0].tolist() for rows in graph.arguments(op, arrays)))
            # Each element gets a node of its own, even where an op passes its input on.
            values[op.name] = [[aliased(node) for node in row] for row in rows]
        return {op.name: {op.name: values[op.name]} for op in graph.ops}

    def _add_module(self, op: str, values: Values, live: Container[Node]) -> None:
        # An op's name is the user's text, and only its letters and digits get into the Verilog.
        module = f"op{len(self.modules)}_{re.sub(r'[^A-Za-z0-9]+', '_', op)[:40]}"
        results = {}
        for value, rows in values.items():
            stem = module + value.removeprefix(op).replace(".", "_")
            for row, nodes in enumerate(rows, self.graph.positions - len(rows)):
                for column, node in enumerate(nodes):
                    if node in live:
                        name = results[node] = f"{stem}_r{row}_c{column}"
                        self.probes.append(
                            Probe(value, row, column, module, name, node.clock, node.low < 0)
                        )
        self.modules[module] = list(reversed(reached(results, self.names)))
        counts: Counter[str] = Counter()
        for node in self.modules[module]:
            self.names[node] = results.get(node) or f"{node.kind}_{counts[node.kind]}"
            counts[node.kind] += 1

    def details(self) -> dict[str, Any]:
        return {"engine": "unrolled", "logic_multipliers": self.logic_multipliers}

    def parts(self) -> dict[str, Any]:
        ops = [
            {
                "op": op.name,
                "module": module,
                "ready": max((node.clock for node in nodes), default=0),
                "luts": self.cells(nodes),
            }
            for op, (module, nodes) in zip(self.graph.ops, self.modules.items(), strict=True)
        ]
        return {"ops": ops}

    def cells(self, nodes: Sequence[Node]) -> int:
        """Estimates the logic cells of these nodes.

        On some families a register takes a cell too, unless it follows a LUT and can share its
        cell.
        """
        luts = sum(node.cost.luts for node in nodes)
        if not self.family.packs_registers:
            return round(luts)
        lone = sum(node.bits * max(0, self.held[node] - bool(node.arrival)) for node in nodes)
        return round(luts + lone)

    @cached_property
    def resources(self) -> Resources:
        nodes = list(self.names)
        return Resources(
            multipliers=sum(node.cost.multipliers for node in nodes),
            block_rams=sum(node.cost.block_rams for node in nodes),
            luts=self.cells(nodes),
            stream_words=0,
        )
