"""The clock on which each job starts: as early as its operands and the write ports allow."""

import numpy as np

from loopwire.hdl.folded.center import Center
from loopwire.hdl.folded.noise import Noise
from loopwire.hdl.folded.sequencer import Sequencer
from loopwire.hdl.folded.store import Store
from loopwire.hdl.folded.stream_feed import StreamFeed
from loopwire.hdl.folded.timing import Timing
from loopwire.hdl.plan.jobs import LEFT_ROLES, Role, Tensor
from loopwire.hdl.plan.parameters import Parameters
from loopwire.hdl.plan.plan import Plan
from loopwire.model.op import Integers


class Schedule:
    """A static schedule, in clocks from the first beat of a pass.

    `starts` has each job's first clock, and `waits` the idle clocks before it. Streamed weights are
    assumed to arrive in time. If they are late, beats only move further apart, so no job reads a
    result too early.

    A decoder has a schedule for each `span` of its plan. The default is the whole context.
    """

    def __init__(self, plan: Plan, span: int | None = None) -> None:
        self.plan, self.timing = plan, Timing(plan)
        self.groups, self.chunks = plan.counts(span or plan.work.positions)
        self._by_span = {span or plan.work.positions: self}
        self.starts: list[int] = []
        self.waits: list[int] = []
        self._readable: dict[tuple[Role, Tensor], Integers] = {}
        """For each tensor, when each row can be read. A decoder has one row, so there it is each
        group."""
        self._half_written: set[tuple[Role, Tensor]] = set()
        self._port_free: dict[str, int] = {}
        self._row_unit = (-1, 0)
        """When the latest row finished entering `Normalize`, and how many groups it had."""
        end = 0
        for index, job in enumerate(plan.jobs):
            beats = job.rows * self.groups[index] * self.chunks[index]
            start = max(end + max(0, Sequencer.SHORTEST_JOB - beats), *self._bounds(index))
            self.starts.append(start)
            self.waits.append(start - end)
            self._record(index)
            end = start + beats

    def at(self, position: int) -> "Schedule":
        """The schedule of the pass whose last row is at this position."""
        span = next(span for span in self.plan.spans if position < span)
        if span not in self._by_span:
            self._by_span[span] = Schedule(self.plan, span)
        return self._by_span[span]

    def waits_by_span(self) -> list[list[int]]:
        return [self.at(span - 1).waits for span in self.plan.spans]

    def issued(self, index: int, rows: Integers | int, groups: Integers | int) -> Integers:
        """The clocks from job `index`'s start to the beats that finish these groups of these rows.

        Rows are counted from the job's first.
        """
        job, count, chunks = self.plan.jobs[index], self.groups[index], self.chunks[index]
        by_group = self.plan.work.by_group(job)
        order = groups * job.rows + rows if by_group else rows * count + groups
        return np.asarray((order + 1) * chunks - 1)

    def _centered(self, index: int, rows: Integers | int, groups: Integers | int) -> Integers:
        """The clocks from the job's start until these results enter `Normalize`."""
        if not Center.holds(self.plan.jobs[index]):
            return self.issued(index, rows, groups) + self.timing.rows + 1
        whole = self.issued(index, rows, self.groups[index] - 1)
        return whole + self.timing.rows + self.timing.center + groups

    def written(
        self, index: int, memory: str, rows: Integers | int, groups: Integers | int
    ) -> Integers:
        """The clocks from the job's start until these results are at the memory's write port."""
        if self.plan.placement.destinations[index][memory].from_row_op:
            whole = self._centered(index, rows, self.groups[index] - 1)
            return whole + self.timing.normalize + groups + Store.WRITE_LATENCY
        return self.issued(index, rows, groups) + self.timing.stored[memory] + Store.WRITE_LATENCY

    def decided(self, rows: Integers | int) -> Integers:
        """The clocks of the pass on which these rows' tokens are written."""
        return self.starts[-1] + self.issued(-1, rows, self.groups[-1] - 1) + self.timing.token

    def _bounds(self, index: int) -> list[int]:
        """The earliest start that each of the job's operands and resources allows."""
        job, groups = self.plan.jobs[index], self.groups[index]
        bounds = [0]
        for role, tensor in job.reads():
            readable = self._readable[role, tensor] - self.timing.read_port(role.memory)
            if role in (*LEFT_ROLES, Role.SIDE):
                first_read = self._first_reads(index, role, tensor)
                readable = (
                    readable[: len(readable) - job.later_rows][-len(first_read) :] - first_read
                )
            bounds.append(int(readable.max()))
        for memory in self.plan.placement.destinations[index]:
            first_write = self.written(index, memory, 0, 0)
            bounds.append(self._port_free.get(memory, 0) - int(first_write))
        if self.plan.work.dividers[index]:
            # `Normalize` takes in one row at a time, and sends out one at a time.
            entered, width = self._row_unit
            bounds.append(entered + 1 - int(self._centered(index, 0, 0)))
            bounds.append(entered + width - int(self._centered(index, 0, groups - 1)))
        if self.plan.work.samples and job is self.plan.jobs[-1]:
            each = np.arange(groups)
            asked = Sequencer.LATENCY + self.issued(index, 0, each) + self.timing.decision
            ready = Noise.ready((each + 1) * self.plan.shape.lanes)
            bounds.append(int((ready - asked).max()) + Noise.LEAD)
        return bounds

    def _first_reads(self, index: int, role: Role, tensor: Tensor) -> Integers:
        """The clocks from the job's start to its first read of each row or group in `_readable`."""
        if self.plan.work.appends:
            each = np.arange(len(self._readable[role, tensor]))
            if role in LEFT_ROLES:
                return each // self.plan.placement.tilings[role, tensor].groups
            return self.issued(index, 0, each)
        first_results = self.issued(index, np.arange(self.plan.jobs[index].rows), 0)
        return first_results - (self.chunks[index] - 1 if role in LEFT_ROLES else 0)

    def _record(self, index: int) -> None:
        """Notes when the job's results can be read, and when it frees the write ports."""
        job, start, last = self.plan.jobs[index], self.starts[index], self.groups[index] - 1
        appends = self.plan.work.appends
        for memory, place in self.plan.placement.destinations[index].items():
            rows, groups = np.arange(job.rows), np.arange(last + 1) if appends else last
            done = start + self.written(index, memory, rows, groups) + 1
            if appends and place.first_group:
                # The heads write one tensor in turn, so keep the earlier heads' times.
                earlier = self._readable[place.role, place.tensor][: place.first_group]
                done = np.concatenate([earlier, done])
            self._port_free[memory] = int(done[-1])
            if (place.role, place.tensor) in self._half_written:
                done = np.concatenate([self._readable[place.role, place.tensor], done])
            if job.later_rows:
                self._half_written.add((place.role, place.tensor))
            self._readable[place.role, place.tensor] = done
        if self.plan.work.dividers[index]:
            self._row_unit = start + int(self._centered(index, job.rows - 1, last)), last + 1

    @property
    def cycles(self) -> int:
        """The clocks from the engine's `start` to its `done`; an estimate if weights are
        streamed."""
        unstalled = Sequencer.LATENCY + int(self.decided(self.plan.jobs[-1].rows - 1))
        return unstalled + sum(self.stalls())

    def stalls(self) -> list[int]:
        """The clocks that each job waits for streamed weights, if a word is offered on every clock.

        Each record of the stream loads while the one before it is in use, so a job waits only where
        loading takes longer than using.
        """
        stalls = [0] * len(self.plan.jobs)
        if not self.plan.work.streamed:
            return stalls
        parameters = Parameters(self.plan)
        for index, job in enumerate(self.plan.jobs):
            chunks, scales = self.chunks[index], parameters.scale_counts[index]
            use = job.rows * self.groups[index] * chunks // max(1, scales)
            scales_arrive = chunks + self.timing.sums + parameters.scale_pieces
            for count, words in parameters.records[index]:
                weights_arrive = StreamFeed.RESUME_CLOCKS + parameters.record_pieces(words)
                stalls[index] += count * max(0, weights_arrive - use, scales_arrive - use)
        return stalls
