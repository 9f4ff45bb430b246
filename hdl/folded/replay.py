"""What `Center` and `Normalize` share: a queue for rows, and the mask of the lanes that count."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.stage import Stage, beat_layout, lanes
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.memory import READ_LATENCY, MemoryShape, Ram, pack, unpack
from loopwire.hdl.units.pipeline import divide, drive, lookup, registers
from loopwire.model.integer_ops import Attention


class Replay(Stage):
    """A queue that holds a row's groups until its maximum, its mean or its total is known.

    When a row's last beat arrives on `beat`, the queue sends that row out on consecutive clocks.
    `o_beat` starts `LEAD + 1` clocks after `beat`, and `o` follows it by `READ_LATENCY` clocks.
    """

    LEAD = 1
    LATENCY = LEAD + 1 + READ_LATENCY

    def __init__(self, plan: Plan, *, bits: int, wait: int) -> None:
        self._shape = self.memory(plan, bits=bits, wait=wait)
        super().__init__(
            plan,
            push=In(1),
            i=lanes(plan, In, bits),
            o_beat=Out(beat_layout(plan)),
            o=lanes(plan, Out, bits),
        )

    @staticmethod
    def memory(plan: Plan, *, bits: int, wait: int) -> MemoryShape:
        """The queue's RAM. It holds the longest row, and what else is pushed in the `wait` clocks
        between that row's last `push` and its `beat`."""
        longest = max(n for n, used in zip(plan.groups, plan.work.dividers, strict=True) if used)
        return plan.ram(
            1 << ceil_log2(longest + wait + Replay.LATENCY - 1), plan.shape.lanes * bits
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self._shape)
        bits, out = len(self.i[0]), self.o_beat
        head, tail = Signal.like(ram.read_address), Signal.like(ram.write_address)
        m.d.sync += [tail.eq(tail + self.push), head.eq(head + out.valid)]
        m.d.comb += [
            ram.write_enable.eq(self.push),
            ram.write_address.eq(tail),
            ram.write_data[0].eq(pack(self.i, bits)),
            ram.read_address.eq(head),
        ]
        drive(m, self.o, unpack(ram.read_data[0], bits))

        # The row and the group are counted again here, so earlier stages need not carry them.
        plan, go = self.plan, Timeline(m, self.beat)[self.LEAD]
        used = plan.work.dividers
        first_rows = [
            plan.work.positions - j.rows if u else None
            for j, u in zip(plan.jobs, used, strict=True)
        ]
        first_row = lookup(m, self.beat.job, first_rows, "first_row")
        last_groups = [count - 1 if u else None for count, u in zip(plan.groups, used, strict=True)]
        last_group = lookup(m, self.beat.job, last_groups, "last_group")
        if len(plan.spans) > 1:
            last_group = go.group
        left = Signal(len(last_group), reset_less=True)
        row = go.row if plan.work.appends else Mux(go.first_row, first_row, out.row + 1)
        with m.If(go.valid & go.last_group):
            m.d.sync += [
                out.valid.eq(1),
                out.job.eq(go.job),
                out.row.eq(row),
                out.first_row.eq(go.first_row),
                out.group.eq(0),
                out.first_group.eq(1),
                out.last_group.eq(go.first_group),
                left.eq(last_group),
            ]
        with m.Elif(out.last_group):
            m.d.sync += out.valid.eq(0)
        with m.Else():
            m.d.sync += [
                out.group.eq(out.group + 1),
                out.first_group.eq(0),
                out.last_group.eq(left == 1),
                left.eq(left - 1),
            ]
        return m


MASK_LATENCY = 2


def lane_mask(m: Module, stage: Stage, beats: Timeline, start: int) -> list[Value]:
    """A bit for each lane of `beats[start]`, `MASK_LATENCY` clocks later.

    It is 0 where the lane is padding, or a key that attention must not see.
    """
    plan = stage.plan
    beat, later = beats[start], beats[start + 1]
    causal = [isinstance(job.row_op, Attention) and job.row_op.causal for job in plan.jobs]
    # A causal mask hides the padding too, wherever the row ends.
    every = (1 << plan.shape.lanes) - 1
    tails = [
        None if not used else every if masked else plan.shape.real_lanes(job.segments)
        for job, used, masked in zip(plan.jobs, plan.work.dividers, causal, strict=True)
    ]
    tail = lookup(m, beat.job, tails, "tail")
    mask = [tail.bit_select(lane, 1) | ~later.last_group for lane in range(plan.shape.lanes)]
    if set(tails) <= {None, every}:
        mask = [Const(1)] * plan.shape.lanes

    def up_to(last: Value, jobs: list[bool], name: str) -> list[Value]:
        """The mask, with the keys after position `last` also hidden in these jobs."""
        applies = lookup(m, beat.job, jobs, f"{name}_applies")
        group, last_lane = divide(m, last, plan.shape.lanes, name)
        return [
            real & (~applies | (later.group < group) | (later.group == group) & (last_lane >= lane))
            for lane, real in enumerate(mask)
        ]

    if any(causal):
        mask = up_to(beat.row, causal, "diagonal")
    if plan.work.padded:
        attends = [isinstance(job.row_op, Attention) for job in plan.jobs]
        mask = up_to(stage.last_key, attends, "last_key")
    return registers(m, mask, "counts")
