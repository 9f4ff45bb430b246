"""The second half of softmax and norm: total the row, and divide it by that or by its root."""

from operator import add
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.center import Center
from loopwire.hdl.folded.replay import MASK_LATENCY, Replay, lane_mask
from loopwire.hdl.folded.stage import NARROW_LATENCY, Stage, beat_layout, lanes, narrow, read_table
from loopwire.hdl.folded.store import Store
from loopwire.hdl.plan.jobs import Job
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.arithmetic import normalize
from loopwire.hdl.units.memory import READ_LATENCY, MemoryShape
from loopwire.hdl.units.multiplier import MULTIPLY_LATENCY, multiply
from loopwire.hdl.units.pipeline import (
    Choice,
    copy,
    delay,
    drive,
    lookup,
    register,
    registers,
    tree,
    tree_depth,
)
from loopwire.model.integer_ops import Attention, Norm

_DIVIDE_LATENCY = MULTIPLY_LATENCY + 1 + NARROW_LATENCY


def _total_range(job: Job) -> tuple[int, int] | None:
    """The least and the most that a row's sum of squares or of exponentials can be."""
    width = len(job.segments[0])
    if isinstance(job.row_op, Norm):
        largest = ((1 << job.bits) - 1) ** 2 if job.row_op.center else 1 << 2 * job.bits - 2
        return job.row_op.epsilon, job.row_op.epsilon + width * largest
    if isinstance(job.row_op, Attention):
        return int(job.row_op.exp[0]), width * int(job.row_op.exp.max())
    return None


class Normalize(Stage):
    """Queues each centered row while it adds up the squares or the exponentials, and then divides.

    It divides by multiplying with a reciprocal from a table. A row's groups need not arrive on
    consecutive clocks. `o_beat` comes `Store.LEAD` clocks before `o`.
    """

    LEAD = MASK_LATENCY
    MASKS = True

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=lanes(plan, In, Center.bits(plan) + 1),
            o_beat=Out(beat_layout(plan)),
            o=lanes(plan, Out, max(divider.bits for divider in plan.work.dividers if divider)),
        )

    @staticmethod
    def total_bits(plan: Plan) -> int:
        most = max(limits[1] for limits in map(_total_range, plan.jobs) if limits)
        return max(most.bit_length(), plan.work.reciprocals.index_bits + 1)

    @classmethod
    def _weighed(cls, plan: Plan) -> int:
        """The clocks from a beat until `_weigh` has its result."""
        return cls.LEAD + (1 + READ_LATENCY if plan.work.exps else 0) + 1

    @classmethod
    def _totalled(cls, plan: Plan) -> int:
        """The clocks from the last beat of a row until its total is known."""
        squaring = MULTIPLY_LATENCY if "square" in plan.work.lane_multipliers else 0
        return cls._weighed(plan) + squaring + tree_depth(plan.shape.lanes) + 1

    @classmethod
    def _known(cls, plan: Plan) -> int:
        """The clocks from the last beat of a row until the reciprocal of its total is known."""
        return cls._totalled(plan) + tree_depth(cls.total_bits(plan)) + 1 + READ_LATENCY + 1

    @classmethod
    def latency(cls, plan: Plan) -> int:
        """The clocks from a row's last group in to its first group out."""
        return cls._known(plan) + _DIVIDE_LATENCY - cls.LEAD

    @classmethod
    def _queue(cls, plan: Plan) -> dict[str, int]:
        norms = [job.bits + 1 for job in plan.jobs if isinstance(job.row_op, Norm)]
        return {
            "bits": max([plan.work.exps.bits, *norms]),
            "wait": cls._known(plan) - Replay.LATENCY - cls._weighed(plan),
        }

    @classmethod
    def memory(cls, plan: Plan) -> MemoryShape:
        return Replay.memory(plan, **cls._queue(plan))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, beats = self.plan, Timeline(m, self.beat)
        m.submodules.replay = replay = Replay(plan, **self._queue(plan))
        m.d.comb += [
            replay.push.eq(beats[self._weighed(plan)].valid),
            replay.beat.eq(beats[self._known(plan) - Replay.LATENCY]),
        ]
        drive(m, replay.i, self._weigh(m, beats))
        total = self._total(m, platform, beats, replay.i)
        factor, least_shift, extra_shift = self._invert(m, beats, total)

        products = [
            multiply(m, platform, value, factor, f"product_{n}", in_logic="divide" in plan.in_logic)
            for n, value in enumerate(replay.o)
        ]
        # A DSP block may lie far away, so the shifter gets a clock of its own.
        products = registers(m, [p.shift_right(least_shift - 1) for p in products], "arrived")
        extra_shift = delay(m, extra_shift, MULTIPLY_LATENCY, "extra_shift")
        shifted = [p >> copy(m, extra_shift, f"extra_shift_{n}") for n, p in enumerate(products)]
        out_beats = Timeline(m, replay.o_beat, "o_beat")
        done = READ_LATENCY + _DIVIDE_LATENCY
        widths = [divider.bits if divider else None for divider in plan.work.dividers]
        bits = Choice(m, out_beats[done - 3].job, widths, "bits")
        drive(m, self.o, narrow(m, shifted, bits, "quotient"))
        m.d.comb += self.o_beat.eq(out_beats[done - Store.LEAD])
        return m

    def _is_norm(self, m: Module, beats: Timeline, clock: int, name: str) -> Value:
        roots = [divider.root if divider else None for divider in self.plan.work.dividers]
        return lookup(m, beats[clock - 1].job, roots, name)

    def _weigh(self, m: Module, beats: Timeline) -> list[Value]:
        """The values to divide: a softmax's exponentials, or a norm's row. Masked lanes are 0."""
        exps, last = self.plan.work.exps, self._weighed(self.plan) - 1
        values = list(self.i)
        if exps:
            number = lookup(m, beats[self.LEAD].job, exps.numbers, "exp_number")
            is_norm = self._is_norm(m, beats, last, "keeps_row")
            for lane, value in enumerate(self.i):
                # The index is a negative number's low bits, so entry 1 is the lowest score in the
                # table. Any lower score gets that entry too.
                index = Mux(value <= -(1 << exps.index_bits), 1, value & (1 << exps.index_bits) - 1)
                index = register(m, index, f"exp_index_{lane}")
                exp = read_table(m, self.plan, exps, number, index, f"exp_{lane}")
                values[lane] = Mux(is_norm, delay(m, value, last - self.LEAD, f"row_{lane}"), exp)
        mask = lane_mask(m, self, beats, last - MASK_LATENCY)
        masked = [Mux(real, value, 0) for real, value in zip(mask, values, strict=True)]
        return registers(m, masked, "weight")

    def _total(self, m: Module, platform: Any, beats: Timeline, weights: list[Value]) -> Value:
        """The row's running sum. A softmax shares a norm's squarer, by multiplying with 1."""
        plan, terms = self.plan, list(weights)
        if "square" in plan.work.lane_multipliers:
            is_norm = self._is_norm(m, beats, self._weighed(plan), "squares")
            in_logic = "square" in plan.in_logic
            terms = [
                multiply(m, platform, w, Mux(is_norm, w, 1), f"square_{lane}", in_logic=in_logic)
                for lane, w in enumerate(weights)
            ]
        group = tree(m, [term[:-1] for term in terms], add, "total_tree")
        clock = self._totalled(plan) - 1
        starts = [
            job.row_op.epsilon if isinstance(job.row_op, Norm) else 0 if divider else None
            for job, divider in zip(plan.jobs, plan.work.dividers, strict=True)
        ]
        start = lookup(m, beats[clock - 1].job, starts, "epsilon")
        total = Signal(self.total_bits(plan), reset_less=True)
        with m.If(beats[clock].valid):
            m.d.sync += total.eq(Mux(beats[clock].first_group, start, total) + group)
        return total

    def _invert(self, m: Module, beats: Timeline, total: Value) -> tuple[Value, int, Value]:
        """The reciprocal of the total or of its root, as a factor and a right shift.

        The shift is a constant plus a signal. The factor and that signal stay stable while the row
        leaves the queue.
        """
        plan, tables = self.plan, self.plan.work.reciprocals
        mantissa, zeros = normalize(m, total, "mantissa")
        clock = self._totalled(plan) + len(zeros)
        lead = (len(total) - 1 - zeros)[: len(zeros)]
        job = beats[clock - 1].job
        even, odd = (lookup(m, job, tables.numbers[n::2], f"reciprocal_{n}") for n in range(2))
        number = register(m, Mux(lead[0], odd, even), "reciprocal_number")
        fraction = register(m, mantissa[-1 - tables.index_bits : -1], "fraction")
        factor = read_table(m, plan, tables, number, fraction, "reciprocal")

        shifts = [
            divider.shift + (bound.bit_length() - 1 >> divider.root)
            for divider, bounds in zip(
                plan.work.dividers, map(_total_range, plan.jobs), strict=True
            )
            if divider and bounds
            for bound in bounds
        ]
        exponent = register(m, Mux(self._is_norm(m, beats, clock, "root"), lead[1:], lead), "power")
        offsets = [
            divider.shift - min(shifts) if divider else None for divider in plan.work.dividers
        ]
        extra = exponent + lookup(m, beats[clock].job, offsets, "shift_offset")
        extra = extra.as_unsigned()[: (max(shifts) - min(shifts)).bit_length()]
        extra = delay(m, extra, READ_LATENCY, "shift")

        ending = beats[clock + 1 + READ_LATENCY]
        load = ending.valid & ending.last_group
        return (
            register(m, factor, "factor", enable=load),
            min(shifts),
            register(m, extra, "factor_shift", enable=load),
        )
