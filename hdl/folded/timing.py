"""When a beat reaches each point of the pipeline, in clocks after it is issued."""

from collections.abc import Sequence

from loopwire.hdl.folded.center import Center
from loopwire.hdl.folded.decide import Decide
from loopwire.hdl.folded.elementwise import Activate, Combine, Requantize
from loopwire.hdl.folded.noise import Noise
from loopwire.hdl.folded.normalize import Normalize
from loopwire.hdl.folded.operands import SELECT_LATENCY
from loopwire.hdl.folded.store import Store
from loopwire.hdl.plan.jobs import Job
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.array import Array, PairedArray


def array_for(plan: Plan) -> type[Array]:
    return PairedArray if plan.shape.paired else Array


class Timing:
    """The sums of the stages' latencies. The wiring and the schedule both use them, and so agree.

    Each attribute is the clock on which the data that it names is ready. `stored`, `rows` and
    `decision` are the clocks on which results leave for each memory, for a norm or a softmax, and
    for the argmax.
    """

    def __init__(self, plan: Plan) -> None:
        self.fetched = Store.READ_LATENCY
        self.operands = self.fetched + SELECT_LATENCY
        array = array_for(plan).latency(
            plan.shape.depth, plan.work.left_bits, "array" in plan.in_logic
        )
        self.sums = self.operands + array
        self.requantized = self.sums + Requantize.latency(plan)
        self.combined = self.requantized + Combine.latency(plan)
        self.result = self.combined + Activate.latency(plan)

        jobs, places = plan.jobs, plan.placement.destinations
        self.decision = self._tap(jobs[-1:])
        self.logits = self.decision + Noise.latency(plan)
        self.token = self.logits + Decide.latency(plan)
        self.stored = {
            memory: self._tap(
                [
                    j
                    for j, p in zip(jobs, places, strict=True)
                    if memory in p and not p[memory].from_row_op
                ]
            )
            for memory in plan.placement.words
        }
        self.rows = self._tap([j for j, used in zip(jobs, plan.work.dividers, strict=True) if used])
        self.center = self.normalize = 0
        """The latencies of these two stages, from a row's last group in to its first group out."""
        if any(plan.work.dividers):
            self.center, self.normalize = Center.latency(plan), Normalize.latency(plan)

    def _tap(self, jobs: Sequence[Job]) -> int:
        """Results leave the pipeline after the last stage that any of these jobs uses."""
        if any(job.table is not None for job in jobs):
            return self.result
        return self.combined if any(job.side is not None for job in jobs) else self.requantized

    def read_start(self, memory: str) -> int:
        """When the memory's `Store` must get a beat, so that the word arrives as it is needed."""
        return (self.requantized if memory == "side" else self.fetched) - Store.READ_LATENCY

    def read_port(self, memory: str) -> int:
        """When the address for that beat reaches the RAM itself."""
        return self.read_start(memory) + Store.ADDRESS_LATENCY
