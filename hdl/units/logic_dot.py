"""Dot products of one vector with several others, in LUTs instead of DSP blocks.

As in Booth's method, the shared vector is recoded into base-4 digits, here from -1 to 2. A bit of a
partial product then depends on four signals, and takes one LUT. Partial products of the same digit
place are added before they are shifted, which keeps the adders narrow.

A negative digit only inverts the other operand, and omits the 1 that would complete its negation.
Those missing ones are the same in every dot product, so they are added up only once.
"""

from collections.abc import Sequence
from operator import add
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Value, signed

from loopwire.hdl.units.pipeline import delay, register, registers, tree, tree_depth


class _Digit(NamedTuple):
    """A base-4 digit: the signal that encodes it, and the digit that each code stands for."""

    code: Value
    meanings: dict[int, int]

    @property
    def negative(self) -> Value:
        return self.code.matches(*(code for code, digit in self.meanings.items() if digit < 0))

    def times(self, value: Value) -> Value:
        """The digit times the value, except that it is 1 too low if the digit is negative."""
        product = Const(0, signed(len(value) + 1))
        for code, digit in self.meanings.items():
            if digit:
                multiple = value.shift_left(abs(digit) - 1)
                product = Mux(self.code == code, ~multiple if digit < 0 else multiple, product)
        return product


def _places(bits: int) -> int:
    return (bits + 1) // 2


def _recode(m: Module, value: Value, name: str) -> list[_Digit]:
    """The value's digits, lowest first, one clock later.

    Adding 1 at each digit place turns digits of -1 to 2 into the codes 0 to 3. The top digit is
    signed, and absorbs the carry.
    """
    low_bits = 2 * _places(len(value)) - 2
    raised = register(m, value + (1 << low_bits) // 3, name)
    low = [
        _Digit(raised[bit : bit + 2], {0: -1, 1: 0, 2: 1, 3: 2}) for bit in range(0, low_bits, 2)
    ]
    reach = len(value) - low_bits
    top = raised[low_bits : len(value) + 1].as_signed()
    return [*low, _Digit(top, {digit: digit for digit in range(-reach, reach + 1)})]


def dot_latency(columns: int, left_bits: int) -> int:
    return 2 + tree_depth(columns) + tree_depth(_places(left_bits) + 1)


def logic_dots(m: Module, left: Sequence[Value], rights: Sequence[Sequence[Value]]) -> list[Value]:
    """The product of `left` with each right vector, `dot_latency` clocks later."""
    digits = [_recode(m, value, f"digits_{column}") for column, value in enumerate(left)]
    ones = [Cat(Cat(digit.negative, Const(0, 1)) for digit in each) for each in digits]
    missing = tree(m, registers(m, ones, "missing_ones"), add, "missing_tree")
    dots = []
    for lane, right in enumerate(rights):
        held = [delay(m, value, 1, f"held_{lane}_{column}") for column, value in enumerate(right)]
        sums = []
        for place, of_place in enumerate(zip(*digits, strict=True)):
            name = f"place_{lane}_{place}"
            partial = [digit.times(value) for digit, value in zip(of_place, held, strict=True)]
            total = tree(m, registers(m, partial, name), add, f"{name}_tree")
            sums.append(total.shift_left(2 * place))
        dots.append(tree(m, [*sums, missing], add, f"dot_{lane}"))
    return dots
