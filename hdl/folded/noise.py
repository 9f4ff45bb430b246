"""Adds Gumbel noise to a decoder's logits, so that their argmax is a sample from their softmax."""

from operator import add
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.stage import Stage, lanes
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.memory import READ_LATENCY, MemoryShape, Ram, read_rom
from loopwire.hdl.units.pipeline import drive, register, registers, tree, tree_depth
from loopwire.machines.text.loop import SEED_BITS, TEMPERATURE_BITS
from loopwire.model import sampling
from loopwire.model.sampling import GUMBEL, NOISE_BITS, ROTATIONS, WORD_BITS

_GUMBEL_BITS = int(GUMBEL[-1]).bit_length()


def draw(m: Module, seed: Value, position: Value, column: Value) -> Value:
    """The circuit for `sampling.draw`. It takes one clock for each round of the cipher."""
    x, y = (Cat(word, Const(0, WORD_BITS))[:WORD_BITS] for word in (position, column))
    for number in range(sampling.ROUNDS):
        key = seed.word_select(number % 2, WORD_BITS) ^ number
        x = (x.rotate_left(ROTATIONS[0]) + y)[:WORD_BITS] ^ key
        x, y = registers(m, [x, y.rotate_left(ROTATIONS[1]) ^ x], f"round_{number}")
    return x[-sampling.DRAW_BITS :]


class Noise(Stage):
    """Makes the noise ahead of time, while the array is still working toward the logits.

    From `start`, one generator writes the noise for one logit to a memory on each clock. So the
    stage takes no DSP block, and adds only one clock to a pass.
    """

    LEAD = READ_LATENCY

    _GENERATE_LATENCY = sampling.ROUNDS + READ_LATENCY + tree_depth(_GUMBEL_BITS)

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            start=In(1),
            **self.settings(plan),
            i=lanes(plan, In, plan.jobs[-1].bits),
            o=lanes(plan, Out, self.bits(plan)),
        )

    @staticmethod
    def settings(plan: Plan) -> dict[str, Any]:
        """The ports that must stay stable during a pass."""
        return {
            "position": In(range(plan.work.positions)),
            "temperature": In(TEMPERATURE_BITS),
            "seed": In(SEED_BITS),
        }

    @staticmethod
    def latency(plan: Plan) -> int:
        return int(plan.work.samples)

    @staticmethod
    def bits(plan: Plan) -> int:
        """The width of the logits after any noise is added."""
        bits = plan.jobs[-1].bits
        return max(bits, NOISE_BITS + 1) + 1 if plan.work.samples else bits

    @classmethod
    def ready(cls, columns: Any) -> Any:
        """The clocks from `start` until the noise of the first `columns` logits can be read."""
        return 1 + cls._GENERATE_LATENCY + columns

    @staticmethod
    def memories(plan: Plan) -> list[MemoryShape]:
        noise = MemoryShape(
            family=plan.family, depth=plan.groups[-1], width=NOISE_BITS, banks=plan.shape.lanes
        )
        return [plan.rom(len(GUMBEL), _GUMBEL_BITS), noise]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        table, shape = self.memories(self.plan)
        m.submodules.ram = ram = Ram(shape)

        columns = shape.depth * shape.banks
        column = Signal(range(columns + 1), reset_less=True)
        valid = Signal(1 + self._GENERATE_LATENCY)
        m.d.sync += [
            column.eq(Mux(self.start, 0, column + valid[0])),
            valid.eq(Cat(self.start | valid[0] & (column != columns - 1), valid)),
        ]
        index = draw(m, self.seed, self.position, column)
        gumbel = read_rom(m, table, GUMBEL.tolist(), index, "gumbel")
        rows = [Mux(bit, self.temperature, 0).shift_left(n) for n, bit in enumerate(gumbel)]
        noise = tree(m, rows, add, "noise_tree").shift_right(sampling.NOISE_SHIFT)

        lane, group = Signal(shape.banks, reset_less=True), Signal.like(ram.write_address)
        with m.If(self.start):
            m.d.sync += [lane.eq(1), group.eq(0)]
        with m.Elif(valid[-1]):
            m.d.sync += [lane.eq(lane.rotate_left(1)), group.eq(group + lane[-1])]
        m.d.comb += [
            ram.write_enable.eq(Mux(valid[-1], lane, 0)),
            ram.write_address.eq(group),
            ram.read_address.eq(self.beat.group),
        ]
        drive(m, ram.write_data, [noise] * shape.banks)
        for number, output in enumerate(self.o):
            noisy = self.i[number] + ram.read_data[number]
            m.d.comb += output.eq(register(m, noisy, f"noisy_{number}"))
        return m
