"""The formats of fine arithmetic, which spends hardware on precision (see docs/numbers.md)."""

import numpy as np

from loopwire.model.arithmetic import limits
from loopwire.model.float_ops import Add, Attention, Linear, Multiply, Norm, Rotate, Table
from loopwire.model.op import Array, Op
from loopwire.quantize.formats import Format, Formats, enliven, fit

SEGMENT_BITS = 9
"""The index bits of an interpolating table. With its slopes, the table fills one block RAM."""

_MAX_HALVINGS = 10
_ROOM = 1.001
"""A little slack, so that float rounding does not cost a product one more bit of shift."""
_MAX_PARTNER_RATIO = 4
_PLAIN_TABLE_BITS = 10


def fraction_bits(input_bits: int) -> int:
    """How many low bits of a table's input interpolate within a segment. A narrow table has
    none."""
    return input_bits - SEGMENT_BITS if input_bits > _PLAIN_TABLE_BITS else 0


def _halvings(reach: float, peak: float) -> int:
    """How often a step that suits `reach` can be halved and still hold `peak`."""
    return int(np.log2(np.clip(reach / max(peak, 1e-30), 1, 1 << _MAX_HALVINGS)))


class FineFormats(Formats):
    angle_bits = 12

    def bits(self, name: str) -> int:
        """The narrowest width that any of the value's readers asks for."""

        def asked(reader: Op) -> int:
            if isinstance(reader, Attention) and name in reader.inputs[1:]:
                return self._widths.cache
            multiplies = isinstance(reader, Linear | Attention)
            return self._widths.activation if multiplies else self._widths.inner

        return min(map(asked, self._graph.readers(name)))

    def _plan_stream(self, stream: set[str]) -> None:
        """A residual stream may grow by orders of magnitude from layer to layer. So the result of
        each `Add` may have a coarser step than its two terms, by a power of two."""
        peaks = {name: float(self._peak(name).max()) for name in stream}
        reach, bits = max(peaks.values()), min(map(self.bits, stream))
        halvings = {name: _halvings(reach, peak) for name, peak in peaks.items()}
        sums = [op for op in self._graph.ops if isinstance(op, Add) and op.name in stream]
        settled = None
        while settled != halvings:
            settled = dict(halvings)
            for op in sums:
                terms = min(halvings[name] for name in op.inputs)
                halvings |= dict.fromkeys(op.inputs, terms)
                halvings[op.name] = min(halvings[op.name], terms)
        for name, count in halvings.items():
            self[name] = fit(reach / 2**count, bits, self._width(name))

    def _plan_scores(self, op: Attention) -> None:
        """Keys may have fewer bits than queries, so each key column fills its own range first, and
        the query's step makes up the difference."""
        query, key, _ = op.inputs
        queries = enliven(self._peak(query)).reshape(op.kv_heads, op.heads // op.kv_heads, -1)
        keys = enliven(self._peak(key)).reshape(op.kv_heads, 1, -1)
        slack = ((queries * keys).max(-1, keepdims=True) / (queries * keys)).min(1, keepdims=True)
        keys = keys * np.sqrt(np.maximum(slack / 2.0 ** (self.bits(query) - self.bits(key)), 1))
        if isinstance(rotation := self._graph.by_name[key], Rotate):
            keys = self._paired(rotation, keys.ravel()).reshape(keys.shape)
        products = (queries * keys).max(-1, keepdims=True)
        self[query] = fit((products / keys).ravel(), self.bits(query), queries.size)
        self[key] = fit(keys.ravel(), self.bits(key), keys.size)

    def _sharing_loss(self, op: Table) -> float:
        """Every lane of the engine holds a copy of every table. So inputs of more than 12 bits give
        up their extra precision if that lets layers share one table."""
        return float(2 ** max(0.5, self.bits(op.inputs[0]) - 12))

    def _table_input(self, op: Table, low: float, high: float) -> Format:
        """Zero falls on the boundary of two segments, because ReLU and its like bend there."""
        bits = self.bits(op.inputs[0])
        segments = 1 << bits - fraction_bits(bits)
        segment = (high - low) / (segments - 2)
        offset = segment * round((high + low) / 2 / segment)
        reach = segment * segments * limits(bits)[1] / 2**bits
        return fit(reach, bits, self._width(op.name), offset)

    def term_bits(self, op: Rotate) -> int:
        """A rotation's two terms are added at full width, and only then rounded to a narrow
        cache."""
        return max(self._widths.inner, self._result_bits(op))

    def _paired(self, op: Rotate, reach: Array) -> Array:
        """The two columns of a slowly rotating pair barely mix, and may differ much in size. So one
        may have a finer step than its partner, by a power of two. That adds only a few distinct
        columns to the table of sines."""
        larger = super()._paired(op, reach)
        ratios = np.clip(larger / np.maximum(reach, 1e-30), 1, _MAX_PARTNER_RATIO)
        return np.asarray(larger / 2 ** np.floor(np.log2(ratios)))

    def _norm_reach(self, op: Norm) -> float:
        """All norms share one table, but each may scale its result by its own power of two."""
        reach = super()._norm_reach(op)
        peak = self._peak(op.name).max() / self._width(op.name) ** 0.5
        return float(reach / 2 ** _halvings(reach, max(peak, self._least_norm_reach(op))))

    def _uneven(self, op: Op, reach: Array) -> Array:
        """A gate's product has the product of its operands' steps. So the second operand's steps
        are chosen to give the product the steps that suit the matrix after it."""
        (reader, *others) = self._graph.readers(op.name)
        if isinstance(reader, Multiply) and not others and len({*reader.inputs}) == 2:
            peak = enliven(self._peak(reader.name))
            wanted = np.sqrt(peak * peak.max()) / limits(self.bits(reader.name))[1]
            other = next(name for name in reader.inputs if name != op.name)
            if other in self:
                # The product can only be shifted, so this operand supplies the rest of the scale.
                wanted = _ROOM * wanted / self[other].step * limits(self.bits(op.name))[1]
                return np.asarray(wanted * 2 ** np.ceil(np.log2((reach / wanted).max())))
        return super()._uneven(op, reach)
