"""The engine's control unit, which walks through the jobs and issues one beat per clock."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.stage import beat_layout
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.pipeline import lookup, register


class _Counter:
    """Counts from `low` to `high` and wraps. `load` restarts it with new bounds.

    `first` and `last` are registers, which keeps the comparisons off the critical path.
    """

    def __init__(self, m: Module, like: Value, low: Value, high: Value, load: Value, name: str):
        self.value = Signal(len(like), name=name, reset_less=True)
        self.first = Signal(name=f"first_{name}", reset_less=True)
        self.last = Signal(name=f"last_{name}", reset_less=True)
        self.step = Signal(name=f"step_{name}")
        start = register(m, low, f"lowest_{name}", enable=load)
        end = register(m, high, f"highest_{name}", enable=load)
        with m.If(load):
            m.d.sync += [self.value.eq(low), self.first.eq(1), self.last.eq(low == high)]
        with m.Elif(self.step & self.last):
            m.d.sync += [self.value.eq(start), self.first.eq(1), self.last.eq(self.first)]
        with m.Elif(self.step):
            following = self.value + 1
            m.d.sync += [self.value.eq(following), self.first.eq(0), self.last.eq(following == end)]


class Sequencer(wiring.Component):
    """After `start`, idles for each job's wait and then issues the job's beats.

    `waits` has each job's wait, for each of the plan's spans. A decoder's beats are all in the row
    at `position`, which also selects the span. If weights are streamed, a beat that needs a new
    record of the stream stalls until `scales_ready`, and then pulses `scales_taken`.
    """

    LATENCY = 2
    """The clocks from `start` to the first beat, if the first job has no wait."""

    SHORTEST_JOB = 2
    """The fewest clocks for a job and its wait. Looking up the next job's settings takes that
    long."""

    def __init__(self, plan: Plan, waits: Sequence[Sequence[int]]) -> None:
        self._plan, self._waits = plan, waits
        super().__init__(
            {
                "start": In(1),
                "scales_ready": In(1, init=1),
                "scales_taken": Out(1),
                "beat": Out(beat_layout(plan)),
                **({"position": In(range(plan.work.positions))} if plan.work.appends else {}),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, jobs, positions = self._plan, self._plan.jobs, self._plan.work.positions
        beat = Signal.like(self.beat, name="issue")
        upcoming = Signal.like(beat.job)
        load = Signal()

        def setting(name: str, entries: Sequence[int | None]) -> Value:
            return lookup(m, upcoming, entries, f"next_{name}")

        def flag(name: str, entries: Sequence[bool]) -> Value:
            return register(m, setting(name, entries), name, enable=load)

        zero = Value.cast(0)
        last_row = setting("last_row", [positions - 1 - job.later_rows for job in jobs])
        chunks, groups, next_wait, at_once = self._by_span(m, upcoming, load)
        first_row = setting("first_row", [positions - job.rows - job.later_rows for job in jobs])
        if plan.work.appends:
            first_row = last_row = self.position
        chunk = _Counter(m, beat.chunk, zero, chunks, load, "chunk")
        group = _Counter(m, beat.group, zero, groups, load, "group")
        row = _Counter(m, beat.row, first_row, last_row, load, "row")
        by_group = flag("by_group", [plan.work.by_group(job) for job in jobs])
        has_scales = flag("has_scales", [plan.work.streamed and bool(j.product) for j in jobs])
        per_row = flag("per_row", [bool(job.product and job.product.per_row) for job in jobs])
        is_final = flag("is_final", [job is jobs[-1] for job in jobs])

        active = Signal()
        wait = Signal(range(max(map(max, self._waits)) + 2))
        new_scales = has_scales & (per_row | row.first & (by_group | group.first))
        takes_scales = new_scales & chunk.first
        go = active & (self.scales_ready | ~takes_scales)
        result = go & chunk.last
        finishing = result & group.last & row.last
        m.d.comb += [
            chunk.step.eq(go),
            group.step.eq(result & (row.last | ~by_group)),
            row.step.eq(result & (group.last | by_group)),
            load.eq(self.start | finishing & ~is_final),
            self.scales_taken.eq(go & takes_scales),
        ]
        with m.If(load):
            m.d.sync += [
                upcoming.eq(Mux(upcoming == len(jobs) - 1, 0, upcoming + 1)),
                wait.eq(next_wait),
                active.eq(at_once),
            ]
        with m.Elif(finishing):
            m.d.sync += active.eq(0)
        with m.Elif(wait != 0):
            m.d.sync += [wait.eq(wait - 1), active.eq(wait == 1)]

        m.d.comb += [
            beat.valid.eq(go),
            beat.job.eq(register(m, upcoming, "job", enable=load)),
            beat.row.eq(row.value),
            beat.group.eq(group.value),
            beat.chunk.eq(chunk.value),
            beat.first_chunk.eq(chunk.first),
            beat.last_chunk.eq(chunk.last),
            beat.first_group.eq(group.first),
            beat.last_group.eq(group.last),
            beat.first_row.eq(row.first),
            beat.new_scales.eq(new_scales),
            self.beat.eq(Timeline(m, beat)[1]),
        ]
        return m

    def _by_span(self, m: Module, upcoming: Value, load: Value) -> list[Value]:
        """The upcoming job's last chunk, last group and wait, and whether that wait is zero."""
        plan = self._plan
        per_span = [
            [(c - 1, g - 1, w, w == 0) for g, c, w in zip(*plan.counts(span), waits, strict=True)]
            for span, waits in zip(plan.spans, self._waits, strict=True)
        ]
        index, entries = upcoming, per_span[0]
        if len(plan.spans) > 1:
            # Many jobs have the same settings in every span, and share a row of the tables.
            per_job = list(zip(*per_span, strict=True))
            rows = list(dict.fromkeys(per_job))
            following = [rows.index(each) for each in (*per_job[1:], per_job[0])]
            row = Signal(range(len(rows)), name="settings_row")
            next_row = lookup(m, upcoming, following, "following_row")
            with m.If(load):
                m.d.sync += row.eq(next_row)
            numbers = [position // plan.spans[0] for position in range(plan.work.positions)]
            span = lookup(m, self.position, numbers, "span")
            padding = (1 << len(span)) - len(plan.spans)
            index = Cat(span, row)
            entries = [entry for each in rows for entry in (*each, *each[-1:] * padding)]
        columns = zip(
            ("chunks", "groups", "wait", "at_once"), zip(*entries, strict=True), strict=True
        )
        return [lookup(m, index, column, f"next_{name}") for name, column in columns]
