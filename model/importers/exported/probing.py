"""Recognizes activations, norms and softmaxes by evaluating them on test inputs.

It therefore does not matter which PyTorch ops a module builds them from.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from loopwire.model.activations import ACTIVATIONS, through_points
from loopwire.model.op import Array

Function = Callable[[Tensor], Tensor]

_LEVELS = np.concatenate([np.linspace(-6, 6, 97), [-1000, -100, -20, 20, 100, 1000]])
_HUGE, _SMALL = 1e6, 0.03
"""The sizes of two test rows. A norm's epsilon has no effect on the first, and can be measured on
the second."""
_LEAST_EPSILON = 1e-12
_ACTIVATION_TOLERANCE = 2e-5
"""It is tight enough to tell GELU from its tanh form, which differs by 25 times as much."""
_ROW_TOLERANCE = 1e-4
_CURVE_REACH, _CURVE_SAMPLES, _CURVE_TOLERANCE = 256.0, 1 << 17, 1e-5
_LARGEST_STEP = 0.05
"""A larger change between neighbouring samples is a jump, which no table could place exactly."""


class FoundActivation(NamedTuple):
    function: str
    factor: float


class FoundNorm(NamedTuple):
    center: bool
    epsilon: float
    gain: Tensor
    bias: Tensor


def _noise(shape: Sequence[int], seed: int) -> Tensor:
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).double()


def _normed(rows: Tensor, center: bool, epsilon: float) -> Tensor:
    rows = rows - center * rows.mean(-1, keepdim=True)
    return rows / (rows.square().mean(-1, keepdim=True) + epsilon).sqrt()


def _alike(found: Tensor, wanted: Tensor) -> bool:
    return bool((found - wanted).abs().max() <= _ROW_TOLERANCE * wanted.abs().max())


def find_activation(function: Function, shape: Sequence[int]) -> FoundActivation | None:
    """The known activation that the function equals, up to a positive or negative factor."""
    count = int(np.prod(shape))
    # A small tensor needs several calls to cover all the test inputs.
    tries = -(-len(_LEVELS) // count)
    picks = np.random.default_rng(0).permutation(tries * count) % len(_LEVELS)
    probes = torch.from_numpy(_LEVELS[picks]).view(tries, *shape)
    results = torch.stack([function(probe) for probe in probes]).flatten().double().numpy()
    factor = float(np.float32(results[picks.argmax()] / _LEVELS[-1]))
    for name, activation in ACTIVATIONS.items() if 0 < abs(factor) < np.inf else ():
        wanted = activation(_LEVELS)
        # Comparing a few elements first rules out most activations cheaply.
        if all(
            np.allclose(results[:end] / factor, wanted[picks[:end]], 1e-6, _ACTIVATION_TOLERANCE)
            for end in (len(_LEVELS), None)
        ):
            return FoundActivation(name, factor)
    return None


def _curve_inputs() -> Array:
    """Where a curve is sampled: densely near zero, and at the round numbers where functions often
    bend."""
    spread = np.sinh(np.linspace(-1, 1, _CURVE_SAMPLES) * np.arcsinh(_CURVE_REACH))
    return np.unique(np.append(spread, np.arange(-16, 16, 1 / 16)).astype(np.float32)).astype(
        np.float64
    )


def _corners(inputs: Array, results: Array) -> Array:
    """Mark the samples to keep, so that straight lines between them come close to all the
    others."""
    kept = np.zeros(len(inputs), bool)
    kept[[0, -1]] = True
    while True:
        lines = np.interp(inputs, inputs[kept], results[kept])
        excess = np.abs(lines - results) / np.maximum(np.abs(results), 1) - _CURVE_TOLERANCE
        if excess.max() <= 0:
            return kept
        for start, end in pairwise(np.flatnonzero(kept)):
            worst = start + excess[start:end].argmax()
            kept[worst] |= excess[worst] > 0


def find_curve(function: Function, shape: Sequence[int]) -> Array | None:
    """Points for a piecewise linear fit, if the function is elementwise, continuous and finite."""
    probe = 3 * _noise(shape, 0)
    found, order = function(probe), np.random.default_rng(0).permutation(probe.numel())
    shuffled = function(probe.flatten()[order].view(*shape)).flatten()
    if not torch.allclose(shuffled, found.flatten()[order]):
        return None
    inputs = _curve_inputs()
    probes = np.resize(inputs, (-(-len(inputs) // probe.numel()), *shape))
    parts = [function(torch.from_numpy(each)).flatten() for each in probes]
    results = torch.cat(parts)[: len(inputs)].double().numpy()
    if not np.abs(results).max() < _HUGE**2:
        return None
    steps = np.abs(np.diff(results)) / np.maximum(np.abs(results[1:]), 1)
    if (steps > _LARGEST_STEP).any():
        return None
    points = np.stack([inputs, results])[:, _corners(inputs, results)].astype(np.float32)
    close = np.allclose(
        through_points(points, probe.numpy()), found, _ROW_TOLERANCE, _ROW_TOLERANCE
    )
    return points if close else None


def find_norm(function: Function, shape: Sequence[int]) -> FoundNorm | None:
    """The LayerNorm or RMSNorm over the last axis that the function equals, if there is one."""
    unit = _normed(_noise(shape, 0), True, 0)
    high = function(_HUGE * unit)
    if not high.abs().max() < _HUGE**0.5:
        return None
    low = function(-_HUGE * unit)
    bias, swing = ((high + low) / 2).reshape(-1, shape[-1])[0], (high - low) / 2
    along, power = (each.reshape(-1, shape[-1]).sum(0) for each in (swing * unit, unit.square()))
    gain = along / power
    shrink = ((function(_SMALL * unit) - bias) * swing).sum() / swing.square().sum()
    epsilon = max(float(f"{_SMALL**2 * (shrink**-2 - 1):.6g}"), _LEAST_EPSILON)
    probe = _noise(shape, 1) + 1
    result = function(probe)
    for center in (False, True):
        if _alike(_normed(probe, center, epsilon) * gain + bias, result):
            return FoundNorm(center, epsilon, gain.float(), bias.float())
    return None


def find_softmax(function: Function, shape: Sequence[int]) -> Tensor | None:
    """If the function is a masked softmax over the last axis, the mask that it adds to the
    scores."""
    probe = _noise(shape, 0)
    result = function(probe)
    mask = torch.where(result == 0, -torch.inf, 0.0)
    return mask if _alike(result, (probe + mask).softmax(-1)) else None
