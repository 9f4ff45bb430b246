"""Turns nodes into Amaranth signals, with the registers that carry each to its last reader."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from amaranth import Const, Module, Signal, Value

from loopwire.hdl.units.pipeline import register
from loopwire.hdl.unrolled.node import Node, Site


def reached(roots: Iterable[Node], known: Container[Node] = ()) -> dict[Node, None]:
    """The nodes on which the roots depend, without constants, and stopping at the `known` ones.

    The result is a dictionary because its order must be the same in every run.
    """
    found: dict[Node, None] = {}
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if not (node.is_constant or node in found or node in known):
            found[node] = None
            waiting += node.operands
    return found


def held_clocks(results: Sequence[Node], latency: int) -> Counter[Node]:
    """For how many clocks each node must be delayed, if the results are read on clock `latency`."""
    held = Counter({result: latency - result.clock for result in results})
    for node in reached(results):
        for operand in node.operands:
            held[operand] = max(held[operand], node.start - operand.clock)
    return held


class Pipeline:
    """The signals of the nodes that have been built, each with its delayed copies."""

    def __init__(self, names: Mapping[Node, str], held: Counter[Node]) -> None:
        self._names, self._held = names, held
        self._history: dict[Node, list[Value]] = {}

    def feed(self, m: Module, node: Node, value: Value) -> None:
        """Makes `value` the node's signal, and adds the registers that delay it."""
        history = self._history[node] = [value]
        for clock in range(self._held[node]):
            history.append(register(m, history[-1], f"{self._names[node]}_d{clock + 1}"))

    def at(self, node: Node, clock: int) -> Value:
        """The node's value on that clock.

        On a clock past its last delay register, this is that register, which must then be stable.
        """
        if node.is_constant:
            return Const(node.low)
        return self._history[node][min(clock - node.clock, self._held[node])]

    def build(self, m: Module, platform: Any, nodes: Sequence[Node]) -> None:
        """Builds the nodes. Their operands must be among them, or have been fed or built before.

        A node with no `build` still gets a signal, which the caller must drive.
        """
        for node in nodes:
            self.feed(m, node, Signal(node.shape, name=self._names[node]))
        for node in nodes:
            operands = [self.at(operand, node.start) for operand in node.operands]
            site = [Site(m, platform, self._names[node])] if node.clock > node.start else []
            if node.build:
                m.d.comb += self.at(node, node.clock).eq(node.build(*site, *operands))
