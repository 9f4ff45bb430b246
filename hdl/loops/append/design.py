# amaranth: UnusedElaboratable=no
"""The folded engine in the append loop."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.loops.append.loop import AppendCircuit, ContextCircuit
from loopwire.hdl.loops.append.pencil_loop import PencilCircuit
from loopwire.hdl.loops.folded import FoldedDesign
from loopwire.hdl.plan.jobs import Job
from loopwire.hdl.plan.workload import Options
from loopwire.hdl.ports import APPEND_PORTS, PENCIL_PORTS
from loopwire.hdl.sizing import size_engine
from loopwire.hdl.target import Target
from loopwire.machines.pencil.loop import Pencil, PencilLoop
from loopwire.machines.text.loop import AppendLoop
from loopwire.model.decoding import require_causal, require_decoder
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Embed


@dataclass(frozen=True, kw_only=True, eq=False)
class ContextDesign(FoldedDesign):
    """A pass attends only to the positions that exist, so its cycles depend on its position."""

    passes_vary = True

    def cycles_at(self, position: int) -> int:
        return self.schedule.at(position).cycles + ContextCircuit.TURNAROUND

    @cached_property
    def cycles_per_pass(self) -> int:
        """The mean over the passes that fill the context."""
        return round(fmean(map(self.cycles_at, range(max(1, self.capacity - 1)))))

    @cached_property
    def slowest_pass(self) -> int:
        return self.cycles_at(self.capacity - 1)

    @property
    def start_cycles(self) -> int:
        return ContextCircuit.TURNAROUND - 1

    def details(self) -> dict[str, Any]:
        return super().details() | {"context_tokens": self.capacity}

    def parts(self) -> dict[str, Any]:
        spans = [{"positions": n, "cycles": self.cycles_at(n - 1)} for n in self.plan.spans]
        return super().parts() | {"spans": spans}

    @staticmethod
    def useful_work(job: Job) -> int:
        """As a mean over the context, half of the cache is hidden. An embedding picks a column."""
        assert job.product is not None
        if isinstance(job.product.left, Embed):
            return sum(map(len, job.segments)) * len(job.product.left.fields)
        return FoldedDesign.useful_work(job) // (2 if job.product.weight is None else 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class AppendDesign(ContextDesign):
    port_meanings = APPEND_PORTS
    loop = AppendLoop()

    def create(self) -> AppendCircuit:
        return AppendCircuit(FoldedEngine(self.schedule))


@dataclass(frozen=True, kw_only=True, eq=False)
class PencilDesign(ContextDesign):
    """`cycles_per_pass` leaves out the reduction that follows a `ret`."""

    port_meanings = PENCIL_PORTS

    pencil: Pencil
    stop_token: int

    @cached_property
    def slowest_pass(self) -> int:
        positions = self.graph.positions
        return self.cycles_at(positions - 1) + PencilCircuit.reduction_clocks(positions, positions)

    @property
    def loop(self) -> PencilLoop:
        return PencilLoop(pencil=self.pencil, stop=self.stop_token)

    def create(self) -> PencilCircuit:
        return PencilCircuit(FoldedEngine(self.schedule), self.pencil, self.stop_token)


def compile_pencil(graph: Graph, loop: PencilLoop, target: Target) -> PencilDesign:
    require_causal(graph, "a model with PENCIL")
    plan = size_engine(graph, target, Options(appends=True))
    return PencilDesign(
        graph=graph, plan=plan, target=target, pencil=loop.pencil, stop_token=loop.stop
    )


def compile_append(graph: Graph, loop: AppendLoop, target: Target) -> AppendDesign:
    require_decoder(graph)
    plan = size_engine(graph, target, Options(appends=True, samples=True))
    return AppendDesign(graph=graph, plan=plan, target=target)
