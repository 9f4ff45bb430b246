"""An integer graph that gradients flow through.

Every value comes from the integer graph itself, so it is what the hardware computes. A smooth
stand-in for each op supplies only the slope: rounding passes it on, and saturation stops it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.loop import Tokens
from loopwire.model import integer_ops as ops
from loopwire.model.arithmetic import (
    Divider,
    Requantizer,
    accumulator_bits,
    exp_step,
    limits,
)
from loopwire.model.fields import features
from loopwire.model.graph import Graph
from loopwire.model.op import TOKENS, Array, Op, unsupported

_SLOPE_SPAN = 2
"""A table's slope is taken over this many entries each way, as its entries are rounded."""


def factor_of(requantizer: Requantizer) -> Array:
    return np.asarray(requantizer.scale * 2.0 ** -(requantizer.pre_shift + requantizer.shift))


def _for_rows(per_column: Tensor, values: Tensor) -> Tensor:
    return per_column[-values.shape[1] :] if per_column.ndim == 2 else per_column


def _gain(divider: Divider) -> float:
    return float(divider.table[0] * 2.0**-divider.shift)


class _Latent(nn.Module):
    """A linear op's weights, and a change to its bias, as floats before rounding. Both are held as
    fractions of their range, so that one learning rate suits both."""

    def __init__(self, op: ops.Linear, weight_bits: int, value_bits: int) -> None:
        super().__init__()
        self.op, self.limits = op, limits(weight_bits)
        self.weight = nn.Parameter(torch.tensor(op.weight / -self.limits[0], dtype=torch.float32))
        self.bias = nn.Parameter(torch.zeros(op.output.bias.shape))
        self.bias_unit = 1 << value_bits - 1

    def levels(self) -> Tensor:
        levels = self.weight * -self.limits[0]
        return levels + (levels.round().clamp(*self.limits) - levels).detach()

    def rounded(self) -> ops.Linear:
        op, output, factor = self.op, self.op.output, factor_of(self.op.output)
        with torch.no_grad():
            self.weight.clamp_(-1 + 0.49 / self.limits[0], 1 + 0.51 / self.limits[0])
        weight = self.levels().round().numpy(force=True).astype(np.int32)
        change = self.bias.numpy(force=True) * self.bias_unit / np.where(factor, factor, np.inf)
        bias = output.bias + np.rint(change).astype(np.int64)
        # Larger weights may need one more bit of accumulator.
        more = max(0, accumulator_bits(replace(op, weight=weight).reach, bias) - output.sum_bits)
        output = replace(output, pre_shift=output.pre_shift + more, shift=output.shift - more)
        return replace(op, weight=weight, output=replace(output, bias=bias))


class Twin(nn.Module):
    """Learns weights and biases. Widths, scales and tables stay as they are."""

    def __init__(self, graph: Graph, latent: Callable[[ops.Linear], Any] | None = None) -> None:
        """`latent` makes the module that holds a linear op's trainable weights: a `_Latent`, by
        default."""
        super().__init__()
        self._first = graph
        linears = [op for op in graph.ops if isinstance(op, ops.Linear)]
        widths = graph.weight_bits, min(op.input_bits for op in linears)
        self._latents = {op.name: latent(op) if latent else _Latent(op, *widths) for op in linears}
        self.latents = nn.ModuleList(self._latents.values())

    def graph(self) -> Graph:
        """The integer graph as it stands."""
        rounded = {name: latent.rounded() for name, latent in self._latents.items()}
        return replace(self._first, ops=tuple(rounded.get(op.name, op) for op in self._first.ops))

    def forward(self, tokens: Tokens, masked: Callable[[Graph], Graph] | None = None) -> Tensor:
        """The integer logits, as floats. `masked` adapts the graph to an input's padding."""
        graph = masked(self.graph()) if masked else self.graph()
        exact = graph.trace(tokens)
        values: dict[str, Any] = {TOKENS: tokens}
        for op in graph.ops[:-1]:
            if isinstance(op, ops.Input):
                values[op.name] = self._tensor(exact[op.name])
                continue
            inputs: list[Any] = graph.arguments(op, values)
            if isinstance(op, ops.Embed):
                inputs = [self._tensor(features(op.fields, inputs[0]) * op.one)]
            smooth = self._smooth(op, inputs)
            values[op.name] = self._exactly(smooth, exact[op.name], graph.shapes[op.name].bits)
        logits: Tensor = values[graph.head.inputs[0]]
        return logits

    def _tensor(self, array: Array) -> Tensor:
        device = next(self.parameters()).device
        return torch.from_numpy(np.ascontiguousarray(array, np.float32)).to(device)

    def _exactly(self, smooth: Tensor, exact: Array, bits: int) -> Tensor:
        bounded = smooth.clamp(*limits(bits))
        return self._tensor(exact) + (bounded - bounded.detach())

    def _scaled(self, requantizer: Requantizer, sums: Tensor) -> Tensor:
        bias, factor = self._tensor(requantizer.bias), self._tensor(factor_of(requantizer))
        return (sums + _for_rows(bias, sums)) * _for_rows(factor, sums)

    def _smooth(self, op: Op, inputs: list[Tensor]) -> Tensor:
        first = inputs[0]
        match op:
            case ops.Linear():
                latent = self._latents[op.name]
                bias = _for_rows(latent.bias, first) * latent.bias_unit
                return self._scaled(op.output, first @ latent.levels().T) + (bias - bias.detach())
            case ops.Norm():
                rows = first - first.mean(-1, keepdim=True) if op.center else first
                totals = rows.square().sum(-1, keepdim=True) + op.epsilon
                return rows * (_gain(op.divider) * totals.rsqrt())
            case ops.Attention():
                return self._attention(op, *inputs)
            case ops.Table():
                half = len(op.entries) // 2
                curve = np.pad(np.roll(op.entries, half).astype(np.float32), _SLOPE_SPAN, "edge")
                slopes = (curve[2 * _SLOPE_SPAN :] - curve[: -2 * _SLOPE_SPAN]) / (2 * _SLOPE_SPAN)
                return (first - first.detach()) * self._tensor(slopes)[first.long() + half]
            case ops.Multiply():
                return first * inputs[1] * 2.0**-op.shift
            case ops.Rotate():
                across = first[..., op.partner.tolist()]
                return (self._scaled(op.cos, first) + self._scaled(op.sin, across)) * 2.0**-op.shift
            case ops.Add():
                return (first + inputs[1]) * 2.0**-op.shift
        raise unsupported(op, "tuning")

    def _attention(self, op: ops.Attention, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        def by_head(rows: Tensor, count: int) -> Tensor:
            heads = torch.unflatten(rows, 2, (count, -1)).transpose(1, 2)
            return heads.repeat_interleave(op.heads // count, 1)

        query = by_head(query, op.heads) * self._tensor(factor_of(op.scores) * exp_step(op.exp))
        scores = query @ by_head(key, op.kv_heads).mT
        if (mask := op.mask(np.empty(scores.shape[-2:]))) is not None:
            scores = scores.masked_fill(self._tensor(mask).bool(), -torch.inf)
        mixed = scores.softmax(-1) @ by_head(value, op.kv_heads) * _gain(op.divider)
        return self._scaled(op.output, mixed.transpose(1, 2).flatten(2))
