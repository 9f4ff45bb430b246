"""What the integers of each value stand for, chosen from the ranges that calibration saw."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loopwire.model.activations import ACTIVATIONS
from loopwire.model.arithmetic import MAX_SHIFT, limits
from loopwire.model.fields import Argmax
from loopwire.model.float_ops import Add, Attention, Linear, Multiply, Norm, Rotate, Table
from loopwire.model.op import Array, Integers, Op
from loopwire.quantize.calibrate import Calibration
from loopwire.quantize.prepare import Rescaling
from loopwire.quantize.widths import Widths

HEADROOM = 1.1
"""How far beyond the calibrated range a value can go before it saturates."""
ANGLE_BITS = 8
"""The binary places of shared cosines and sines."""

_MIN_NORM_REACH = 2**-6
_TINY = 1e-12
_MAX_COLUMN_RATIO = 16
_TABLE_SHARING_LOSS = 2**0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Format:
    """The integer `n` stands for `n * step + offset`. Both are per column."""

    step: Array
    offset: Array
    bits: int

    def encode(self, reals: Array) -> Integers:
        levels = np.rint((reals - self.offset) / self.step)
        return np.asarray(levels.clip(*limits(self.bits)), np.int32)

    def decode(self, integers: Array) -> Array:
        return np.asarray(integers * self.step + self.offset, np.float32)

    def first_column(self) -> "Format":
        """For a format whose columns are alike, one that fits values of any width."""
        return Format(step=self.step[:1], offset=self.offset[:1], bits=self.bits)


def _fit(reach: Array | float, bits: int, width: int, offset: Array | float = 0.0) -> Format:
    """The format that holds everything within `reach` of `offset`."""
    step = np.maximum(reach, _TINY) / limits(bits)[1]
    return Format(step=np.full(width, step), offset=np.full(width, offset), bits=bits)


def _enliven(reach: Array) -> Array:
    """Dead columns get a range too, or their scales would crowd out the others'."""
    return np.asarray(np.maximum(reach, max(reach.max() / _MAX_COLUMN_RATIO, _TINY)))


def streams(ops: tuple[Op, ...], by_name: dict[str, Op]) -> list[set[str]]:
    """The sets of values that need one step for all their columns: sums, and what norms read."""
    found: list[set[str]] = []
    for op in ops:
        if isinstance(op, Add | Norm | Argmax):
            names = (op.name, *op.inputs)
            joined = {name for name in names if isinstance(by_name[name], Rescaling | Add)}
            joined = joined.union(*(stream for stream in found if stream & joined))
            found = [stream for stream in found if not stream & joined] + [joined]
    return [stream for stream in found if stream]


class Formats(dict[str, Format]):
    """The format of each value of a prepared graph."""

    def __init__(self, calibration: Calibration, widths: Widths) -> None:
        self._calibration = calibration
        self._graph = graph = calibration.graph
        self._widths = widths
        self._bits = widths.activation
        for stream in streams(graph.ops, graph.by_name):
            self._plan_stream(stream)
        self._plan_tables()
        for op in graph.ops:
            if isinstance(op, Attention):
                self._plan_scores(op)
        for op in graph.ops[:-1]:
            if op.name not in self:
                self[op.name] = self._own_format(op)

    def _width(self, name: str) -> int:
        return self._graph.shapes[name].width

    def _peak(self, name: str) -> Array:
        op, ranges = self._graph.by_name[name], self._calibration.ranges
        peak = ranges[name].peak
        if isinstance(op, Rotate):
            # Each term saturates before they are added.
            source = ranges[op.inputs[0]].peak
            terms = np.vstack([op.cos * source, op.sin * source[op.partner]])
            peak = np.maximum(peak, np.abs(terms).max(0))
            if self._calibration.shared_angles:
                peak = np.maximum(peak, source)
                peak = np.maximum(peak, peak[op.partner])
        return np.asarray(HEADROOM * peak)

    def _takes_offset(self, name: str) -> bool:
        """Whether every reader can add an offset back."""
        return all(
            isinstance(op, Linear) or (isinstance(op, Attention) and name not in op.inputs[:2])
            for op in self._graph.readers(name)
        )

    def _plan_stream(self, stream: set[str]) -> None:
        readers = [op for name in stream for op in self._graph.readers(name)]
        multiplied = any(isinstance(op, Linear | Attention) for op in readers)
        bits = self._bits if multiplied else self._widths.residual
        reach = max(self._peak(name).max() for name in stream)
        self.update({name: _fit(reach, bits, self._width(name)) for name in stream})

    def _plan_scores(self, op: Attention) -> None:
        """Queries and keys share the range of each column; their steps' product is per head."""
        query, key, _ = op.inputs
        queries = _enliven(self._peak(query)).reshape(op.kv_heads, op.heads // op.kv_heads, -1)
        keys = _enliven(self._peak(key)).reshape(op.kv_heads, 1, -1)
        products = (queries * keys).max(-1, keepdims=True)
        keys = keys * np.sqrt((products / (queries * keys)).min(1, keepdims=True))
        self[query] = _fit((products / keys).ravel(), self._bits, queries.size)
        self[key] = _fit(keys.ravel(), self._bits, keys.size)

    def _table_domain(self, op: Table) -> tuple[float, float]:
        """The range of inputs, less the negative ones on which the function is flat."""
        seen = self._calibration.ranges[op.inputs[0]]
        low, high = HEADROOM * min(seen.low.min(), 0), HEADROOM * max(seen.high.max(), _TINY)
        inputs = np.linspace(low, high, 4 << self._bits)
        outputs = ACTIVATIONS[op.function](inputs)
        moved = np.abs(outputs - outputs[0]) > np.ptp(outputs) / (8 << self._bits)
        return inputs[max(moved.argmax() - 1, 0)], high

    def _plan_tables(self) -> None:
        """Tables of one function share a domain, and so their entries, where that costs little."""
        domains = {op: self._table_domain(op) for op in self._graph.ops if isinstance(op, Table)}
        waiting = sorted(domains, key=lambda op: np.ptp(domains[op]))
        while waiting:
            group = [first := waiting[0]]
            for op in waiting[1:]:
                span = np.ptp([domains[member] for member in (*group, op)])
                affordable = span <= _TABLE_SHARING_LOSS * np.ptp(domains[first])
                if op.function == first.function and affordable:
                    group.append(op)
            ends = np.array([domains[op] for op in group])
            for op in group:
                self._plan_table(op, ends.min(), ends.max())
                waiting.remove(op)

    def _plan_table(self, op: Table, low: float, high: float) -> None:
        outputs = ACTIVATIONS[op.function](np.linspace(low, high, 1 << self._bits))
        self[op.inputs[0]] = self._spanning(low, high, op.name)
        if self._takes_offset(op.name):
            self[op.name] = self._spanning(outputs.min(), outputs.max(), op.name)
        else:
            self[op.name] = _fit(np.abs(outputs).max(), self._bits, self._width(op.name))

    def _spanning(self, low: float, high: float, name: str) -> Format:
        """Zero stays exact, because most inputs of a sparse layer map to it."""
        reach = max((high - low) / 2, _TINY)
        step = reach / limits(self._bits)[1]
        return _fit(reach, self._bits, self._width(name), step * round((high + low) / 2 / step))

    @cached_property
    def norm_reach(self) -> float:
        """The largest column of a row of length 1 that any norm holds; they share one table."""
        norms = [op.name for op in self._graph.ops if isinstance(op, Norm)]
        ranges = self._calibration.ranges
        largest = max(ranges[name].peak.max() / self._width(name) ** 0.5 for name in norms)
        return max(float(largest), _MIN_NORM_REACH)

    def product_shift(self, op: Multiply) -> int:
        left, right = (self[name].step for name in op.inputs)
        excess = (self._peak(op.name) / (left * right)).max() / limits(self._bits)[1]
        return int(min(np.ceil(np.log2(max(excess, 2))), MAX_SHIFT))

    def _own_format(self, op: Op) -> Format:
        """For a value whose readers take any format."""
        width, (reader, *others) = self._width(op.name), self._graph.readers(op.name)
        if self._calibration.shared_angles and isinstance(reader, Rotate) and not others:
            turned = self[reader.name]
            return replace(turned, step=turned.step.astype(np.float64) * (1 - 2.0**-ANGLE_BITS))
        if isinstance(op, Norm):
            return _fit(self.norm_reach * width**0.5, self._bits, width)
        if isinstance(op, Multiply):
            left, right = (self[name].step for name in op.inputs)
            step = left * right * 2 ** self.product_shift(op)
            return Format(step=step, offset=np.zeros(width), bits=self._bits)
        reach, offset = self._peak(op.name), np.zeros(width)
        if self._takes_offset(op.name) and not isinstance(op, Rotate):
            seen = self._calibration.ranges[op.name]
            offset = (seen.high + seen.low) / 2
            # A constant value still needs a step in which its bias can be written.
            reach = np.maximum(HEADROOM * (seen.high - offset), reach / _MAX_COLUMN_RATIO)
        reach = _enliven(reach)
        if any(isinstance(reader, Linear) for reader in self._graph.readers(op.name)):
            # Uneven steps make the next matrix uneven, so value and weights each bear half.
            reach = np.sqrt(reach * reach.max())
        return _fit(reach, self._bits, width, offset)
