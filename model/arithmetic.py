"""Fixed-point arithmetic, defined once. The circuits in `loopwire.hdl` match it bit for bit."""

from dataclasses import dataclass

import numpy as np

from loopwire.model.op import Array, Integers, for_rows, optional, require

OPERAND_BITS = 16
"""The widest signed operand of any multiplication, so that each fits one DSP block."""

MAX_VALUE_BITS = OPERAND_BITS - 1
"""The widest value between ops. It is one bit less, so that a difference of two is an operand."""

MAX_TABLE_BITS = 12
MAX_SHIFT = 30


def limits(bits: int) -> tuple[int, int]:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def signed_bits(values: Array | int) -> int:
    """The narrowest two's-complement width that holds all the values."""
    return max(int(np.max(values)), ~int(np.min(values)), 0).bit_length() + 1


def saturate(values: Integers, bits: int) -> Integers:
    """Clamp to a signed width, in place."""
    low, high = map(values.dtype.type, limits(bits))
    return values.clip(low, high, out=values)


def round_shift(values: Integers, shift: Integers | int) -> Integers:
    """Divide by `2**shift`, rounding halves up, in place. The shift is at least 1.

    The values are products of two operands, so adding a half that is no larger cannot overflow.
    """
    if isinstance(shift, int):
        values += 1 << shift - 1
        values >>= shift
        return values
    values >>= shift - 1
    values += 1
    values >>= 1
    return values


def require_bits(bits: int) -> None:
    require(2 <= bits <= MAX_VALUE_BITS, f"{bits} bits is outside 2..{MAX_VALUE_BITS}")


def require_shift(shift: int) -> None:
    require(1 <= shift <= MAX_SHIFT, f"shift {shift} is outside 1..{MAX_SHIFT}")


def require_operands(values: Integers, what: str) -> None:
    require(values.size, f"{what} is empty")
    require(signed_bits(values) <= OPERAND_BITS, f"{what} exceeds {OPERAND_BITS} bits")


def table_bits(table: Integers) -> int:
    """The width of a table's index."""
    require(
        table.ndim == 1 and table.size >= 2 and table.size.bit_count() == 1,
        f"a table's length must be a power of two, not {table.shape}",
    )
    require(table.size <= 1 << MAX_TABLE_BITS, f"a table exceeds {1 << MAX_TABLE_BITS} entries")
    require_operands(table, "a table")
    return table.size.bit_length() - 1


def table_inputs(bits: int) -> Integers:
    """The signed input that each entry of an activation's table stands for: 0, 1, ..., -2, -1."""
    low, high = limits(bits)
    return np.roll(np.arange(low, high + 1), low)


def exp_step(table: Integers) -> float:
    """The step of the scores that an exp table was made for, estimated from its large entries."""
    index = max(1, int((8 * table > table[0]).sum()) - 1)
    return float(np.log(table[0] / max(table[index], 0.5)) / index)


@dataclass(frozen=True, kw_only=True, eq=False)
class Requantizer:
    """Brings sums of products back to `bits` bits.

    `saturate(round_shift(saturate((sum + bias) >> pre_shift, 16) * scale, shift), bits)`
    """

    bias: Integers
    pre_shift: int
    scale: Integers
    shift: int
    bits: int
    guard_bits: int = optional(0)
    """By how many bits a pre-shifted sum can exceed an operand. If 0, it never needs saturating."""

    @property
    def sum_bits(self) -> int:
        """The width of the accumulator."""
        return self.pre_shift + OPERAND_BITS + self.guard_bits

    def check(self, reach: Array | int) -> None:
        """Raise ValueError unless it is exact for all sums within `reach` of zero."""
        require_bits(self.bits)
        require_shift(self.shift)
        require_operands(self.scale, "a scale")
        require(0 <= self.pre_shift <= MAX_SHIFT, f"bad pre-shift {self.pre_shift}")
        require(signed_bits(self.bias) <= 48, "a bias exceeds 48 bits")
        require(0 <= self.guard_bits <= MAX_SHIFT, f"bad guard bits {self.guard_bits}")
        require(
            accumulator_bits(reach, self.bias) <= self.sum_bits,
            f"a sum could exceed {self.sum_bits - self.pre_shift} bits after a pre-shift of "
            f"{self.pre_shift}",
        )

    def compute(self, sums: Array) -> Integers:
        """`sums` holds whole numbers, in any number type."""
        values: Integers = sums.astype(np.int64 if self.sum_bits > 32 else np.int32)
        if self.bias.any():
            values += for_rows(self.bias, values).astype(values.dtype)
        if self.pre_shift:
            values >>= self.pre_shift
        if self.guard_bits:
            saturate(values, OPERAND_BITS)
        values = values.astype(np.int32, copy=False)
        values *= for_rows(self.scale, values).astype(np.int32)
        return saturate(round_shift(values, self.shift), self.bits)


def weight_reach(weight: Integers, input_bits: int) -> Integers:
    """Per output, the largest size that a sum of products can have."""
    return np.asarray(np.abs(weight.astype(np.int64)).sum(-1) << input_bits - 1)


def product_reach(count: int, left_bits: int, right_bits: int) -> int:
    """The largest size of a sum of `count` products of two values."""
    return count << left_bits + right_bits - 2


def accumulator_bits(reach: Array | int, bias: Integers) -> int:
    """The width in which a bias plus any sum within `reach` cannot overflow."""
    return signed_bits(np.abs(bias.astype(np.int64)) + reach)


def exact_float(reach: Array | int) -> type[np.float32 | np.float64]:
    """The narrowest float type in which such sums are exact, so that BLAS can do them."""
    return np.float32 if np.max(reach) <= 1 << 24 else np.float64


@dataclass(frozen=True, kw_only=True, eq=False)
class Divider:
    """Divides a row by a positive total, or by its square root, through a table.

    With the total as `1.fraction * 2**lead`, the table is indexed by the leading bits of the
    fraction and the product is shifted by `shift + lead`. For a root, the index has `lead % 2`
    on top, and the shift is `shift + lead // 2`.
    """

    root: bool
    table: Integers
    shift: int
    bits: int

    @property
    def fraction_bits(self) -> int:
        return table_bits(self.table) - self.root

    def check(self) -> None:
        require_bits(self.bits)
        require_shift(self.shift)
        require(self.fraction_bits >= 1 and self.table.min() >= 0, "bad divider table")

    def share_total(self, count: int) -> int:
        """An upper bound on the sum of `count` attention weights after this division."""
        size = len(self.table)
        # A total lies below the upper end of its entry, and rounding adds up to a half to each.
        ends = self.table.astype(np.int64) * np.arange(size + 1, 2 * size + 1)
        return min(int(ends.max()) // (size << self.shift) + count // 2 + 2, count << self.bits - 1)

    def compute(self, rows: Integers, totals: Integers) -> Integers:
        """Divide each row by its total. `rows` is overwritten."""
        mantissa, exponent = np.frexp(totals.astype(np.float64))
        lead = exponent - 1
        index = np.ldexp(2 * mantissa - 1, self.fraction_bits).astype(np.intp)
        if self.root:
            index |= (lead & 1) << self.fraction_bits
            lead >>= 1
        rows *= self.table.astype(np.int32)[index][..., None]
        return saturate(round_shift(rows, (self.shift + lead)[..., None]), self.bits)
