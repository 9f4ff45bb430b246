"""A signed multiplier, which is left to synthesis, or is a vendor's DSP block, or is made of
LUTs."""

from typing import Any

from amaranth import Module, Mux, Signal, Value

from loopwire.hdl.families import family_names, find_family
from loopwire.hdl.units.pipeline import register, registers, resize

MULTIPLY_LATENCY = 2

_ROWS_PER_ADDER = 4
_FAMILIES = [find_family(name) for name in family_names()]


def multiply(
    m: Module,
    platform: Any,
    a: Value,
    b: Value,
    name: str,
    *,
    in_logic: bool = False,
    keep: bool = False,
) -> Value:
    """The product of two signed values, `MULTIPLY_LATENCY` clocks later.

    It takes one DSP block, or none if `in_logic`. The block is a vendor's primitive if the
    platform names a `device` that has one, and is left to synthesis otherwise. `keep` marks the
    product for a family that needs it; see `Family.keeps_products`.
    """
    if in_logic:
        return _multiply_in_logic(m, a, b, name)
    device = getattr(platform, "device", "")
    primitives = (family.multiply for family in _FAMILIES if device.startswith(family.dsp_devices))
    product = (next(primitives, None) or _multiply_inferred)(m, a, b, name)
    if keep and isinstance(product, Signal):
        product.attrs["keep"] = 1
    return product


def _multiply_inferred(m: Module, a: Value, b: Value, name: str) -> Value:
    return register(m, register(m, a, f"{name}_a") * register(m, b, f"{name}_b"), name)


def _multiply_in_logic(m: Module, a: Value, b: Value, name: str) -> Value:
    a, b = sorted((a, b), key=len, reverse=True)
    rows = [Mux(bit, a, 0) for bit in b]
    rows[-1] = -rows[-1]
    starts = range(0, len(rows), _ROWS_PER_ADDER)
    parts = [
        sum(row.shift_left(bit) for bit, row in enumerate(rows[start : start + _ROWS_PER_ADDER]))
        for start in starts
    ]
    held = registers(m, [resize(part, len(a) + _ROWS_PER_ADDER) for part in parts], f"{name}_part")
    total = sum(part.shift_left(start) for start, part in zip(starts, held, strict=True))
    return register(m, resize(total, len(a) + len(b)), name)
