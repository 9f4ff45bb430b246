"""Builds requantizers, which apply real factors as integer scales and shifts.

The hardware needs a multiplexer input for each distinct shift, so shifts are rounded to multiples
of `_SHIFT_STRIDE` where that loses little.
"""

import numpy as np

from loopwire.model.arithmetic import (
    MAX_SHIFT,
    OPERAND_BITS,
    Requantizer,
    accumulator_bits,
    limits,
    signed_bits,
)
from loopwire.model.op import Array
from loopwire.quantize.widths import Widths

_SHIFT_STRIDE = 4
_MAX_SHIFT = MAX_SHIFT - MAX_SHIFT % _SHIFT_STRIDE
_SCALE_BITS = 8, 12
"""The fewest and the most significant bits of a scale. Rounding its shift up may add three."""
_MAX_BIAS = 1 << 40
_HARMLESS = 0.5
"""The share of the result's step that a pre-shift may drop without harm."""


def _round_up(shift: int, stride: int) -> int:
    return -(-shift // stride) * stride


def _scale_bits(widths: Widths) -> int:
    return int(np.clip(widths.inner, *_SCALE_BITS))


def _fraction_bits(factors: Array, widths: Widths) -> int:
    """The binary places that give the largest factor as many significant bits as an activation."""
    _, exponent = np.frexp(max(np.abs(factors).max(), 2.0**-_MAX_SHIFT))
    return min(_scale_bits(widths) - int(exponent), _MAX_SHIFT)


def representable(factors: Array, widths: Widths) -> Array:
    """Round positive factors up to the nearest that a requantizer applies exactly."""
    places = _fraction_bits(factors, widths)
    highest = (1 << _scale_bits(widths)) - 1
    return np.asarray(np.ldexp(np.ceil(np.ldexp(factors, places)).clip(1, highest), -places))


def _pre_shift(needed: int, largest_factor: float, tight: bool) -> int:
    """How many low bits to drop from a sum, at least `needed`. It is a multiple of the stride if
    that is harmless. Otherwise it is a multiple of half the stride or, if `tight`, exactly
    `needed`."""
    roundest = _round_up(needed, _SHIFT_STRIDE)
    harmless = largest_factor * 2**roundest <= _HARMLESS
    return roundest if harmless else needed if tight else _round_up(needed, _SHIFT_STRIDE // 2)


def requantizer(
    factors: Array,
    addends: Array | float,
    reach: Array | int,
    bits: int,
    widths: Widths,
    *,
    tight: bool = False,
    useful: Array | float | None = None,
) -> Requantizer:
    """A requantizer that computes `sum * factors + addends`, for sums within `reach` of zero.

    A sum must be shifted down to fit a multiplier. The worst possible sum is far above any real
    one, so making room for it can cost several bits. If `useful` is given, sums whose result would
    exceed it saturate instead.
    """
    needed, largest = 0, np.abs(factors).max()
    while True:
        pre_shift = _pre_shift(needed, largest, tight)
        shift = _round_up(max(_fraction_bits(factors, widths) - pre_shift, 1), _SHIFT_STRIDE)
        scale = np.rint(np.ldexp(factors, pre_shift + shift)).clip(*limits(OPERAND_BITS))
        ratio = np.ldexp(addends, pre_shift + shift) / np.where(scale, scale, np.inf)
        # The pre-shift rounds down; half its step in the bias makes it round to nearest.
        bias = np.rint(ratio).clip(-_MAX_BIAS, _MAX_BIAS).astype(np.int64) + (1 << pre_shift >> 1)
        needed = whole = accumulator_bits(reach, bias) - OPERAND_BITS
        if useful is not None and largest * 2.0**whole > _HARMLESS:
            sums = np.minimum(useful / np.maximum(np.abs(factors), 1e-30), np.abs(bias) + reach)
            needed = signed_bits(np.ceil(sums)) - OPERAND_BITS
        if needed <= pre_shift:
            return Requantizer(
                bias=bias,
                pre_shift=pre_shift,
                scale=scale.astype(np.int32),
                shift=shift,
                bits=bits,
                guard_bits=max(0, whole - pre_shift),
            )
