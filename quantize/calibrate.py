"""Calibration: runs a float graph on sample inputs, and records the statistics of its values."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loopwire.machines.encoder.loop import Batch, StreamLoop
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.pencil.machine import Pack
from loopwire.model.fields import features
from loopwire.model.float_ops import Attention, Embed, Linear
from loopwire.model.graph import Graph
from loopwire.model.op import TOKENS, Array
from loopwire.model.packed import Packed
from loopwire.model.progress import Progress, silent

_CHANGED_WEIGHT = 4
_TRACE_ELEMENTS = 1 << 23
_MAX_COVARIANCE_WIDTH = 4096


class Range:
    """The lowest and the highest number seen in each column of a value."""

    def __init__(self) -> None:
        self.low: Array = np.array(np.inf)
        self.high: Array = np.array(-np.inf)

    def add(self, values: Array) -> None:
        self.low = np.minimum(self.low, values.min(0).min(0))
        self.high = np.maximum(self.high, values.max(0).max(0))

    def widen(self, factor: float) -> None:
        self.low, self.high = factor * self.low, factor * self.high

    def stretched(self, factor: float) -> "Range":
        """A range with the same middle that is `factor` times as wide."""
        result, half = Range(), factor * (self.high - self.low) / 2
        result.low, result.high = self.middle - half, self.middle + half
        return result

    @property
    def middle(self) -> Array:
        return np.asarray((self.low + self.high) / 2)

    @property
    def peak(self) -> Array:
        return np.asarray(np.maximum(self.high, -self.low))


class Moments:
    """The weighted mean and covariance of a value's rows. Very wide rows get no covariance."""

    def __init__(self) -> None:
        self._count = 0.0
        self._origin: Array = np.zeros(())
        self._sum: Array = np.zeros(())
        self._products: Array = np.zeros(())

    def add(self, values: Array, weights: Array, correlated: bool = True) -> None:
        """Include a batch of values. `weights` has an entry for each state and position."""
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
    """The range of every value, by name."""
    top_scores: dict[str, Range]
    """For each attention op, the range of each head's highest score for a query."""
    moments: dict[str, Moments]
    """The statistics of each matrix's input, by `operand_name`."""
    tight_sums: bool = False
    """Whether accumulators drop as few low bits as they can. That costs the hardware more distinct
    shifts, and pays in models whose logits have near ties, such as text models."""
    shared_angles: bool = False
    """Whether all rotary ops use the same integer cosines and sines, so that hardware stores them
    only once."""

    def stretched(self, factor: float) -> "Calibration":
        ranges, top_scores = (
            {name: seen.stretched(factor) for name, seen in each.items()}
            for each in (self.ranges, self.top_scores)
        )
        return replace(self, ranges=ranges, top_scores=top_scores)


def operand_name(op: Linear) -> str:
    """The name of a matrix's input. An embedding's input is the one-hot form of the tokens, which
    is no value of the graph."""
    return f"features of {op.name}" if isinstance(op, Embed) else op.inputs[0]


def _row_weights(tokens: Tokens, decided: Tokens) -> Array:
    """How much each position counts in the statistics. Most positions only copy their token, so the
    few whose token changes are weighted to count for more than all the others."""
    changed = decided != tokens[:, -decided.shape[1] :]
    weights = np.ones(tokens.shape, np.float32)
    weights[:, -decided.shape[1] :] += _CHANGED_WEIGHT * tokens.shape[1] * changed
    return weights


class _Observer:
    def __init__(self, graph: Graph, *, text: bool) -> None:
        self._graph, self._text = graph, text
        self._ranges: dict[str, Range] = defaultdict(Range)
        self._top_scores: dict[str, Range] = defaultdict(Range)
        self._moments: dict[str, Moments] = defaultdict(Moments)

    def add(self, values: dict[str, Array], weights: Array) -> None:
        operands = {}
        for op in self._graph.ops[:-1]:
            self._ranges[op.name].add(values[op.name])
            if not self._ranges[op.name].peak.max() < 1e15:
                raise LoopwireError(f"layer {op.name}: its values overflow in float32")
            if isinstance(op, Embed):
                tokens = values[TOKENS][:, -values[op.name].shape[1] :]
                operands[operand_name(op)] = features(op.fields, tokens)
            elif isinstance(op, Linear):
                operands[operand_name(op)] = values[op.inputs[0]]
        for name, operand in operands.items():
            self._moments[name].add(operand, weights, name in values or not self._text)

    def add_scores(self, op: Attention, arguments: list[Array]) -> None:
        query, key, _ = op.split(*arguments)
        self._top_scores[op.name].add(op.scores(query, key).max(-1).swapaxes(1, 2))

    def calibration(self) -> Calibration:
        return Calibration(
            graph=self._graph,
            ranges=dict(self._ranges),
            top_scores=dict(self._top_scores),
            moments=dict(self._moments),
            tight_sums=self._text,
        )


def _attention_ops(graph: Graph) -> list[Attention]:
    return [op for op in graph.ops if isinstance(op, Attention)]


def calibrate(
    graph: Graph, tokens: Tokens, progress: Progress = silent, *, text: bool = False
) -> Calibration:
    """Calibrate on `[count, positions]` tokens.

    With `text`, all positions count equally, and embeddings get no covariance, so that a rare
    token's row is rounded as carefully as a common one's.
    """
    observer = _Observer(graph, text=text)
    elements = graph.positions * sum(shape.width for shape in graph.shapes.values())
    size = max(1, _TRACE_ELEMENTS // elements)
    for start in range(0, len(tokens), size):
        progress("Calibrating", start, len(tokens))
        with np.errstate(all="ignore"):
            values = graph.trace(tokens[start : start + size])
        weights = _row_weights(values[TOKENS], values[graph.head.name])
        observer.add(values, np.ones_like(weights) if text else weights)
        for op in _attention_ops(graph):
            observer.add_scores(op, graph.arguments(op, values))
    return observer.calibration()


def calibrate_inputs(
    graph: Graph, loop: StreamLoop, batch: Batch, progress: Progress = silent
) -> Calibration:
    """Calibrate an encoder on a batch of its inputs. As in text, all positions count equally."""
    observer, done = _Observer(graph, text=True), 0
    size = graph.batch_size(traced=True)
    for masked, inputs, _ in graph.by_length(loop, batch):
        for part in np.split(inputs, range(size, len(inputs), size)):
            progress("Calibrating", done, len(batch.rows))
            with np.errstate(all="ignore"):
                values, done = masked.trace(part), done + len(part)
            observer.add(values, np.ones(part.shape[:2], np.float32))
            for op in _attention_ops(masked):
                observer.add_scores(op, masked.arguments(op, values))
    # New inputs will exceed the extremes of a small sample, so a small one gets wider ranges.
    return observer.calibration().stretched(1 + min(6 / done**0.5, 1))


def calibrate_packs(
    graph: Graph, packs: Sequence[Pack], progress: Progress = silent
) -> Calibration:
    """Calibrate a decoder on packs, each of which holds many passes of one run (see `Packed`)."""
    observer = _Observer(graph, text=True)
    for done, pack in enumerate(packs):
        progress("Calibrating", done, len(packs))
        packed = Packed(graph, pack)
        with np.errstate(all="ignore"):
            values = packed.trace()
        observer.add(values, np.ones(values[TOKENS].shape, np.float32))
        for op in _attention_ops(graph):
            for masked, arguments in packed.blocks(op, values):
                observer.add_scores(masked, arguments)
    return observer.calibration()
