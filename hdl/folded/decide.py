"""Turns each row of logits into a token."""

from typing import Any

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from loopwire.hdl.folded.beats import Timeline, only
from loopwire.hdl.folded.noise import Noise
from loopwire.hdl.folded.stage import Stage, lanes
from loopwire.hdl.plan.layout import PADDING
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.arithmetic import exceeds
from loopwire.hdl.units.pipeline import lookup, register, tree, tree_depth
from loopwire.model.arithmetic import limits
from loopwire.model.fields import Argmax, patterns


class Decide(Stage):
    """The circuit for `Argmax.compute`, which decides each field of the token separately.

    A group of lanes holds either one-bit fields, each decided by its logit's sign, or some of the
    logits of one larger field, of which the highest wins.
    """

    LEAD = 1

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=lanes(plan, In, Noise.bits(plan)),
            valid=Out(1),
            done=Out(1),
            position=Out(range(max(2, plan.work.positions))),
            token=Out(plan.work.token_bits),
        )

    @staticmethod
    def latency(plan: Plan) -> int:
        return 1 if plan.work.gives_scores else 1 + tree_depth(plan.shape.lanes) + 2

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        job, token_bits = self.plan.jobs[-1], len(self.token)
        assert isinstance(job.row_op, Argmax)
        masks, codes = patterns(job.row_op.fields)
        sizes = [field.size for field in job.row_op.fields for _ in field.codes]
        columns = self.plan.shape.columns(job.segments)
        is_bits = np.array(sizes)[columns[:, 0]] == 2
        starts = is_bits | (np.diff(masks[columns[:, 0]], prepend=0) != 0)
        beats = Timeline(m, only(self.beat, self.beat.job == len(self.plan.jobs) - 1))

        def setting(clock: int, per_group: Any, name: str) -> Value:
            group = beats[clock - 1].group[: ceil_log2(len(columns))]
            return lookup(m, group, per_group.tolist(), name)

        # A candidate has a lane's logit in its high bits, and in its low bits the token bits that
        # the lane would set.
        def better(a: Value, b: Value) -> Value:
            return Mux(exceeds(b[token_bits:].as_signed(), a[token_bits:].as_signed()), b, a)

        votes_by_sign = setting(self.LEAD, is_bits, "is_bits")
        candidates = []
        for lane, logit in enumerate(self.i):
            real = columns[:, lane] != PADDING
            code = Signal(token_bits, name=f"code_{lane}")
            m.d.comb += code.eq(setting(self.LEAD, codes[columns[:, lane]] * real, f"codes_{lane}"))
            vote = Mux(votes_by_sign & (logit <= 0), 0, code)
            rank = Mux(setting(self.LEAD, real, f"real_{lane}"), logit, limits(len(logit))[0])
            ranked = vote if is_bits.all() else Cat(vote, rank[: len(logit)])
            candidates.append(register(m, ranked, f"candidate_{lane}"))

        clock = self.LEAD + 1 + tree_depth(len(candidates))
        signs = tree(m, [vote[:token_bits] for vote in candidates], Value.__or__, "signs")
        choice = register(m, signs, "choice")
        if not is_bits.all():
            winner = tree(m, candidates, better, "winner")
            best = Signal.like(winner, name="best", reset_less=True)
            fresh = setting(clock, starts, "starts_field")
            with m.If(beats[clock].valid):
                m.d.sync += best.eq(Mux(fresh, winner, better(best, winner)))
            choice = Mux(setting(clock + 1, is_bits, "took_signs"), choice, best[:token_bits])

        beat, ends = beats[clock + 1], setting(clock + 1, np.roll(starts, -1), "ends_field")
        with m.If(beat.valid):
            m.d.sync += self.token.eq(Mux(beat.first_group, 0, self.token) | Mux(ends, choice, 0))
        is_last = 1 if self.plan.work.appends else beat.row == self.plan.work.positions - 1
        ending = beat.valid & beat.last_group
        m.d.sync += [self.valid.eq(ending), self.done.eq(ending & is_last)]
        m.d.comb += self.position.eq(beats[clock + 2].row)
        return m
