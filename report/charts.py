"""Numbers as the marks of a chart that is 100 wide and 100 high."""

from typing import NamedTuple

import numpy as np

from loopwire.model.op import Array
from loopwire.report.tables import Curve

_BINS, _FEWEST_BINS = 48, 12
_POINTS = 256


class Bar(NamedTuple):
    low: float
    high: float
    passes: int
    height: float


class Histogram(NamedTuple):
    """Heights are logarithmic, since the rare narrow margins are the ones that matter."""

    bars: list[Bar]
    zero: float


class Plot(NamedTuple):
    """A table's chart. Each line is SVG points. The axis of `errors` runs from -`reach` to
    `reach` integer units, and the inputs run from `low` to `high`."""

    entries: str
    truth: str
    errors: str
    reach: float
    low: float
    high: float


def histogram(margins: Array) -> Histogram:
    width = max(1, int(np.ceil((max(margins.max(), 1) - min(margins.min(), 0)) / _BINS)))
    bins = np.floor(margins / width).astype(int)
    first = min(bins.min(), 0)
    counts = np.bincount(bins - first, minlength=max(1 - first, _FEWEST_BINS))
    heights = 100 * np.log1p(counts) / np.log1p(counts.max())
    bars = [
        Bar(number * width, (number + 1) * width, int(count), round(float(height), 1))
        for number, (count, height) in enumerate(zip(counts, heights, strict=True), first)
    ]
    return Histogram(bars, round(100 * -first / len(bars), 2))


def _points(across: Array, values: Array, low: float, high: float) -> str:
    xs = 100 * (across - across[0]) / (across[-1] - across[0])
    ys = 100 * (high - values) / (high - low or 1)
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))


def plot(curve: Curve) -> Plot:
    """A long table is thinned: of each few neighbouring entries, the one with most error stays."""
    errors = (curve.entries - curve.truth).reshape(min(len(curve.entries), _POINTS), -1)
    drawn = np.abs(errors).argmax(1) + errors.shape[1] * np.arange(len(errors))
    inputs, entries, truth = (each[drawn] for each in (curve.inputs, curve.entries, curve.truth))
    low, high = min(entries.min(), truth.min()), max(entries.max(), truth.max())
    reach = max(1.0, float(np.ceil(np.abs(errors).max())))
    return Plot(
        _points(inputs, entries, low, high),
        _points(inputs, truth, low, high),
        _points(inputs, entries - truth, -reach, reach),
        reach,
        round(float(curve.inputs[0]), 2),
        round(float(curve.inputs[-1]), 2),
    )
