"""The base class of the two sources of weights, biases and scales: ROM, and a stream."""

from collections.abc import Sequence
from itertools import accumulate

from amaranth import Module, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.stage import Stage, beat_layout, lanes
from loopwire.hdl.plan.parameters import Parameters
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.memory import READ_LATENCY, unpack
from loopwire.hdl.units.pipeline import drive


def first_words(counts: Sequence[int]) -> list[int | None]:
    """Where each job's words start, if it has any, in a memory that holds them job after job."""
    return [end - n if n else None for end, n in zip(accumulate(counts), counts, strict=True)]


class Feed(Stage):
    """Supplies each beat's weights to the array, and its biases and scales to the requantizer.

    `weights` comes `LEAD` clocks after `beat`, or one more in a paired array. `bias` and `scale`
    are needed later in the pipeline, so they come `LEAD` clocks after a beat of their own,
    `scale_beat`.
    """

    LEAD = 2 + READ_LATENCY

    def __init__(self, plan: Plan, **members: wiring.Member) -> None:
        self.parameters = Parameters(plan)
        super().__init__(
            plan,
            weights=Out(signed(plan.work.weight_bits)).array(plan.shape.lanes * plan.shape.depth),
            scale_beat=In(beat_layout(plan)),
            bias=lanes(plan, Out, plan.bias_bits),
            scale=lanes(plan, Out, plan.work.scale_bits),
            **members,
        )

    def deliver(self, m: Module, weight_word: Value, scale_word: Value) -> None:
        """Unpacks the two words of `Parameters` onto the outputs."""
        work = self.plan.work
        split = len(self.bias) * self.plan.bias_bits
        drive(m, self.weights, unpack(weight_word, work.weight_bits))
        drive(m, self.bias, unpack(scale_word[:split], self.plan.bias_bits))
        drive(m, self.scale, unpack(scale_word[split:], work.scale_bits))
