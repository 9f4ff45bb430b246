"""The first half of softmax and norm: subtract the row's maximum, its mean, or nothing."""

from operator import add
from typing import Any

from amaranth import Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from loopwire.hdl.folded.beats import Timeline, only
from loopwire.hdl.folded.replay import MASK_LATENCY, Replay, lane_mask
from loopwire.hdl.folded.stage import Stage, beat_layout, lanes
from loopwire.hdl.plan.jobs import Job
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.arithmetic import exceeds
from loopwire.hdl.units.memory import MemoryShape
from loopwire.hdl.units.pipeline import (
    Choice,
    delay,
    drive,
    lookup,
    register,
    registers,
    resize,
    signed_digits,
    tree,
    tree_depth,
)
from loopwire.model.arithmetic import limits
from loopwire.model.integer_ops import Attention, Norm

_MAXIMUM = "maximum"


def _center(job: Job) -> int | str | None:
    """What the job subtracts from each row: `_MAXIMUM`, the mean of so many columns, or nothing."""
    if isinstance(job.row_op, Norm):
        return len(job.segments[0]) if job.row_op.center else None
    return _MAXIMUM if isinstance(job.row_op, Attention) else None


def _mean_widths(plan: Plan) -> list[int]:
    return sorted({center for center in map(_center, plan.jobs) if isinstance(center, int)})


def _larger(a: Value, b: Value) -> Value:
    return Mux(exceeds(b, a), b, a)


class Center(Stage):
    """Queues each row until its maximum or its mean is known, and then subtracts that.

    An RMS norm subtracts nothing, so its rows pass in one clock. `o_beat` comes `MASK_LATENCY`
    clocks before `o`.
    """

    LEAD = MASK_LATENCY + 1
    MASKS = True

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=lanes(plan, In, self.bits(plan)),
            o_beat=Out(beat_layout(plan)),
            o=lanes(plan, Out, self.bits(plan) + 1),
        )

    @staticmethod
    def bits(plan: Plan) -> int:
        return max(job.bits for job in plan.jobs if isinstance(job.row_op, Norm | Attention))

    @staticmethod
    def holds(job: Job) -> bool:
        """Whether the job's rows wait in the queue."""
        return _center(job) is not None

    @staticmethod
    def mean_terms(plan: Plan) -> list[int]:
        """For each width of row, how many shifted copies of its sum are added to make its mean."""
        return [len(signed_digits(Norm.mean_factor(width))) for width in _mean_widths(plan)]

    @classmethod
    def _mean_latency(cls, plan: Plan) -> int:
        return tree_depth(max(cls.mean_terms(plan), default=1))

    @classmethod
    def _known(cls, plan: Plan) -> int:
        """The clocks from the last beat of a row until its maximum or its mean is known."""
        return MASK_LATENCY + 1 + tree_depth(plan.shape.lanes) + 1 + cls._mean_latency(plan) + 1

    @classmethod
    def latency(cls, plan: Plan) -> int:
        """The clocks from a row's last group in to its first group out."""
        return cls._known(plan) + 1 - MASK_LATENCY

    @classmethod
    def _queue(cls, plan: Plan) -> dict[str, int]:
        return {"bits": cls.bits(plan), "wait": cls._known(plan) - Replay.LATENCY - MASK_LATENCY}

    @classmethod
    def memories(cls, plan: Plan) -> list[MemoryShape]:
        return [Replay.memory(plan, **cls._queue(plan))] * any(map(cls.holds, plan.jobs))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        jobs, beat = self.plan.jobs, Timeline(m, self.beat, "early_beat")[1]
        held = [self.holds(job) for job in jobs]
        passed = [isinstance(job.row_op, Norm) and not self.holds(job) for job in jobs]
        o_beat, values = only(beat, lookup(m, self.beat.job, passed, "passes")), list(self.i)
        if any(held):
            beats = Timeline(m, only(beat, lookup(m, self.beat.job, held, "is_held")))
            late_beat, late = self._subtract(m, beats)
            passes = o_beat.valid if any(passed) else Const(0)
            o_beat = data.View(beat.shape(), Mux(passes, beat, late_beat))
            passes = delay(m, passes, MASK_LATENCY, "passing")
            values = [Mux(passes, *both) for both in zip(values, late, strict=True)]
        m.d.comb += self.o_beat.eq(Timeline(m, o_beat, "o_beat")[1])
        drive(m, self.o, registers(m, values, "centered"))
        return m

    def _subtract(self, m: Module, beats: Timeline) -> tuple[data.View, list[Value]]:
        """The beat and the values of the queued rows, after the subtraction."""
        plan, known = self.plan, self._known(self.plan)
        bits, lag = self.bits(plan), self._mean_latency(plan)
        values = list(zip(lane_mask(m, self, beats, 0), self.i, strict=True))
        folded = beats[MASK_LATENCY + 1 + tree_depth(plan.shape.lanes)]

        def fold(join: Any, neutral: int, width: int, name: str) -> Value:
            filler = Const(neutral, signed(bits))
            masked = registers(m, [Mux(real, value, filler) for real, value in values], name)
            group = tree(m, masked, join, f"{name}_tree")
            running = Signal(signed(width), name=f"row_{name}", reset_less=True)
            with m.If(folded.valid):
                m.d.sync += running.eq(Mux(folded.first_group, group, join(running, group)))
            return running

        widths = _mean_widths(plan)
        total = fold(add, 0, bits + ceil_log2(widths[-1]), "sum") if widths else None

        def build(center: int | str) -> Value:
            if isinstance(center, str):
                return delay(m, fold(_larger, limits(bits)[0], bits, "max"), lag, "row_max")
            assert total is not None
            digits = signed_digits(Norm.mean_factor(center))
            terms = [(total if sign > 0 else ~total).shift_left(power) for sign, power in digits]
            scaled = tree(m, terms, add, f"mean_of_{center}")
            scaled = delay(m, scaled, lag - tree_depth(len(terms)), f"mean_of_{center}")
            # Inverting a term leaves it 1 below its negative. The rounding constant adds that back.
            shift, missing = Norm.mean_shift(center), sum(1 << n for sign, n in digits if sign < 0)
            return resize((scaled + (missing + (1 << shift - 1))).shift_right(shift), bits)

        centers = Choice(m, beats[known - 2].job, list(map(_center, plan.jobs)), "kind")
        ending = beats[known - 1]
        center = register(m, centers.pick(build), "center", enable=ending.valid & ending.last_group)

        m.submodules.replay = replay = Replay(plan, **self._queue(plan))
        m.d.comb += [
            replay.push.eq(beats[MASK_LATENCY].valid),
            replay.beat.eq(beats[known - Replay.LATENCY]),
        ]
        drive(m, replay.i, self.i)
        return replay.o_beat, [value - center for value in replay.o]
