"""Small helpers for building pipelines. Their registers hold data, and so have no reset."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from operator import or_
from typing import Generic, TypeVar

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib.memory import Memory

Option = TypeVar("Option", bound=Hashable)


def named(m: Module, value: Value, name: str) -> Value:
    """The value as a signal. Amaranth would otherwise repeat its logic for each slice of it."""
    signal = Signal(len(value), name=name)
    m.d.comb += signal.eq(value)
    return signal


def register(m: Module, value: Value, name: str, *, enable: Value | int = 1) -> Value:
    """The value one clock later."""
    value = Value.cast(value)
    if isinstance(value, Const):
        return value
    held = Signal(value.shape(), name=name, reset_less=True)
    if isinstance(enable, int):
        m.d.sync += held.eq(value)
    else:
        with m.If(enable):
            m.d.sync += held.eq(value)
    return held


def copy(m: Module, value: Value, name: str) -> Value:
    """A register that synthesis must not merge with others of the same value.

    Each copy can then be placed next to the logic that it drives, and the long wire to it has a
    whole clock to itself.
    """
    held = register(m, value, name)
    if isinstance(held, Signal):
        held.attrs["preserve"] = 1
    return held


def registers(m: Module, values: Sequence[Value], name: str) -> list[Value]:
    return [register(m, value, f"{name}_{lane}") for lane, value in enumerate(values)]


def delay(m: Module, value: Value, clocks: int, name: str) -> Value:
    for clock in range(clocks):
        value = register(m, value, f"{name}_d{clock + 1}")
    return value


def drive(m: Module, ports: Sequence[Value], values: Sequence[Value]) -> None:
    m.d.comb += [port.eq(value) for port, value in zip(ports, values, strict=True)]


def resize(value: Value, bits: int) -> Value:
    """Cuts a signed value down to `bits` bits, in which the caller knows that it fits."""
    return value[:bits].as_signed() if len(value) > bits else value


def gather(value: Value, mask: int) -> Value:
    """The bits under `mask`, side by side."""
    return Cat(value[bit] for bit in range(mask.bit_length()) if mask >> bit & 1)


def tree_depth(count: int) -> int:
    return (count - 1).bit_length()


def tree(
    m: Module, values: Sequence[Value], join: Callable[[Value, Value], Value], name: str
) -> Value:
    """Reduces the values with a pipelined tree of `join`, in `tree_depth(len(values))` clocks.

    The value with the lower index is always the first argument, so ties can be broken by order.
    """
    for level in range(tree_depth(len(values))):
        pairs = [values[start : start + 2] for start in range(0, len(values), 2)]
        values = registers(m, [reduce(join, pair) for pair in pairs], f"{name}_{level}")
    return values[0]


def signed_digits(factor: int) -> list[tuple[int, int]]:
    """A factor of 0 or more as the fewest terms `sign * 2**power`, with the highest first."""
    digits, power = [], 0
    while factor:
        if factor & 1:
            sign = 2 - (factor & 3)
            digits.append((sign, power))
            factor -= sign
        factor >>= 1
        power += 1
    return digits[::-1]


def times(value: Value, factor: int) -> Value:
    """`value * factor` by shifts and adds, so that synthesis spends no DSP block on it."""
    (_, highest), *rest = signed_digits(factor)
    product = value.shift_left(highest)
    for sign, power in rest:
        term = value.shift_left(power)
        product = product + term if sign > 0 else product - term
    return product


def lookup(m: Module, index: Value, entries: Sequence[int | None], name: str) -> Value:
    """`entries[index]` one clock later, from a ROM of LUTs.

    An entry of None means "don't care". If all others are equal, the result is a constant.
    """
    known = [int(entry) for entry in entries if entry is not None] or [0]
    low, high = min(known), max(known)
    if low == high:
        return Const(low)
    init = [known[0]]
    for entry in [*entries, *[None] * ((1 << len(index)) - len(entries))]:
        init.append(init[-1] if entry is None else int(entry))
    shape = unsigned(high.bit_length()) if low >= 0 else signed(max(high, ~low).bit_length() + 1)
    table = Memory(shape=shape, depth=len(init) - 1, init=init[1:], attrs={"ram_style": "logic"})
    m.submodules[f"{name}_table"] = table
    port = table.read_port()
    entry = Signal(shape, name=name)
    m.d.comb += [port.addr.eq(index), entry.eq(port.data)]
    return entry


def divide(m: Module, value: Value, divisor: int, name: str) -> tuple[Value, Value]:
    """The quotient and remainder of a small unsigned value, one clock later."""
    if divisor.bit_count() == 1:
        held, bits = register(m, value, name), divisor.bit_length() - 1
        return held[bits:], held[:bits]
    quotients, remainders = zip(*(divmod(n, divisor) for n in range(1 << len(value))), strict=True)
    return (
        lookup(m, value, quotients, f"{name}_quotient"),
        lookup(m, value, remainders, f"{name}_remainder"),
    )


class Choice(Generic[Option]):
    """Selects among a few variants of a circuit. `entries[index]` applies one clock after `index`.

    Only the options that occur in `entries` get hardware. For example, a shifter that is used with
    only two amounts becomes a two-way multiplexer.
    """

    def __init__(
        self, m: Module, index: Value, entries: Sequence[Option | None], name: str
    ) -> None:
        self.options = list(dict.fromkeys(entry for entry in entries if entry is not None))
        codes = [None if entry is None else self.options.index(entry) for entry in entries]
        # With two options, one bit selects. With more, a bit each keeps the mux shallow.
        if len(self.options) > 2:
            codes = [None if code is None else 1 << code for code in codes]
        self._code = lookup(m, index, codes, name)

    def pick(self, build: Callable[[Option], Value]) -> Value:
        """Builds the circuit for each option, and returns the result of the selected one."""
        built = [build(option) for option in self.options]
        if len(built) <= 2:
            return Mux(self._code, built[1], built[0]) if len(built) == 2 else built[0]
        return reduce(or_, (Mux(self._code[bit], value, 0) for bit, value in enumerate(built)))
