"""The first half of softmax and norm: subtract the row's maximum, its mean, or nothing."""

from operator import add
from typing import Any

from amaranth import Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.replay import MASK_LATENCY, Replay, lane_mask
from loopwire.hdl.folded.stage import Stage, beat_layout, lanes
from loopwire.hdl.plan.jobs import Job
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.arithmetic import round_half
from loopwire.hdl.units.memory import MemoryShape
from loopwire.hdl.units.pipeline import (
    Choice,
    delay,
    drive,
    register,
    registers,
    resize,
    signed_digits,
    tree,
    tree_depth,
)
from loopwire.model.arithmetic import limits
from loopwire.model.integer_ops import Attention, Norm

_MAXIMUM, _NOTHING = "maximum", "nothing"


def _center(job: Job) -> int | str | None:
    """What the job subtracts. A number is the mean of so many columns."""
    if isinstance(job.row_op, Norm):
        return len(job.segments[0]) if job.row_op.center else _NOTHING
    return _MAXIMUM if isinstance(job.row_op, Attention) else None


def _mean_widths(plan: Plan) -> list[int]:
    return sorted({center for center in map(_center, plan.jobs) if isinstance(center, int)})


def _larger(a: Value, b: Value) -> Value:
    return Mux(b > a, b, a)


class Center(Stage):
    """Rows may come in with gaps; they go out unbroken. `o_beat` leads `o` by `LEAD` too."""

    LEAD = MASK_LATENCY

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=lanes(plan, In, self.bits(plan)),
            o_beat=Out(beat_layout(plan)),
            o=lanes(plan, Out, self.bits(plan) + 1),
        )

    @staticmethod
    def bits(plan: Plan) -> int:
        return max(job.bits for job in plan.jobs if _center(job))

    @staticmethod
    def mean_terms(plan: Plan) -> list[int]:
        """Per width of row, how many shifted copies of its sum add up to its mean."""
        return [len(signed_digits(Norm.mean_factor(width))) for width in _mean_widths(plan)]

    @classmethod
    def _mean_latency(cls, plan: Plan) -> int:
        return tree_depth(max(cls.mean_terms(plan), default=1))

    @classmethod
    def _known(cls, plan: Plan) -> int:
        """From the last beat of a row to its center."""
        return cls.LEAD + 1 + tree_depth(plan.shape.lanes) + 1 + cls._mean_latency(plan) + 1

    @classmethod
    def latency(cls, plan: Plan) -> int:
        """From a row's last group in to its first group out."""
        return cls._known(plan) + 1 - cls.LEAD

    @classmethod
    def _queue(cls, plan: Plan) -> dict[str, int]:
        return {"bits": cls.bits(plan), "wait": cls._known(plan) - Replay.LATENCY - cls.LEAD}

    @classmethod
    def memory(cls, plan: Plan) -> MemoryShape:
        return Replay.memory(plan, **cls._queue(plan))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, beats, known = self.plan, Timeline(m, self.beat), self._known(self.plan)
        bits, lag = self.bits(plan), self._mean_latency(plan)
        values = list(zip(lane_mask(m, plan, beats, 0), self.i, strict=True))
        folded = beats[self.LEAD + 1 + tree_depth(plan.shape.lanes)]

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
            if center == _MAXIMUM:
                return delay(m, fold(_larger, limits(bits)[0], bits, "max"), lag, "row_max")
            if isinstance(center, str):
                return Const(0, signed(bits))
            assert total is not None
            digits = signed_digits(Norm.mean_factor(center))
            terms = [(total if sign > 0 else -total).shift_left(power) for sign, power in digits]
            scaled = tree(m, terms, add, f"mean_of_{center}")
            scaled = delay(m, scaled, lag - tree_depth(len(terms)), f"mean_of_{center}")
            return resize(round_half(scaled.shift_right(Norm.mean_shift(center) - 1)), bits)

        centers = Choice(m, beats[known - 2].job, list(map(_center, plan.jobs)), "kind")
        ending = beats[known - 1]
        center = register(m, centers.pick(build), "center", enable=ending.valid & ending.last_group)

        m.submodules.replay = replay = Replay(plan, **self._queue(plan))
        m.d.comb += [
            replay.push.eq(beats[self.LEAD].valid),
            replay.beat.eq(beats[known - Replay.LATENCY]),
            self.o_beat.eq(Timeline(m, replay.o_beat, "o_beat")[1]),
        ]
        drive(m, replay.i, self.i)
        drive(m, self.o, registers(m, [value - center for value in replay.o], "centered"))
        return m
