"""What the stages of the pipeline have in common."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In

from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.plan.tables import Tables
from loopwire.hdl.units.arithmetic import round_half, saturate
from loopwire.hdl.units.memory import read_rom
from loopwire.hdl.units.pipeline import Choice, register, registers, resize

NARROW_LATENCY = 3


def beat_layout(plan: Plan) -> data.StructLayout:
    """The fields of a beat, which say what one clock's data is: its job, row, group and chunk.

    `new_scales` marks the beats of a result that needs the next record of streamed weights.
    """
    flags = ("first_chunk", "last_chunk", "first_group", "last_group", "first_row", "new_scales")
    counts = {
        "job": len(plan.jobs),
        "row": plan.work.positions,
        "group": max(plan.groups),
        "chunk": max(plan.chunks),
    }
    return data.StructLayout(
        {
            "valid": 1,
            **dict.fromkeys(flags, 1),
            **{name: range(max(2, count)) for name, count in counts.items()},
        }
    )


def lanes(plan: Plan, flow: Any, bits: int) -> Any:
    """A port of one signed value per lane."""
    return flow(signed(bits)).array(plan.shape.lanes)


class Stage(wiring.Component):
    """A part of the pipeline. It looks up its own settings by the job number in `beat`.

    To leave time for that, `beat` comes `LEAD` clocks before the data that it describes.
    """

    LEAD = 0
    MASKS = False
    """Whether the stage needs the port `last_key`, the last position before an input's padding."""

    def __init__(self, plan: Plan, **members: wiring.Member) -> None:
        self.plan = plan
        if plan.work.padded and self.MASKS:
            members["last_key"] = In(range(plan.work.positions))
        super().__init__({"beat": In(beat_layout(plan)), **members})


def narrow(m: Module, shifted: list[Value], bits: Choice[int], name: str) -> list[Value]:
    """Rounds and saturates to `bits` bits. The values have been shifted by all but the last bit.

    It takes `NARROW_LATENCY` clocks, and reads `bits` in the second. For speed, the high bits are
    tested for overflow in parallel with the rounding. The rounding's own carry can then overflow
    only into the sign bit, which is tested afterwards.
    """
    widest = max(bits.options)
    high = bits.pick(lambda width: Const(-1 << width - 1, signed(widest)))
    lowest = register(m, high, f"{name}_lowest")
    signs = sum(1 << width - 1 for width in bits.options)
    results = []
    for lane, value in enumerate(registers(m, shifted, f"{name}_shifted")):
        differs = value.shift_right(1) ^ value.shift_right(len(value))
        beyond = register(m, (differs & high).any(), f"{name}_beyond_{lane}")
        negative = register(m, value[-1], f"{name}_negative_{lane}")
        rounded = register(m, resize(round_half(value), widest), f"{name}_rounded_{lane}")
        saturates = beyond | ~negative & (rounded & lowest & signs).any()
        results.append(Mux(saturates, Mux(negative, lowest, ~lowest), rounded))
    return registers(m, results, name)


def saturate_to(value: Value, bits: Choice[int]) -> Value:
    return bits.pick(lambda width: saturate(value, width))


def read_table(
    m: Module, plan: Plan, tables: Tables, number: Value, index: Value, name: str
) -> Value:
    """Entry `index` of table `number`, `READ_LATENCY` clocks later."""
    address = Cat(index[: tables.index_bits], number)
    return read_rom(m, plan.table(tables), tables.words.tolist(), address, name).as_signed()
