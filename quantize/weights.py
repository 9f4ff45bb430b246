"""Rounds a matrix of weights so that the error of its outputs is small, as GPTQ does."""

import numpy as np

from loopwire.model.arithmetic import limits
from loopwire.model.op import Array, Integers

_STEP_RANGE = 0.5, 1.25
"""The steps that are tried, relative to the finest at which a row is not clipped."""
_TRIES = 16, 256
_TRIED_PER_ROW = 4096
_DAMPING = 0.05
_BLOCK = 64


def unclipped_steps(weight: Array, bits: int) -> Array:
    """For each row, the finest step at which no weight is clipped."""
    low, high = limits(bits)
    return np.asarray(np.maximum(weight.max(1) / high, weight.min(1) / low))


def candidate_steps(weight: Array, bits: int) -> Array:
    """The steps to try, as `[tries, rows]`. Short rows get more tries, because a few weights may
    all happen to lie close to multiples of some step."""
    tries = np.clip(_TRIED_PER_ROW // weight.shape[1], *_TRIES)
    return np.outer(np.geomspace(*_STEP_RANGE, tries), unclipped_steps(weight, bits))


def best_steps(weight: Array, candidates: Array, variances: Array | float, bits: int) -> Array:
    """For each row, the candidate step with the least error from rounding and clipping."""
    losses = [
        ((np.rint(weight / steps).clip(*limits(bits)) * steps - weight) ** 2 * variances).sum(1)
        for steps in candidates[..., None]
    ]
    return np.asarray(candidates[np.argmin(losses, 0), np.arange(len(weight))])


def round_weights(weight: Array, covariance: Array | None, bits: int) -> Integers:
    """Round one column at a time. After each, the columns whose inputs are correlated with its
    input are adjusted to make up for its error."""
    low, high = limits(bits)
    if covariance is None or not covariance.trace() > 0:
        return np.asarray(np.rint(weight).clip(low, high), np.int32)
    variances = covariance.diagonal()
    order = np.argsort(-variances, kind="stable")
    damped = covariance[np.ix_(order, order)] + _DAMPING * variances.mean() * np.eye(len(order))
    spread = np.linalg.cholesky(np.linalg.inv(damped))
    spread /= spread.diagonal().copy()
    columns = weight.T[order].astype(np.float64)
    rounded = np.empty(columns.shape, np.int32)
    for start in range(0, len(order), _BLOCK):
        end = min(start + _BLOCK, len(order))
        # Each column is replaced by its error once it is rounded.
        for index in range(start, end):
            columns[index] -= spread[index, start:index] @ columns[start:index]
            rounded[order[index]] = np.rint(columns[index]).clip(low, high)
            columns[index] -= rounded[order[index]]
        columns[end:] -= spread[end:, start:end] @ columns[start:end]
    return np.ascontiguousarray(rounded.T)
