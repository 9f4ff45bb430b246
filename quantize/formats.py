"""Chooses each value's format, which is its step, offset and width, from its calibrated range."""

from dataclasses import dataclass

import numpy as np

from loopwire.model.arithmetic import MAX_SHIFT, MAX_VALUE_BITS, limits
from loopwire.model.fields import Argmax
from loopwire.model.float_ops import Add, Attention, Input, Linear, Multiply, Norm, Rotate, Table
from loopwire.model.op import Array, Integers, Op
from loopwire.quantize.calibrate import Calibration
from loopwire.quantize.prepare import Rescaling
from loopwire.quantize.widths import Widths

HEADROOM = 1.1
"""How far beyond the calibrated range a value can go before it saturates."""

_MIN_NORM_REACH = 2**-6
_TINY = 1e-12
_MAX_COLUMN_RATIO = 16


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
        """The format of the first column. If all columns are alike, it fits any width of value."""
        return Format(step=self.step[:1], offset=self.offset[:1], bits=self.bits)


def fit(reach: Array | float, bits: int, width: int, offset: Array | float = 0.0) -> Format:
    """The format that holds everything within `reach` of `offset`."""
    step = np.maximum(reach, _TINY) / limits(bits)[1]
    return Format(step=np.full(width, step), offset=np.full(width, offset), bits=bits)


def enliven(reach: Array) -> Array:
    """Raise the reach of columns that are nearly always zero. Their tiny steps would otherwise need
    huge scales, and a requantizer's scales share one shift."""
    return np.asarray(np.maximum(reach, max(reach.max() / _MAX_COLUMN_RATIO, _TINY)))


def streams(ops: tuple[Op, ...], by_name: dict[str, Op]) -> list[set[str]]:
    """The groups of values that must have one step for all their columns.

    A group is the terms and results of connected `Add`s, such as a residual stream, or a value that
    a norm or the argmax reads. Those ops compare or add integers without rescaling them.
    """
    found: list[set[str]] = []
    for op in ops:
        if isinstance(op, Add | Norm | Argmax):
            names = (op.name, *op.inputs)
            joined = {name for name in names if isinstance(by_name[name], Rescaling | Add)}
            joined = joined.union(*(stream for stream in found if stream & joined))
            found = [stream for stream in found if not stream & joined] + [joined]
    return [stream for stream in found if stream]


class Formats(dict[str, Format]):
    """The format of each value of a prepared graph, by name.

    Values whose readers constrain them are planned first: streams, tables, then queries and keys.
    Every other value gets the format that suits its own range.
    """

    angle_bits = 8
    """The fraction bits of the cosines and sines, where all rotations share them."""

    def __init__(self, calibration: Calibration, widths: Widths) -> None:
        self._calibration = calibration
        self._graph = graph = calibration.graph
        self._widths = widths
        for stream in streams(graph.ops, graph.by_name):
            self._plan_stream(stream)
        self._plan_tables()
        for op in graph.ops:
            if isinstance(op, Attention):
                self._plan_scores(op)
        # What a rotation reads follows the rotation's format.
        for op in sorted(graph.ops[:-1], key=lambda op: not isinstance(op, Rotate)):
            if op.name not in self:
                self[op.name] = self._own_format(op)

    def bits(self, name: str) -> int:
        return self._widths.activation

    def term_bits(self, op: Rotate) -> int:
        """The width of a rotation's two terms, `x * cos` and `x[partner] * sin`."""
        return self._result_bits(op)

    def _result_bits(self, op: Op) -> int:
        return self[op.name].bits if op.name in self else self.bits(op.name)

    def term_shift(self, op: Rotate) -> int:
        """By how many bits a rotation's terms are finer than its result. Of the bits that they have
        beyond the result's, one doubles their range and the rest refine their step."""
        return max(0, self.term_bits(op) - self._result_bits(op) - 1)

    def term_step(self, op: Rotate) -> Array:
        return np.asarray(self[op.name].step / 2 ** self.term_shift(op))

    def _width(self, name: str) -> int:
        return self._graph.shapes[name].width

    def _peak(self, name: str) -> Array:
        """The reach of each column of a value, with headroom."""
        op, ranges = self._graph.by_name[name], self._calibration.ranges
        peak = ranges[name].peak
        if isinstance(op, Rotate):
            # Each term saturates on its own before the two are added, so each must fit too.
            spare = self.term_bits(op) > self._result_bits(op)
            source = ranges[op.inputs[0]].peak / (1 + spare)
            terms = np.vstack([op.cos * source, op.sin * source[op.partner]])
            peak = np.maximum(peak, np.abs(terms).max(0))
            if self._calibration.shared_angles:
                peak = self._paired(op, np.maximum(peak, source))
        return np.asarray(HEADROOM * peak)

    def _paired(self, op: Rotate, reach: Array) -> Array:
        """Give both columns of a rotating pair the same reach. Their steps then cancel, which
        leaves the same sines in every head and layer."""
        return np.asarray(np.maximum(reach, reach[op.partner]))

    def _takes_offset(self, name: str) -> bool:
        """Whether the value may have an offset, which every reader must fold into its bias."""
        return all(
            isinstance(op, Linear) or (isinstance(op, Attention) and name not in op.inputs[:2])
            for op in self._graph.readers(name)
        )

    def _plan_stream(self, stream: set[str]) -> None:
        readers = [op for name in stream for op in self._graph.readers(name)]
        multiplied = any(isinstance(op, Linear | Attention) for op in readers)
        bits = self._widths.activation if multiplied else self._widths.residual
        reach = max(self._peak(name).max() for name in stream)
        self.update({name: fit(reach, bits, self._width(name)) for name in stream})

    def _plan_scores(self, op: Attention) -> None:
        """Choose steps for queries and keys. A dot product adds all columns of a head, so the
        query's step times the key's must be the same in each. Unused range is split evenly between
        the two."""
        query, key, _ = op.inputs
        queries = enliven(self._peak(query)).reshape(op.kv_heads, op.heads // op.kv_heads, -1)
        keys = enliven(self._peak(key)).reshape(op.kv_heads, 1, -1)
        products = (queries * keys).max(-1, keepdims=True)
        keys = keys * np.sqrt((products / (queries * keys)).min(1, keepdims=True))
        self[query] = fit((products / keys).ravel(), self.bits(query), queries.size)
        self[key] = fit(keys.ravel(), self.bits(key), keys.size)

    def _table_domain(self, op: Table) -> tuple[float, float]:
        """The range of a table's inputs, without the negative ones on which the function is
        flat."""
        seen = self._calibration.ranges[op.inputs[0]]
        low, high = HEADROOM * min(seen.low.min(), 0), HEADROOM * max(seen.high.max(), _TINY)
        inputs = np.linspace(low, high, 4 << self.bits(op.inputs[0]))
        outputs = op.compute(inputs)
        moved = np.abs(outputs - outputs[0]) > np.ptp(outputs) / (8 << self.bits(op.name))
        return inputs[max(moved.argmax() - 1, 0)], high

    def _sharing_loss(self, op: Table) -> float:
        """By what factor a table's domain may grow so that others can share it."""
        return float(2**0.5)

    def _plan_tables(self) -> None:
        """Layers with the same activation get the same input range, and so share one table, unless
        that widens a layer's range by more than `_sharing_loss`."""
        domains = {op: self._table_domain(op) for op in self._graph.ops if isinstance(op, Table)}
        waiting = sorted(domains, key=lambda op: np.ptp(domains[op]))
        while waiting:
            group = [first := waiting[0]]
            for op in waiting[1:]:
                span = np.ptp([domains[member] for member in (*group, op)])
                affordable = span <= self._sharing_loss(first) * np.ptp(domains[first])
                same = op.function == first.function and np.array_equal(op.points, first.points)  # type: ignore[arg-type]
                if same and affordable:
                    group.append(op)
            ends = np.array([domains[op] for op in group])
            for op in group:
                self._plan_table(op, ends.min(), ends.max())
                waiting.remove(op)

    def _plan_table(self, op: Table, low: float, high: float) -> None:
        outputs = op.compute(np.linspace(low, high, 1 << self.bits(op.inputs[0])))
        self[op.inputs[0]] = self._table_input(op, low, high)
        if self._takes_offset(op.name):
            self[op.name] = self._spanning(outputs.min(), outputs.max(), op.name)
        else:
            self[op.name] = fit(np.abs(outputs).max(), self.bits(op.name), self._width(op.name))

    def _table_input(self, op: Table, low: float, high: float) -> Format:
        return self._spanning(low, high, op.inputs[0])

    def _spanning(self, low: float, high: float, name: str) -> Format:
        """A format for the range from `low` to `high`. It holds zero exactly, because most
        activations of a sparse layer are zero."""
        reach, bits = max((high - low) / 2, _TINY), self.bits(name)
        step = reach / limits(bits)[1]
        return fit(reach, bits, self._width(name), step * round((high + low) / 2 / step))

    def norm_gain(self, op: Norm) -> float:
        """The Euclidean length, in integers, of a row that the norm gives."""
        return limits(self[op.name].bits)[1] / self._norm_reach(op)

    def _norm_reach(self, op: Norm) -> float:
        """The largest element that any norm gives, as a share of its row's length. It is taken over
        all norms so that they can share one table."""
        norms = [each.name for each in self._graph.ops if isinstance(each, Norm)]
        ranges = self._calibration.ranges
        largest = max(ranges[name].peak.max() / self._width(name) ** 0.5 for name in norms)
        return max(float(largest), _MIN_NORM_REACH, self._least_norm_reach(op))

    def _least_norm_reach(self, op: Norm) -> float:
        """Below this reach, the entries of the norm's table would be too wide for a multiplier."""
        return limits(self.bits(op.name))[1] / limits(MAX_VALUE_BITS)[1]

    def product_shift(self, op: Multiply) -> int:
        left, right = (self[name].step for name in op.inputs)
        excess = (self._peak(op.name) / (left * right)).max() / limits(self.bits(op.name))[1]
        return int(min(np.ceil(np.log2(max(excess, 2))), MAX_SHIFT))

    def _own_format(self, op: Op) -> Format:
        """The format of a value that its readers do not constrain."""
        width, (reader, *others) = self._width(op.name), self._graph.readers(op.name)
        bits = self.bits(op.name)
        if isinstance(op, Input):
            return fit(1.0, bits, width)
        if isinstance(op, Norm):
            return fit(self._norm_reach(op) * width**0.5, bits, width)
        if isinstance(op, Multiply):
            left, right = (self[name].step for name in op.inputs)
            step = left * right * 2 ** self.product_shift(op)
            return Format(step=step, offset=np.zeros(width), bits=bits)
        turned = not others and reader.name in self
        if self._calibration.shared_angles and isinstance(reader, Rotate) and turned:
            step = self.term_step(reader).astype(np.float64) * (1 - 2.0**-self.angle_bits)
            return Format(step=step, offset=np.zeros(width), bits=self.term_bits(reader))
        reach, offset = self._peak(op.name), np.zeros(width)
        if self._takes_offset(op.name) and not isinstance(op, Rotate):
            seen = self._calibration.ranges[op.name]
            offset = (seen.high + seen.low) / 2
            # A constant value still needs a step in which its bias can be written.
            reach = np.maximum(HEADROOM * (seen.high - offset), reach / _MAX_COLUMN_RATIO)
        return fit(self._uneven(op, enliven(reach)), bits, width, offset)

    def _uneven(self, op: Op, reach: Array) -> Array:
        """Steps that differ by column make the next matrix's columns uneven, which costs its
        weights precision. As a compromise, each reach moves halfway to the largest, on a log
        scale."""
        multiplied = any(isinstance(reader, Linear) for reader in self._graph.readers(op.name))
        return np.sqrt(reach * reach.max()) if multiplied else reach
