"""An integer graph that compiles itself to machine code for large jobs, with the same results."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock

from loopwire.machines.loop import Tokens
from loopwire.model.compiled.lanes import LANES
from loopwire.model.compiled.ops import can_emit
from loopwire.model.compiled.program import LaneProgram
from loopwire.model.graph import Graph
from loopwire.model.op import Array, Integers, Op

_PATIENCE = 6e6
"""Compiling one op takes as long as NumPy needs for this many elements of its result."""
_MOST_ELEMENTS = 1 << 16
"""The most elements in any value of one state. Past this, a batch has too few states to fill a
vector."""


@dataclass(frozen=True, kw_only=True, eq=False)
class CompiledGraph(Graph):
    """It computes with NumPy until that has taken as long as compiling would. So a small job never
    waits for the compiler, and a large one loses little."""

    patience: float
    """How many states to compute with NumPy before compiling."""
    _states: dict[Op, int] = field(init=False, default_factory=dict)
    _programs: dict[Op, Callable[[Tokens], list[Array]]] = field(init=False, default_factory=dict)
    _lock: Lock = field(init=False, default_factory=Lock)

    def batch_size(self, *, traced: bool = False) -> int:
        """Whole vectors, and half as many states, so that a few hundred keep two cores busy."""
        return -(-super().batch_size(traced=traced) // (2 * LANES)) * LANES

    def inputs_of(self, op: Op, tokens: Tokens, memory: Integers | None = None) -> list[Array]:
        with self._lock:
            self._states[op] = self._states.get(op, 0) + len(tokens)
            if op not in self._programs and self._states[op] > self.patience:
                self._programs[op] = LaneProgram(self, op)
        return self._programs.get(op, lambda _: Graph.inputs_of(self, op, tokens))(tokens)


def compiled(graph: Graph, *, at_once: bool = False) -> Graph:
    """The graph as a `CompiledGraph`, or unchanged if it is too large or has a NumPy-only op."""
    sizes = [graph.rows[op.name] * graph.shapes[op.name].width for op in graph.ops]
    if max(sizes) > _MOST_ELEMENTS or not all(map(can_emit, graph.ops[:-1])):
        return graph
    patience = 0 if at_once else _PATIENCE * len(sizes) / sum(sizes)
    return CompiledGraph(
        positions=graph.positions, vocabulary=graph.vocabulary, ops=graph.ops, patience=patience
    )
