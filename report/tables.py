"""Each look-up table beside the function that it stands for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loopwire.model import float_ops
from loopwire.model.arithmetic import Divider, exp_step
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Attention, Norm, Table
from loopwire.model.op import Array
from loopwire.quantize.formats import Format

_ROUNDS = 12
_STRETCH = 0.1
"""How far a fit may move the inputs' step from its measured value."""


@dataclass(frozen=True, kw_only=True)
class TableError:
    function: str
    ops: tuple[str, ...]
    entries: int
    worst: float
    """The largest error, in units of the table's output. Rounding alone gives up to a half."""


class Curve(NamedTuple):
    """For each entry of a table, by rising input: its value, and the function's in equal units."""

    function: str
    inputs: Array
    entries: Array
    truth: Array


def _fitted(
    function: str,
    f: Callable[[Array], Array],
    index: Array,
    entries: Array,
    step: float,
    offset: float,
) -> Curve:
    """Fits `gain * f(index * step + offset) + level` to the entries, by Gauss-Newton iteration."""
    finest, coarsest = sorted(step * (1 + _STRETCH * sign) for sign in (-1, 1))
    curves = []
    # An exponential has no level, and its offset is the same thing as its gain.
    ones = np.full(len(index), function != "exp")
    for _ in range(_ROUNDS):
        inputs = index * step + offset
        plain = np.column_stack([f(inputs), ones])
        gain, level = np.linalg.lstsq(plain, entries)[0]
        curves.append(Curve(function, inputs, entries, gain * plain[:, 0] + level))
        slope = gain * (f(inputs + step / 2) - f(inputs - step / 2)) / step
        terms = np.column_stack([slope * index, slope * ones, plain])
        change = np.linalg.lstsq(terms, entries - curves[-1].truth, rcond=1e-6)[0]
        step, offset = float(np.clip(step + change[0], finest, coarsest)), offset + change[1]
    return min(curves, key=lambda curve: float(np.std(curve.truth - entries)))


def _exp(table: Array) -> Curve:
    index = np.arange(1.0 - len(table), 1)
    return _fitted("exp", np.exp, index, table[::-1].astype(float), max(exp_step(table), 1e-9), 0.0)


def _reciprocal(divider: Divider) -> Curve:
    """Each entry serves an interval of totals, and is compared with the value at its middle."""
    count = 1 << divider.fraction_bits
    totals = 1 + (np.arange(count) + 0.5) / count
    totals = np.concatenate([totals, 2 * totals]) if divider.root else totals
    shape = totals ** (-0.5 if divider.root else -1)
    gain = (shape @ divider.table) / (shape @ shape)
    return Curve("1/√x" if divider.root else "1/x", totals, divider.table, gain * shape)


def _curves(
    integers: Graph, floats: Graph | None, formats: Mapping[str, Format]
) -> Iterator[tuple[str, Curve]]:
    for op in integers.ops:
        if isinstance(op, Table) and floats:
            source, twin = formats[op.inputs[0]], floats.by_name[op.name]
            half = len(op.entries) // 2
            assert isinstance(twin, float_ops.Table)
            index, entries = np.arange(-half, half, 1.0), np.roll(op.entries, half).astype(float)
            step, offset = source.step[0], source.offset[0]
            yield op.name, _fitted(twin.function, twin.compute, index, entries, step, offset)
        if isinstance(op, Attention):
            yield op.name, _exp(op.exp)
        if isinstance(op, Attention | Norm):
            yield op.name, _reciprocal(op.divider)


def compare_tables(
    integers: Graph, floats: Graph | None, formats: Mapping[str, Format]
) -> list[tuple[TableError, Curve]]:
    """Ops that share a table are listed together. Activations need the float counterpart."""
    shared: dict[tuple[str, bytes], tuple[Curve, list[str]]] = {}
    for name, curve in _curves(integers, floats, formats):
        shared.setdefault((curve.function, curve.entries.tobytes()), (curve, []))[1].append(name)
    return [
        (
            TableError(
                function=curve.function,
                ops=tuple(names),
                entries=len(curve.entries),
                worst=float(np.abs(curve.entries - curve.truth).max()),
            ),
            curve,
        )
        for curve, names in shared.values()
    ]
