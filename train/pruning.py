"""Prunes an encoder's integer graph for the unrolled engine, while it learns to follow the floats.

There, a weight costs an adder for each of its signed binary digits, and a scale costs more. So
every scale moves into its weights, and only the digits that matter most to the outputs are kept.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.encoder.loop import Batch, StreamLoop
from loopwire.machines.encoder.referee import real_rows, rounded
from loopwire.model import integer_ops as ops
from loopwire.model.arithmetic import OPERAND_BITS, Requantizer, accumulator_bits
from loopwire.model.graph import Graph
from loopwire.model.op import Array
from loopwire.model.progress import Progress
from loopwire.train.twin import Twin, factor_of

STEPS = 1500

_MOST_DIGITS = 3
_WEIGHT_BITS = 8
_BATCH = 128
_RATE = 0.03
"""The learning rate, as a share of a matrix's RMS weight."""
_PRUNING_SHARE = 0.5
"""For this share of the steps, the number of digits falls."""
_TEMPERATURE = 3.0
_NOISE = 0.15
_EPSILON_SHARE = 1 / 8
"""A norm's epsilon is raised to about this share of its usual sum of squares."""
_IMPORTANCE_DECAY = 0.95
"""The decay of the running mean of each weight's squared gradient, which is its importance."""


class _Digits(nn.Module):
    """The trainable weights of a linear op in a `Twin`, each rounded to a few signed binary digits.
    The op's scale becomes a power of two."""

    def __init__(self, op: ops.Linear, gains: Array) -> None:
        super().__init__()
        factor = factor_of(op.output)
        real = op.weight * gains * factor[:, None]
        largest = np.abs(real).max() or 1.0
        self.op, self._shift = op, int(np.clip(_WEIGHT_BITS - 2 - np.log2(largest), 1, 20))
        levels = real * 2**self._shift
        self._unit = float(np.sqrt(np.square(levels[levels != 0]).mean())) if real.any() else 0.0
        self._live = torch.from_numpy(real != 0)
        self._first_bias = (op.output.bias - (1 << op.output.pre_shift >> 1)) * factor
        self.weight = nn.Parameter(torch.tensor(levels / (self._unit or 1), dtype=torch.float32))
        self.bias = nn.Parameter(torch.zeros(op.output.bias.shape))
        self.bias_unit = 2.0 ** (op.output.bits - 3) * bool(self._unit)
        self.importance = torch.zeros(op.weight.shape)
        self._kept = torch.zeros(op.weight.shape)
        self.keep(0.0)

    def digits(self) -> tuple[Tensor, Tensor]:
        """Each weight's digits from the largest down, and what each takes off the loss."""
        rest, digits, gains = self.weight.detach() * self._unit * self._live, [], []
        for _ in range(_MOST_DIGITS):
            power = (rest.abs() * 4 / 3).log2().floor().clamp(0, _WEIGHT_BITS - 1)
            digit = torch.where(rest.abs() > 0.5, rest.sign() * 2**power, 0)
            gains.append((rest.square() - (rest - digit).square()) * self.importance)
            digits.append(digit)
            rest = rest - digit
        return torch.stack(digits), torch.stack(gains).cummin(0).values

    def weigh(self) -> None:
        """Update each weight's importance, which turns its squared error into a loss."""
        if self.weight.grad is not None and self._unit:
            self.importance.lerp_((self.weight.grad / self._unit).square(), 1 - _IMPORTANCE_DECAY)

    def keep(self, least_gain: float | None) -> None:
        """Keep the digits that gain at least so much. With None, each weight keeps its count."""
        digits, gains = self.digits()
        if least_gain is not None:
            self._chosen = gains >= least_gain
        self._kept = (digits * self._chosen).sum(0)

    def levels(self) -> Tensor:
        levels = self.weight * self._unit * self._live
        return levels + (self._kept - levels).detach()

    def rounded(self) -> ops.Linear:
        op = replace(self.op, weight=self._kept.numpy().astype(np.int32))
        bias = self._first_bias + self.bias.numpy(force=True) * self.bias_unit
        bias = np.rint(bias * 2**self._shift).astype(np.int64)
        pre_shift = max(0, accumulator_bits(op.reach, bias) - OPERAND_BITS)
        shift = max(1, self._shift - pre_shift)
        scale = np.full(len(op.weight), 1 << shift + pre_shift - self._shift)
        output = Requantizer(
            bias=bias, pre_shift=pre_shift, scale=scale, shift=shift, bits=op.output.bits
        )
        return replace(op, output=output)


def _nearest_power(scale: Array) -> Array:
    return np.asarray(2 ** np.rint(np.log2(scale.clip(1, 1 << OPERAND_BITS - 2))), np.int64)


def _simplified(graph: Graph, inputs: Array) -> tuple[Graph, dict[str, Array]]:
    """Attention's scales become powers of two, for which the next matrix makes up, or else the
    training does. A norm gets a larger epsilon, so that its divider needs fewer shifts.

    Also returns, for each such matrix, the factors for its columns.
    """
    gains = {}
    values, changed = graph.trace(inputs), dict(graph.by_name)
    for op in graph.ops:
        if isinstance(op, ops.Norm):
            rows = values[op.inputs[0]].astype(float)
            totals = np.square(rows - op.center * rows.mean(-1, keepdims=True)).sum(-1)
            epsilon = 1 << int(np.median(totals) * _EPSILON_SHARE).bit_length() >> 1
            changed[op.name] = replace(op, epsilon=max(op.epsilon, epsilon))
        if isinstance(op, ops.Attention):
            (reader, *others), output = graph.readers(op.name), op.output
            if isinstance(reader, ops.Linear) and not others:
                output = replace(output, scale=_nearest_power(output.scale * 0.8))
                gains[reader.name] = op.output.scale / output.scale
            scores = replace(op.scores, scale=_nearest_power(op.scores.scale))
            changed[op.name] = replace(op, scores=scores, output=output)
    return replace(graph, ops=tuple(changed.values())), gains


def _varied(inputs: Batch, loop: StreamLoop, rng: np.random.Generator) -> Batch:
    """Inputs of one length. Real ones are blended and get noise, so that a few go a long way."""
    alike = np.flatnonzero(inputs.lengths == rng.choice(inputs.lengths))
    batch, others = (inputs.part(rng.choice(alike, _BATCH)) for _ in range(2))
    if loop.takes_ids:
        return batch
    share = rng.uniform(-0.3, 0.5, (_BATCH, 1, 1)).clip(min=0)
    noise = rng.normal(size=batch.rows.shape) * batch.rows.std((0, 1)) * _NOISE
    rows = batch.rows + share * (others.rows - batch.rows) + noise
    rows[:, batch.lengths[0] :] = 0
    return batch._replace(rows=rows.clip(-1, 1).astype(np.float32))


def _loss(found: Tensor, wanted: Tensor, classifies: bool) -> Tensor:
    if not classifies or wanted.shape[-1] == 1:
        return (found - wanted).square().mean()
    chances = (wanted / _TEMPERATURE).softmax(-1)
    return -(chances * (found / _TEMPERATURE).log_softmax(-1)).sum(-1).mean()


def count_digits(graph: Graph) -> int:
    """How many nonzero signed binary digits the weights have. `3w ^ w` has a 1 for each in `w`."""
    weights = (np.abs(op.weight.astype(np.int64)) for op in graph.ops if isinstance(op, ops.Linear))
    return sum(int(np.bitwise_count(3 * weight ^ weight).sum()) for weight in weights)


def prune(
    graph: Graph,
    step: float,
    loop: StreamLoop,
    inputs: Batch,
    teacher: Callable[[Batch], Array],
    *,
    digits: int,
    classifies: bool,
    steps: int = STEPS,
    progress: Progress,
) -> Graph:
    """The graph, pruned to about so many `digits` and fine-tuned toward the scores of `teacher`.

    `step` is the real value of one unit of its scores. With `steps=0` it is pruned but not tuned,
    which shows quickly how large it will be.
    """
    rng = np.random.default_rng(0)
    some = rounded(_varied(inputs, loop, rng), graph.input_limit)
    simple, gains = _simplified(graph, graph.inputs(loop, some))
    twin = Twin(simple, lambda op: _Digits(op, gains.get(op.name, np.ones(()))))
    layers = cast(list[_Digits], list(twin.latents))
    optimizer = torch.optim.Adam(twin.parameters(), _RATE)
    first = count_digits(twin.graph())
    for done in range(steps or 1):
        progress("Pruning and fine-tuning", done, steps)
        batch = _varied(inputs, loop, rng)
        given = graph.inputs(loop, rounded(batch, graph.input_limit))
        masked = partial(Graph.with_length, loop=loop, length=int(batch.lengths[0]))
        real = torch.from_numpy(real_rows(loop, batch.lengths)[..., 0])
        found, wanted = twin(given, masked)[real] * step, torch.from_numpy(teacher(batch))[real]
        optimizer.zero_grad()
        _loss(found, wanted, classifies).backward()  # type: ignore[no-untyped-call]
        for layer in layers:
            layer.weigh()
        optimizer.param_groups[0]["lr"] = _RATE * min(1, 2 - 2 * done / (steps or 1)) * bool(steps)
        optimizer.step()
        least, left = None, 1 - done / (_PRUNING_SHARE * steps) if steps else 0
        if left >= 0:
            worths = torch.cat([layer.digits()[1].flatten() for layer in layers])
            count = min(round(digits + max(0, first - digits) * left**3), len(worths))
            least = float(worths.topk(count).values[-1])
        for layer in layers:
            layer.keep(least)
    return twin.graph()
