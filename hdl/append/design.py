# amaranth: UnusedElaboratable=no
"""The folded engine in the append loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from loopwire.hdl.append.loop import AppendLoop, ContextLoop
from loopwire.hdl.append.pencil_loop import PencilLoop
from loopwire.hdl.design import Design
from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.plan.jobs import Job
from loopwire.hdl.plan.plan import Loop
from loopwire.hdl.ports import APPEND_PORTS, PENCIL_PORTS
from loopwire.hdl.sizing import size_engine
from loopwire.hdl.target import Target
from loopwire.machines.machine import Guard
from loopwire.machines.pencil import Pencil
from loopwire.model.decoding import require_causal, require_decoder
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Embed


@dataclass(frozen=True, kw_only=True, eq=False)
class ContextDesign(Design):
    """A pass takes the same cycles at every position."""

    guards: Sequence[Guard] = ()

    @property
    def cycles_per_pass(self) -> int:
        return self.schedule.cycles + ContextLoop.TURNAROUND

    @property
    def start_cycles(self) -> int:
        return ContextLoop.TURNAROUND - 1

    @staticmethod
    def useful_work(job: Job) -> int:
        """As a mean over the context, half of the cache is hidden. An embedding picks a column."""
        assert job.product is not None
        if isinstance(job.product.left, Embed):
            return sum(map(len, job.segments)) * len(job.product.left.fields)
        return Design.useful_work(job) // (2 if job.product.weight is None else 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class AppendDesign(ContextDesign):
    port_meanings = APPEND_PORTS

    @property
    def choices(self) -> tuple[object, ...]:
        return "append", *super().choices

    def create(self) -> AppendLoop:
        return AppendLoop(FoldedEngine(self.schedule))


@dataclass(frozen=True, kw_only=True, eq=False)
class PencilDesign(ContextDesign):
    """`cycles_per_pass` leaves out the reduction that follows a `ret`."""

    port_meanings = PENCIL_PORTS

    pencil: Pencil
    stop_token: int

    @cached_property
    def slowest_pass(self) -> int:
        positions = self.graph.positions
        return self.cycles_per_pass + PencilLoop.reduction_clocks(positions, positions)

    @property
    def choices(self) -> tuple[object, ...]:
        return self.pencil, self.stop_token, *super().choices

    def create(self) -> PencilLoop:
        return PencilLoop(FoldedEngine(self.schedule), self.pencil, self.stop_token)


def compile_pencil(graph: Graph, pencil: Pencil, stop_token: int, target: Target) -> PencilDesign:
    require_causal(graph, "a model with PENCIL")
    plan = size_engine(graph, target, loop=Loop.PENCIL)
    return PencilDesign(graph=graph, plan=plan, target=target, pencil=pencil, stop_token=stop_token)


def compile_append(graph: Graph, target: Target) -> AppendDesign:
    require_decoder(graph)
    plan = size_engine(graph, target, loop=Loop.APPEND)
    return AppendDesign(graph=graph, plan=plan, target=target)
