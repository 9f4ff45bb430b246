"""Circuits for `loopwire.model.arithmetic`."""

from amaranth import Cat, Const, Module, Mux, Value, signed
from amaranth.utils import ceil_log2

from loopwire.hdl.units.pipeline import delay, register, resize
from loopwire.model.arithmetic import limits


def saturate(value: Value, bits: int) -> Value:
    """A signed value clamped to `bits` bits, with no delay."""
    if len(value) <= bits:
        return value
    top = value[bits - 1 :]
    low, high = (Const(limit, signed(bits)) for limit in limits(bits))
    return Mux(top.all() | ~top.any(), resize(value, bits), Mux(value[-1], low, high))


def exceeds(a: Value, b: Value) -> Value:
    """`a > b`, as the sign of a difference. For `>`, Yosys would add two levels of logic."""
    return (b - a)[-1]


def round_half(value: Value) -> Value:
    """Completes a rounding shift of a value that has been shifted by all but the last bit."""
    return (value + 1).shift_right(1)


def normalize(m: Module, total: Value, name: str) -> tuple[Value, Value]:
    """Shifts a nonzero value left until its top bit is set. Returns the result and the shift.

    Both come `ceil_log2(len(total))` clocks later.
    """
    taken = []
    for step in reversed(range(ceil_log2(len(total)))):
        amount = 1 << step
        empty = ~total[-amount:].any()
        taken.append(delay(m, empty, step + 1, f"{name}_by_{amount}"))
        total = register(
            m, Mux(empty, total.shift_left(amount)[: len(total)], total), f"{name}_{step}"
        )
    return total, Cat(reversed(taken))
