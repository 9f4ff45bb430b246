"""Tells what a function of one tensor is by trying it, so that any spelling is recognized."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from loopwire.model.activations import ACTIVATIONS

Function = Callable[[Tensor], Tensor]

_LEVELS = np.concatenate([np.linspace(-6, 6, 97), [-1000, -100, -20, 20, 100, 1000]])
_HUGE, _SMALL = 1e6, 0.03
"""At these sizes of a row, a norm's epsilon does not matter, and can be measured."""
_LEAST_EPSILON = 1e-12
_ACTIVATION_TOLERANCE = 2e-5
"""The two forms of GELU differ by 25 times as much."""
_ROW_TOLERANCE = 1e-4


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
    count = int(np.prod(shape))
    # A small tensor takes several tries to meet every level.
    tries = -(-len(_LEVELS) // count)
    picks = np.random.default_rng(0).permutation(tries * count) % len(_LEVELS)
    probes = torch.from_numpy(_LEVELS[picks]).view(tries, *shape)
    results = torch.stack([function(probe) for probe in probes]).flatten().double().numpy()
    factor = float(np.float32(results[picks.argmax()] / _LEVELS[-1]))
    for name, activation in ACTIVATIONS.items() if 0 < abs(factor) < np.inf else ():
        wanted = activation(_LEVELS)
        # A glance at a few elements dismisses most functions.
        if all(
            np.allclose(results[:end] / factor, wanted[picks[:end]], 1e-6, _ACTIVATION_TOLERANCE)
            for end in (len(_LEVELS), None)
        ):
            return FoundActivation(name, factor)
    return None


def find_norm(function: Function, shape: Sequence[int]) -> FoundNorm | None:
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
    """If it is a softmax over the last axis, what it adds to the scores to mask them."""
    probe = _noise(shape, 0)
    result = function(probe)
    mask = torch.where(result == 0, -torch.inf, 0.0)
    return mask if _alike(result, (probe + mask).softmax(-1)) else None
