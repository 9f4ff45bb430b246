"""The stages that treat each result of the array alone: requantize, combine and activate."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from amaranth import Cat, Const, Module, Mux, Value, signed
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.stage import NARROW_LATENCY, Stage, lanes, narrow, read_table, saturate_to
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.arithmetic import saturate
from loopwire.hdl.units.memory import READ_LATENCY
from loopwire.hdl.units.multiplier import MULTIPLY_LATENCY, multiply
from loopwire.hdl.units.pipeline import Choice, delay, drive, lookup, register, registers, resize
from loopwire.model.arithmetic import OPERAND_BITS
from loopwire.model.integer_ops import Add, Multiply


def _scaled(
    m: Module,
    platform: Any,
    plan: Plan,
    beats: Timeline,
    factors: list[tuple[Value, Value]],
    formats: list[tuple[int, int] | None],
    name: str,
) -> list[Value]:
    """Multiplies each pair, then shifts and saturates by the job's `(shift, bits)` in `formats`.

    `beats[0]` must come on the same clock as the factors.
    """
    products = [
        multiply(m, platform, a, b, f"{name}_product_{lane}", in_logic=name in plan.in_logic)
        for lane, (a, b) in enumerate(factors)
    ]
    shifting = MULTIPLY_LATENCY - 1
    saturating = shifting + 1
    shift = Choice(
        m, beats[shifting].job, [f[0] - 1 if f else None for f in formats], f"{name}_shift"
    )
    bits = Choice(m, beats[saturating].job, [f[1] if f else None for f in formats], f"{name}_bits")
    shifted = [shift.pick(product.shift_right) for product in products]
    return narrow(m, shifted, bits, name)


class Requantize(Stage):
    """The circuit for `Requantizer.compute`: adds the bias, scales, rounds and saturates."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=lanes(plan, In, plan.work.sum_bits),
            bias=lanes(plan, In, plan.bias_bits),
            scale=lanes(plan, In, plan.work.scale_bits),
            o=lanes(plan, Out, plan.work.value_bits),
        )

    @staticmethod
    def latency(plan: Plan) -> int:
        return 1 + plan.work.saturates_sums + MULTIPLY_LATENCY + NARROW_LATENCY

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        each = [job.product.requantizer if job.product else None for job in self.plan.jobs]
        pre_shift = Choice(
            m, self.beat.job, [r.pre_shift if r else None for r in each], "pre_shift"
        )
        sums = [
            resize(total + bias, len(total)) for total, bias in zip(self.i, self.bias, strict=True)
        ]
        operands = [pre_shift.pick(total.shift_right) for total in registers(m, sums, "biased")]
        scales, saturates = registers(m, self.scale, "factor"), self.plan.work.saturates_sums
        if saturates:
            operands = [saturate(each, OPERAND_BITS) for each in registers(m, operands, "cut")]
            scales = registers(m, scales, "held_factor")
        factors = [(resize(a, OPERAND_BITS), b) for a, b in zip(operands, scales, strict=True)]
        formats = [(r.shift, r.bits) if r else None for r in each]
        beats = Timeline(m, Timeline(m, self.beat, "biased_beat")[1 + saturates])
        drive(m, self.o, _scaled(m, platform, self.plan, beats, factors, formats, "requantize"))
        return m


class Combine(Stage):
    """Adds the side operand for a residual sum, or multiplies by it for a gate.

    A job that has only one of the two operands passes it on unchanged.
    """

    LEAD = 1

    _GATE_LATENCY = MULTIPLY_LATENCY + NARROW_LATENCY

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=lanes(plan, In, plan.work.value_bits),
            side=lanes(plan, In, plan.placement.bits["side"]),
            o=lanes(plan, Out, plan.work.value_bits),
        )

    @classmethod
    def latency(cls, plan: Plan) -> int:
        if "side" not in plan.placement.words:
            return 0
        gates = "gate" in plan.work.lane_multipliers
        return cls._GATE_LATENCY + 1 if gates else cls._add_latency(plan)

    @staticmethod
    def _shifts(plan: Plan) -> list[int]:
        return [job.combine.shift if isinstance(job.combine, Add) else 0 for job in plan.jobs]

    @classmethod
    def _add_latency(cls, plan: Plan) -> int:
        return 1 + (NARROW_LATENCY if any(cls._shifts(plan)) else 1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        jobs, beats = self.plan.jobs, Timeline(m, self.beat)
        pairs = list(zip(self.i, self.side, strict=True))
        has_main = lookup(m, self.beat.job, [job.product is not None for job in jobs], "has_main")
        has_side = lookup(m, self.beat.job, [job.side is not None for job in jobs], "has_side")
        sums = registers(m, [Mux(has_main, a, 0) + Mux(has_side, b, 0) for a, b in pairs], "sum")
        full = self.plan.work.value_bits
        widths = [job.combine.bits if isinstance(job.combine, Add) else full for job in jobs]
        add_latency = self._add_latency(self.plan)
        bits = Choice(m, beats[1 + any(self._shifts(self.plan))].job, widths, "sum_bits")
        if any(shifts := self._shifts(self.plan)):
            shift = Choice(m, beats[1].job, shifts, "sum_shift")
            halves = [shift.pick(total.shift_left(1).shift_right) for total in sums]
            results = narrow(m, halves, bits, "saturated")
        else:
            results = registers(m, [saturate_to(total, bits) for total in sums], "saturated")

        if "gate" in self.plan.work.lane_multipliers:
            gates = [job.combine if isinstance(job.combine, Multiply) else None for job in jobs]
            formats = [(gate.shift, gate.bits) if gate else None for gate in gates]
            gate_beats = Timeline(m, beats[1], "gate_beat")
            gated = _scaled(m, platform, self.plan, gate_beats, pairs, formats, "gate")
            job = beats[self._GATE_LATENCY].job
            is_gate = lookup(m, job, [gate is not None for gate in gates], "is_gate")
            lag = self._GATE_LATENCY - add_latency
            results = [
                register(m, Mux(is_gate, product, delay(m, total, lag, f"sum_{n}")), f"result_{n}")
                for n, (product, total) in enumerate(zip(gated, results, strict=True))
            ]
        drive(m, self.o, results)
        return m


class Activate(Stage):
    """Applies the job's activation function from a table. Jobs without one pass through."""

    LEAD = 1

    def __init__(self, plan: Plan) -> None:
        bits = plan.work.value_bits
        super().__init__(plan, i=lanes(plan, In, bits), o=lanes(plan, Out, bits))

    @staticmethod
    def latency(plan: Plan) -> int:
        if not plan.work.activations:
            return 0
        return READ_LATENCY + (MULTIPLY_LATENCY if plan.work.slope_bits else 0) + 1

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        tables, beats = self.plan.work.activations, Timeline(m, self.beat)
        number = lookup(m, self.beat.job, tables.numbers, "number")
        used = [entry is not None for entry in tables.numbers]
        has_table = lookup(m, beats[READ_LATENCY].job, used, "has_table")
        if self.plan.work.slope_bits:
            drive(m, self.o, [*self._interpolate(m, platform, number, has_table)])
            return m
        for lane, (value, output) in enumerate(zip(self.i, self.o, strict=True)):
            entry = read_table(m, self.plan, tables, number, value, f"entry_{lane}")
            passed = delay(m, value, READ_LATENCY, f"passed_{lane}")
            m.d.comb += output.eq(register(m, Mux(has_table, entry, passed), f"result_{lane}"))
        return m

    def _interpolate(
        self, m: Module, platform: Any, number: Value, has_table: Value
    ) -> Iterator[Value]:
        """Interpolates between entries. Its product has narrow operands, so it is made of LUTs."""
        work = self.plan.work
        counts = [job.table.fraction_bits if job.table else None for job in work.jobs]
        index_shift = Choice(m, self.beat.job, counts, "index_shift")
        fraction = Choice(m, self.beat.job, [count or 0 for count in counts], "fraction_bits")
        most = max(fraction.options)
        for lane, value in enumerate(self.i):
            index = index_shift.pick(value.shift_right)
            index = resize(index, work.activations.index_bits)
            word = read_table(m, self.plan, work.activations, number, index, f"entry_{lane}")
            slope, middle = word[: work.slope_bits].as_signed(), word.shift_right(work.slope_bits)
            distance = fraction.pick(partial(_from_middle, value, most))
            distance = delay(m, distance, READ_LATENCY, f"distance_{lane}")
            rise = multiply(m, platform, slope, distance, f"rise_{lane}", in_logic=True)
            passed = delay(m, value, READ_LATENCY, f"passed_{lane}")
            base = delay(m, Mux(has_table, middle, passed), MULTIPLY_LATENCY, f"base_{lane}")
            rounding = Cat(Const(1 << most - 1, most), base).as_signed()
            yield register(m, (rounding + rise).shift_right(most), f"result_{lane}")


def _from_middle(value: Value, width: int, fraction_bits: int) -> Value:
    """The value's distance from the middle of its table segment, left-aligned in `width` bits."""
    if not fraction_bits:
        return Const(0, signed(width))
    low = Cat(value[: fraction_bits - 1], ~value[fraction_bits - 1])
    return low.as_signed().shift_left(width - fraction_bits)
