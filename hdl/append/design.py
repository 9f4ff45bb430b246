# amaranth: UnusedElaboratable=no
"""The folded engine in the append loop."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopwire.hdl.append.loop import AppendLoop
from loopwire.hdl.design import Design
from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.plan.jobs import Job
from loopwire.hdl.ports import APPEND_PORTS
from loopwire.hdl.sizing import size_engine
from loopwire.hdl.target import Target
from loopwire.machines.machine import Guard
from loopwire.model.decoding import require_decoder
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Embed


@dataclass(frozen=True, kw_only=True, eq=False)
class AppendDesign(Design):
    """A pass takes the same cycles at every position."""

    port_meanings = APPEND_PORTS

    guards: Sequence[Guard] = ()

    @property
    def cycles_per_pass(self) -> int:
        return self.schedule.cycles + AppendLoop.TURNAROUND

    @property
    def start_cycles(self) -> int:
        return AppendLoop.TURNAROUND - 1

    @staticmethod
    def useful_work(job: Job) -> int:
        """As a mean over the context, half of the cache is hidden. An embedding picks a column."""
        assert job.product is not None
        if isinstance(job.product.left, Embed):
            return sum(map(len, job.segments)) * len(job.product.left.fields)
        return Design.useful_work(job) // (2 if job.product.weight is None else 1)

    @property
    def choices(self) -> tuple[object, ...]:
        return "append", *super().choices

    def create(self) -> AppendLoop:
        return AppendLoop(FoldedEngine(self.schedule))


def compile_append(graph: Graph, target: Target) -> AppendDesign:
    require_decoder(graph)
    return AppendDesign(graph=graph, plan=size_engine(graph, target, appends=True), target=target)
