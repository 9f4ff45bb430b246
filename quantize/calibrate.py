"""What a float graph's values look like on sample inputs, gathered batch by batch."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Tokens
from loopwire.model.fields import features
from loopwire.model.float_ops import Attention, Embed, Linear
from loopwire.model.graph import Graph
from loopwire.model.op import TOKENS, Array
from loopwire.model.progress import Progress, silent

_CHANGED_WEIGHT = 4
_TRACE_ELEMENTS = 1 << 23
_MAX_COVARIANCE_WIDTH = 4096


class Range:
    """The extremes of each column."""

    def __init__(self) -> None:
        self.low: Array = np.array(np.inf)
        self.high: Array = np.array(-np.inf)

    def add(self, values: Array) -> None:
        self.low = np.minimum(self.low, values.min(0).min(0))
        self.high = np.maximum(self.high, values.max(0).max(0))

    @property
    def peak(self) -> Array:
        return np.asarray(np.maximum(self.high, -self.low))


class Moments:
    """The weighted mean and covariance of rows. Very wide rows are taken as uncorrelated."""

    def __init__(self) -> None:
        self._count = 0.0
        self._origin: Array = np.zeros(())
        self._sum: Array = np.zeros(())
        self._products: Array = np.zeros(())

    def add(self, values: Array, weights: Array, correlated: bool = True) -> None:
        """`weights` has an entry per state and position."""
        rows = values.reshape(-1, values.shape[-1])
        weights = weights[:, -values.shape[1] :].ravel()
        if not self._count:
            # Measuring from near the mean keeps float32 products from cancelling.
            self._origin = rows.mean(0)
        rows = rows - self._origin
        self._count += float(weights.sum())
        self._sum = self._sum + (weights @ rows).astype(np.float64)
        if correlated and rows.shape[1] <= _MAX_COVARIANCE_WIDTH:
            rows *= np.sqrt(weights)[:, None]
            self._products = self._products + (rows.T @ rows).astype(np.float64)

    @property
    def mean(self) -> Array:
        return np.asarray(self._origin + self._sum / self._count)

    @property
    def covariance(self) -> Array | None:
        if not self._products.ndim:
            return None
        drift = self._sum / self._count
        return np.asarray(self._products / self._count - np.outer(drift, drift))


@dataclass(frozen=True, kw_only=True)
class Calibration:
    graph: Graph
    ranges: dict[str, Range]
    """Of every value."""
    top_scores: dict[str, Range]
    """For each attention op, of each head's highest score in a row."""
    moments: dict[str, Moments]
    """Of what each matrix multiplies, by `operand_name`."""
    text: bool = False
    """Near ties need every bit, so sums are cut no further than they must be."""


def operand_name(op: Linear) -> str:
    """An embedding multiplies features of its own, not a value of the graph."""
    return f"features of {op.name}" if isinstance(op, Embed) else op.inputs[0]


def _row_weights(tokens: Tokens, decided: Tokens) -> Array:
    """Positions whose token changes do the work, so together they outweigh those that copy."""
    changed = decided != tokens[:, -decided.shape[1] :]
    weights = np.ones(tokens.shape, np.float32)
    weights[:, -decided.shape[1] :] += _CHANGED_WEIGHT * tokens.shape[1] * changed
    return weights


def calibrate(
    graph: Graph, tokens: Tokens, progress: Progress = silent, *, text: bool = False
) -> Calibration:
    """In `text` all positions weigh alike, and a rare token's embedding matters as any other's."""
    ranges: dict[str, Range] = defaultdict(Range)
    top_scores: dict[str, Range] = defaultdict(Range)
    moments: dict[str, Moments] = defaultdict(Moments)
    elements = graph.positions * sum(shape.width for shape in graph.shapes.values())
    size = max(1, _TRACE_ELEMENTS // elements)
    for start in range(0, len(tokens), size):
        progress("Calibrating", start, len(tokens))
        with np.errstate(all="ignore"):
            values = graph.trace(tokens[start : start + size])
        operands = {}
        for op in graph.ops[:-1]:
            ranges[op.name].add(values[op.name])
            if not ranges[op.name].peak.max() < 1e15:
                raise LoopwireError(f"layer {op.name}: its values overflow in float32")
            arguments = graph.arguments(op, values)
            if isinstance(op, Embed):
                operands[operand_name(op)] = features(op.fields, arguments[0])
            elif isinstance(op, Linear):
                operands[operand_name(op)] = values[op.inputs[0]]
            elif isinstance(op, Attention):
                query, key, _ = op.split(*arguments)
                top_scores[op.name].add(op.scores(query, key).max(-1).swapaxes(1, 2))
        weights = _row_weights(values[TOKENS], values[graph.head.name])
        for name, operand in operands.items():
            correlated = name in values or not text
            moments[name].add(operand, np.ones_like(weights) if text else weights, correlated)
    return Calibration(
        graph=graph,
        ranges=dict(ranges),
        top_scores=dict(top_scores),
        moments=dict(moments),
        text=text,
    )
