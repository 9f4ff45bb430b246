"""A decoder's biases and scales that differ by position: learned positions, and rotary angles."""

from typing import Any

from amaranth import Module, Mux, Value
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.feed import first_words
from loopwire.hdl.folded.stage import Stage, lanes
from loopwire.hdl.plan.parameters import to_bits, to_words
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.memory import READ_LATENCY, MemoryShape, read_rom, unpack
from loopwire.hdl.units.pipeline import drive, lookup, register, registers, times


class Positional(Stage):
    """Replaces the feed's biases and scales by those of the current position, where they differ.

    The feed gives the same words in every pass. These tables stay on the chip even if weights are
    streamed, because a stream would have to carry all positions in every pass.
    """

    LEAD = 2 + READ_LATENCY
    LATENCY = 1

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            position=In(range(plan.work.positions)),
            fed_bias=lanes(plan, In, plan.bias_bits),
            fed_scale=lanes(plan, In, plan.work.scale_bits),
            bias=lanes(plan, Out, plan.bias_bits),
            scale=lanes(plan, Out, plan.work.scale_bits),
        )

    @staticmethod
    def _counts(plan: Plan, kind: str) -> list[int]:
        """For each job, its words in the table of this kind."""
        jobs = zip(plan.work.positional[kind].arrays, plan.groups, strict=True)
        return [0 if array is None else groups * plan.work.positions for array, groups in jobs]

    @classmethod
    def memories(cls, plan: Plan) -> dict[str, MemoryShape]:
        return {
            kind: plan.rom(sum(cls._counts(plan, kind)), plan.shape.lanes * each.bits)
            for kind, each in plan.work.positional.items()
        }

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        beats = Timeline(m, self.beat)
        place = self._place(m)
        for kind, fed, outputs in (
            ("bias", self.fed_bias, self.bias),
            ("scale", self.fed_scale, self.scale),
        ):
            values = list(fed)
            if kind in self.plan.work.positional:
                varies = [count > 0 for count in self._counts(self.plan, kind)]
                is_own = lookup(m, beats[self.LEAD - 1].job, varies, f"{kind}_varies")
                pairs = zip(self._read(m, beats, kind, place), fed, strict=True)
                values = [Mux(is_own, own, common) for own, common in pairs]
            drive(m, outputs, registers(m, values, f"chosen_{kind}"))
        return m

    def _place(self, m: Module) -> Value:
        """The offset of the beat's word from the first word of its job."""
        offset = times(self.beat.group, self.plan.work.positions) + self.position
        return register(m, offset, "offset")

    def _read(self, m: Module, beats: Timeline, kind: str, place: Value) -> list[Value]:
        """Each lane's bias or scale at the current position."""
        plan, (arrays, bits) = self.plan, self.plan.work.positional[kind]
        counts, shape = self._counts(plan, kind), self.memories(plan)[kind]
        words = [
            word
            for job, array in zip(plan.jobs, arrays, strict=True)
            if array is not None
            for word in to_words(
                to_bits(array[:, plan.shape.columns(job.segments)].swapaxes(0, 1), bits)
            )
        ]
        address = lookup(m, self.beat.job, first_words(counts), f"{kind}_base") + place
        address = register(m, address[: (shape.depth - 1).bit_length()], f"{kind}_address")
        return unpack(read_rom(m, shape, words, address, f"{kind}_word"), bits)
