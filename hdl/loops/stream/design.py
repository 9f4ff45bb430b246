# amaranth: UnusedElaboratable=no
"""The stream loop around either engine, and the choice between them for a target."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from loopwire.hdl.core import Core
from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.loops.folded import FoldedDesign
from loopwire.hdl.loops.stream import batch
from loopwire.hdl.loops.stream.axis import StreamCircuit, input_bits
from loopwire.hdl.loops.stream.folded import FoldedStream
from loopwire.hdl.loops.stream.unrolled import UnrolledStream
from loopwire.hdl.plan.workload import Options
from loopwire.hdl.ports import STREAM_PORTS, Exchange
from loopwire.hdl.resources import Resources, estimate, memory_cells
from loopwire.hdl.sizing import size_engine
from loopwire.hdl.target import Target
from loopwire.hdl.units.memory import MemoryShape
from loopwire.hdl.unrolled.rows import RowDatapath, rows_may_fit
from loopwire.machines.encoder.loop import WORD_BITS, StreamLoop
from loopwire.machines.loop import Outcome, Tokens
from loopwire.model.graph import Graph
from loopwire.model.scores import Scores

_LOOP_CELLS = {False: 350, True: 550}
"""The logic cells of the counters in the loop and its batch, by `Family.packs_registers`."""


def _beats(packets: Iterable[Tokens], lanes: int) -> list[int]:
    """The packets' AXI beats, each as one number with `tdata` in its low bits and `tlast` above."""
    beats = []
    for packet in packets:
        rows = packet.astype("<i2").reshape(-1, lanes)
        beats += [int.from_bytes(row.tobytes(), "little") for row in rows]
        beats[-1] |= 1 << WORD_BITS * lanes
    return beats


@dataclass(frozen=True, kw_only=True, eq=False)
class StreamDesign(Core):
    """What an encoder's designs share, whichever engine they have.

    `cycles_per_pass` is the interval between inputs. `resources` includes the memories that
    `hosted` adds for a board.
    """

    port_meanings = STREAM_PORTS

    loop: StreamLoop

    @property
    @abstractmethod
    def lanes(self) -> tuple[int, int]:
        """How many numbers a beat carries, in and out."""

    @property
    @abstractmethod
    def latency(self) -> int:
        """The clocks from an input's first beat to its output's last, if nothing stalls."""

    def hosted(self) -> batch.BatchCircuit:
        core = cast(StreamCircuit, self.create())
        return batch.BatchCircuit(core, self.target.family)

    @property
    def capacity(self) -> int:
        return batch.capacity(self.loop)

    @property
    def longest_stretch(self) -> int:
        return batch.batch_size(self.loop)

    @property
    def start_cycles(self) -> int:
        return self.latency - self.cycles_per_pass + batch.BatchCircuit.OVERHEAD

    @property
    def slowest_pass(self) -> int:
        return self.latency + batch.BatchCircuit.OVERHEAD

    def exchange(self, start: Tokens, limit: int, end: Outcome, **settings: Any) -> Exchange:
        given = self.loop.unpack_inputs(start).part(slice(end.passes))
        inputs = [rows[:length] for rows, length in zip(*given, strict=True)]
        return Exchange(
            passes=end.passes,
            offered={"s_axis": _beats(inputs, self.lanes[0])},
            sent={"m_axis": _beats(self.loop.unpack_outputs(end.tokens), self.lanes[1])},
        )

    def port_formats(self) -> dict[str, Any]:
        """The formats of both streams. An integer `n` stands for the real `n * scale + offset`."""
        graph, loop, layout = self.graph, self.loop, self.loop.layout
        inputs = {
            "shape": layout.get("input_shape"),
            "order": layout.get("axes"),
            "rows": loop.rows,
            "columns": loop.features,
            "values_per_beat": self.lanes[0],
            "bits": input_bits(graph),
            "may_end_early": loop.padded,
        }
        if not loop.takes_ids:
            scales = [spread / graph.input_limit for spread in layout.get("spread", ())]
            inputs |= {"scale": scales, "offset": layout.get("center")}
        outputs = {
            "shape": layout.get("output_shape"),
            "rows": loop.output_rows,
            "columns": loop.outputs,
            "values_per_beat": self.lanes[1],
            "bits": graph.shapes[graph.head.name].bits,
            "scale": cast(Scores, graph.head).step,
            "offset": 0,
        }
        return {"input": inputs, "output": outputs}

    def _with_loop(self, engine: Resources, own: list[MemoryShape], cells: float = 0) -> Resources:
        """The engine's resources, plus the loop's `own` memories and `cells`, and a batch's."""
        family = self.target.family
        memories = own + batch.batch_memories(self.loop, self.lanes, family)
        cells += _LOOP_CELLS[family.packs_registers] + sum(map(memory_cells, memories))
        blocks = sum(memory.blocks for memory in memories)
        return engine.plus(block_rams=blocks, luts=round(cells))

    def fits(self, target: Target) -> bool:
        return not compile_stream(self.graph, self.loop, target).resources.excess(target)

    def least_excess(self) -> dict[str, tuple[int, int]]:
        return self.resources.excess(self.target)


@dataclass(frozen=True, kw_only=True, eq=False)
class FoldedStreamDesign(StreamDesign, FoldedDesign):
    @property
    def lanes(self) -> tuple[int, int]:
        return 1, 1

    def create(self) -> FoldedStream:
        return FoldedStream(self.graph, self.loop, FoldedEngine(self.schedule))

    @property
    def _beat_counts(self) -> tuple[int, int]:
        return self.loop.rows * self.loop.features, self.loop.output_rows * self.loop.outputs

    @property
    def cycles_per_pass(self) -> int:
        return max(self.schedule.cycles + FoldedStream.TURNAROUND, *self._beat_counts)

    @property
    def latency(self) -> int:
        return self.schedule.cycles + sum(self._beat_counts) + FoldedStream.OVERHEAD

    @cached_property
    def resources(self) -> Resources:
        own = FoldedStream.memories(self.graph, self.loop, self.plan)
        return self._with_loop(estimate(self.plan), list(own))

    def details(self) -> dict[str, Any]:
        return super().details() | {"latency_cycles": self.latency}


@dataclass(frozen=True, kw_only=True, eq=False)
class UnrolledStreamDesign(StreamDesign):
    path: RowDatapath

    @property
    def lanes(self) -> tuple[int, int]:
        return self.loop.features, self.loop.outputs

    def create(self) -> UnrolledStream:
        return UnrolledStream(self.path)

    @property
    def cycles_per_pass(self) -> int:
        return self.graph.positions

    @property
    def latency(self) -> int:
        return self.graph.positions + self.path.latency + UnrolledStream.OVERHEAD

    @cached_property
    def resources(self) -> Resources:
        depth, width = UnrolledStream.queue(self.path)
        per_bit = 0.45 if self.target.family.lut_ram_depth else 1.7
        own = [UnrolledStream.buffer(self.path)]
        return self._with_loop(self.path.resources, own, per_bit * depth * width)

    def details(self) -> dict[str, Any]:
        return self.path.details() | {"latency_cycles": self.latency}

    def parts(self) -> dict[str, Any]:
        return self.path.parts()

    @property
    def choices(self) -> tuple[object, ...]:
        return self.loop, self.target.family, self.path.resources.multipliers


def _folded(graph: Graph, loop: StreamLoop, target: Target) -> FoldedStreamDesign:
    """Sizes the folded engine so that it fits together with the loop.

    The loop's memories depend on the array's shape, so they cannot be set aside beforehand. Instead
    the engine is sized again with less room, until both fit or the engine no longer does.
    """
    room = target
    while True:
        plan = size_engine(graph, room, Options(padded=loop.padded))
        design = FoldedStreamDesign(graph=graph, loop=loop, plan=plan, target=target)
        engine, whole = estimate(plan), design.resources
        if not whole.excess(target) or engine.excess(room):
            return design
        left = {
            name: min(
                getattr(room, name),
                getattr(target, name) - getattr(whole, name) + getattr(engine, name),
            )
            for name in ("block_rams", "luts")
        }
        room = replace(room, **left)


def compile_stream(
    graph: Graph, loop: StreamLoop, target: Target, engine: str = "auto"
) -> StreamDesign:
    if engine == "unrolled" or (engine == "auto" and rows_may_fit(graph, target.routable.luts)):
        path = RowDatapath(graph, loop, target.family, target.multipliers)
        design = UnrolledStreamDesign(graph=graph, loop=loop, path=path, target=target)
        if engine == "unrolled" or not design.resources.excess(target.routable):
            return design
    return _folded(graph, loop, target)
