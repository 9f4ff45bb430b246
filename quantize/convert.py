"""Converts a calibrated float graph to an integer graph at given widths, op by op."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.model import float_ops, integer_ops
from loopwire.model.arithmetic import (
    MAX_TABLE_BITS,
    OPERAND_BITS,
    Requantizer,
    limits,
    product_reach,
    signed_bits,
    weight_reach,
)
from loopwire.model.graph import Graph
from loopwire.model.integer_ops.norm import MAX_EPSILON_BITS
from loopwire.model.op import Array, Op
from loopwire.quantize import grid, tables
from loopwire.quantize.calibrate import Calibration, calibrate, operand_name
from loopwire.quantize.fine import FineFormats
from loopwire.quantize.formats import HEADROOM, Format, Formats
from loopwire.quantize.prepare import bias_of, prepare
from loopwire.quantize.requantizers import representable, requantizer
from loopwire.quantize.weights import best_steps, candidate_steps, round_weights, unclipped_steps
from loopwire.quantize.widths import Widths

_SUM_HEADROOM = 2


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """An integer graph whose ops match the calibrated graph's one for one."""

    graph: Graph
    formats: dict[str, Format]
    widths: Widths

    @property
    def logit_step(self) -> float:
        """The float logit that an integer logit of 1 stands for."""
        step: float = self.formats[self.graph.head.inputs[0]].step[0]
        return step

    def logits(self, tokens: Tokens) -> Array:
        """The integer graph's logits for one batch, scaled back to real numbers."""
        return np.multiply(self.graph.batch_logits(tokens), self.logit_step, dtype=np.float32)


def convert_graph(graph: Graph, tokens: Tokens, *, weight_bits: int, activation_bits: int) -> Graph:
    """Convert any float graph, calibrating on `[count, positions]` tokens. Nothing is checked."""
    widths = Widths.of(weight_bits, activation_bits)
    return convert(calibrate(prepare(graph), tokens), widths).graph


def convert(calibration: Calibration, widths: Widths) -> Conversion:
    """Convert the calibration's graph, which must have been through `prepare`."""
    converter = _Converter(calibration, widths)
    ops = tuple(map(converter.convert, calibration.graph.ops))
    graph = replace(calibration.graph, ops=ops)
    return Conversion(graph=graph, formats=converter.formats, widths=converter.widths)


class _Converter:
    def __init__(self, calibration: Calibration, widths: Widths) -> None:
        self.calibration = calibration
        self.on_grid = grid.on_grid(calibration.graph)
        if self.on_grid:
            widths = replace(widths, cache=widths.activation, fine=False)
        self.widths, self.tight = widths, calibration.tight_sums or widths.fine
        self.requantizer = partial(requantizer, widths=widths, tight=self.tight)
        kind = FineFormats if widths.fine else grid.GridFormats if self.on_grid else Formats
        self.formats = kind(calibration, widths)

    def convert(self, op: Op) -> Op:
        match op:
            case float_ops.Input():
                return integer_ops.Input(**op.wiring, size=op.size, bits=self.formats[op.name].bits)
            case float_ops.Linear():
                return self._linear(op)
            case float_ops.Norm():
                return self._norm(op)
            case float_ops.Attention():
                return self._attention(op)
            case float_ops.Rotate():
                return self._rotate(op)
            case float_ops.Table():
                source, result = self.formats[op.inputs[0]], self.formats[op.name]
                return tables.activation(op, source, result, fine=self.widths.fine)
            case float_ops.Add():
                source, result = self.formats[op.inputs[0]], self.formats[op.name]
                shift = round(np.log2(result.step[0] / source.step[0]))
                return integer_ops.Add(**op.wiring, bits=result.bits, shift=shift)
            case float_ops.Multiply():
                shift, bits = self.formats.product_shift(op), self.formats[op.name].bits
                return integer_ops.Multiply(**op.wiring, shift=shift, bits=bits)
        return op

    def _useful(self, name: str) -> Array | None:
        """For each column of a value, the magnitude in steps above which its accumulator may
        saturate. None forbids saturation, as plain arithmetic does."""
        if not self.widths.fine:
            return None
        seen, result = self.calibration.ranges[name], self.formats[name]
        peak = np.maximum(seen.high - result.offset, result.offset - seen.low)
        # A column that was small in calibration may be larger on other inputs, so it gets at least
        # the median column's range.
        peak = np.maximum(peak / result.step, np.median(peak / result.step))
        return np.asarray(np.minimum(_SUM_HEADROOM * peak, 1 << result.bits - 1))

    def _operand(self, op: float_ops.Linear) -> Format:
        if not isinstance(op, float_ops.Embed):
            return self.formats[op.inputs[0]]
        bits, columns = self.widths.activation, op.weight.shape[1]
        step = np.full(columns, 1 / integer_ops.Embed.one_at(bits))
        return Format(step=step, offset=np.zeros(columns), bits=bits)

    def _row_steps(
        self, weight: Array, addends: Array, covariance: Array | None, input_bits: int
    ) -> Array:
        """Choose the step of each row of weights."""
        bits = self.widths.weight
        variances = 1.0 if covariance is None else covariance.diagonal() + 1 / 12
        # Clipping an embedding's weight spoils one token, which may be the commonest of all.
        clips = covariance is not None or not self.widths.fine
        steps = candidate_steps(weight, bits) if clips else unclipped_steps(weight, bits)[None]
        # With too fine a step, a row that is mostly bias would need a huge accumulator.
        room = max(product_reach(weight.shape[1], bits, input_bits) >> 2, 1 << OPERAND_BITS - 2)
        finest = np.abs(np.atleast_2d(addends)).max(0) / room
        candidates = representable(np.maximum(steps, finest), self.widths)
        return best_steps(weight, candidates, variances, bits)

    def _linear(self, op: float_ops.Linear) -> Op:
        source, result, bits = self._operand(op), self.formats[op.name], self.widths.weight
        moments = self.calibration.moments[operand_name(op)]
        mean, covariance = (moments.mean - source.offset) / source.step, moments.covariance
        if covariance is not None:
            covariance = covariance / np.outer(source.step, source.step)
        # From here on, the matrix maps the input's integers to the result's integers.
        weight = op.weight * source.step / result.step[:, None]
        addends = (bias_of(op) + op.weight @ source.offset - result.offset) / result.step

        if self.on_grid:
            steps = grid.weight_step(op.weight, bits) * source.step[0] / result.step
        else:
            steps = self._row_steps(weight, addends, covariance, source.bits)
        rounded = round_weights(weight / steps[:, None], covariance, bits)
        addends = addends + (weight - rounded * steps[:, None]) @ mean

        if self.tight and isinstance(op, float_ops.Embed):
            reach = integer_ops.Embed.reach_of(rounded, op.fields, source.bits)
        else:
            reach = weight_reach(rounded, source.bits)
        linear: dict[str, Any] = op.wiring | {
            "weight": rounded,
            "input_bits": source.bits,
            "output": self.requantizer(
                steps, addends, reach, result.bits, useful=self._useful(op.name)
            ),
        }
        if isinstance(op, float_ops.Embed):
            return integer_ops.Embed(**linear, fields=op.fields)
        return integer_ops.Linear(**linear)

    def _norm(self, op: float_ops.Norm) -> Op:
        steps, bits = self.formats[op.inputs[0]].step, self.formats[op.name].bits
        epsilon = round(op.epsilon * len(steps) / steps[0] ** 2)
        gain = self.formats.norm_gain(op)
        return integer_ops.Norm(
            **op.wiring,
            center=op.center,
            epsilon=min(max(epsilon, 1), (1 << MAX_EPSILON_BITS) - 1),
            divider=tables.divider(
                root=True, gain=gain, bits=bits, precision=self.widths.precision
            ),
        )

    def _score_step(self, op: float_ops.Attention) -> float:
        """The finest step for attention scores at which only negligible keys' scores saturate."""
        bits, top = self.widths.precision, self.calibration.top_scores[op.name]
        reach = max(HEADROOM * top.high.max(), tables.exp_reach(bits) - HEADROOM * top.low.min())
        step = tables.finest_score_step(bits)
        while step * limits(self.widths.residual)[1] < reach:
            step *= 2
        return step

    def _pooled_share_bits(self, op: float_ops.Attention) -> int | None:
        """The width of the attention weights if the op is an encoder's pooling, else None.

        A mean gives all rows the same weight, so their rounding errors add up instead of
        cancelling. The weights therefore get more bits, and a total that the number of rows
        divides.
        """
        graph = self.calibration.graph
        query = graph.by_name[op.inputs[0]]
        if not isinstance(query, float_ops.Linear) or query.weight.any() or graph.rows[op.name] > 1:
            return None
        return max(self.widths.inner, min(graph.positions.bit_length() + 5, MAX_TABLE_BITS))

    def _attention(self, op: float_ops.Attention) -> Op:
        query, key, value = (self.formats[name] for name in op.inputs)
        result, widths = self.formats[op.name], self.widths
        bits, score_step = widths.inner, self._score_step(op)
        input_bits, cache_bits = widths.activation, max(key.bits, value.bits)
        whole = 1 << bits - 2 if self.on_grid else limits(bits)[1]
        if (pooled := self._pooled_share_bits(op)) is not None:
            bits, count = pooled, self.calibration.graph.positions
            whole = limits(bits)[1] // count * count or limits(bits)[1]

        query_steps, key_steps, value_steps = op.split(
            *(source.step[None, None] for source in (query, key, value))
        )
        per_head = (query_steps * key_steps)[0, :, :, :1] * op.scale / score_step
        score_reach = product_reach(query_steps.shape[-1], input_bits, cache_bits)

        value_offsets = op.split(*(s.offset[None, None] for s in (query, key, value)))[2]
        factors = value_steps.ravel() / whole / result.step
        addends = (value_offsets.ravel() - result.offset) / result.step
        positions = self.calibration.graph.positions
        divider = tables.divider(root=False, gain=whole, bits=bits, precision=widths.precision)
        reach = product_reach(positions, bits, cache_bits)
        if self.tight:
            reach = divider.share_total(positions) << cache_bits - 1
        useful_scores = 1 << widths.residual - 1 if widths.fine else None
        return integer_ops.Attention(
            **op.wiring,
            heads=op.heads,
            kv_heads=op.kv_heads,
            causal=op.causal,
            input_bits=input_bits,
            cache_bits=None if cache_bits == input_bits else cache_bits,
            scores=self.requantizer(
                per_head, 0.0, score_reach, widths.residual, useful=useful_scores
            ),
            exp=tables.exp_table(score_step, widths.precision),
            divider=divider,
            output=self.requantizer(
                factors, addends, reach, result.bits, useful=self._useful(op.name)
            ),
        )

    def _rotate(self, op: float_ops.Rotate) -> Op:
        formats, source = self.formats, self.formats[op.inputs[0]]
        bits, places = formats.term_bits(op), formats.angle_bits
        shared = self.calibration.shared_angles

        def term(factors: Array) -> Requantizer:
            factors = factors / formats.term_step(op)
            scale = np.rint(np.ldexp(factors, places)).astype(np.int64)
            # A fixed shift keeps the cosines equal in all layers, whatever their largest sine.
            if shared and self.widths.fine and signed_bits(scale) <= OPERAND_BITS:
                bias, scale = np.zeros(len(op.partner), np.int64), scale.astype(np.int32)
                return Requantizer(bias=bias, pre_shift=0, scale=scale, shift=places, bits=bits)
            widths = Widths.of(self.widths.weight, places) if shared else self.widths
            return self.requantizer(factors, 0.0, 1 << source.bits - 1, bits, widths=widths)

        return integer_ops.Rotate(
            **op.wiring,
            partner=op.partner,
            cos=term(op.cos * source.step),
            sin=term(op.sin * source.step[op.partner]),
            bits=formats[op.name].bits,
            shift=formats.term_shift(op),
        )
