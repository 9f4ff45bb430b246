"""Checks an imported graph against the module that it came from, on random tokens."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from loopwire.machines.errors import CheckFailed, LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.user_code import blamed
from loopwire.model.graph import Graph
from loopwire.model.importers.exported.probing import Function
from loopwire.model.importers.exported.translate import Translation
from loopwire.model.op import TOKENS, Array

_TOLERANCE = 1e-3
"""How far a logit may be from the module's, as a share of the median logit's size."""
_LARGEST_MEDIAN = 30.0
"""The median is capped at this, because a module may ban most tokens with logits of -1e9."""
_ROUNDING = 1e-5
"""A logit may also be off by this share of itself, which covers float32's rounding."""

_NOISE_FACTOR = 4
"""Some networks magnify rounding errors. So a logit may also be off by this many times the
difference between the graph in float32 and in float64."""

_UNDERFLOW = -80.0
"""Below this logarithm, a probability in float32 is imprecise or zero."""

_CHECKED_TOKENS = 256
_PREFIXED_CONTEXTS = 4
_EVERY_LENGTH_TO = 32
_ROWS_AT_ONCE = 64


class Comparison(NamedTuple):
    error: float
    """The largest difference between a logit of the graph and the module's."""
    note: str | None
    """A note for the user on what could not be checked, if anything."""


def prefix_lengths(context: int) -> list[int]:
    """The prompt lengths to try: every short one, and then ever fewer, which keeps the total cost
    proportional to the context."""
    lengths = list(range(1, _EVERY_LENGTH_TO + 1))
    while lengths[-1] < context:
        lengths.append(lengths[-1] * 3 // 2)
    return [length for length in lengths if length < context - 1] + [context - 1]


def compare(module: Function, translation: Translation) -> Comparison:
    """Check that the graph's row `n` equals the module's last logits on the first `n + 1` tokens.

    The module is called as in generation, shortest input first, because it may cache a table that
    depends on the longest input so far. For the same reason, it should not have run yet.
    """
    graph, rng = translation.graph, np.random.default_rng(0)
    module = _as_logarithms(module) if translation.ending == "_softmax" else module
    prefixes, worst = _Prefixes(module, graph.positions), 0.0
    count = max(-(-_CHECKED_TOKENS // graph.positions), 2 if translation.last_only else 1)
    for index, tokens in enumerate(rng.integers(graph.vocabulary, size=(count, graph.positions))):
        found = torch.from_numpy(graph.batch_logits(tokens[None])[0])
        noise = _NOISE_FACTOR * _rounding_noise(graph, tokens[None], found)
        found = found.log_softmax(-1) if translation.ending else found
        found = found.clamp_min(_UNDERFLOW) if translation.ending == "_softmax" else found
        allowed = min(_allowed_error(found) + noise, _TOLERANCE * _LARGEST_MEDIAN)
        ids = torch.from_numpy(tokens[None])
        for length, wanted in prefixes.run(ids) if index < _PREFIXED_CONTEXTS else ():
            worst = max(worst, _require_close(found[length - 1], wanted, allowed, length))
        with blamed("running the module"):
            wanted = _rows(module(ids))
        found = found[-len(wanted) :]
        for start in range(0, len(wanted), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            worst = max(worst, _require_close(found[rows], wanted[rows], allowed, graph.positions))
    return Comparison(worst, prefixes.note(last_only=translation.last_only))


def _as_logarithms(module: Function) -> Function:
    return lambda tokens: module(tokens).log().clamp_min(_UNDERFLOW)


def _rows(logits: Tensor) -> Tensor:
    return logits.reshape(-1, logits.shape[-1])


def _rounding_noise(graph: Graph, tokens: Tokens, logits: Tensor) -> float:
    """How far the graph's logits are from what it gives in float64."""
    values: dict[str, Array] = {TOKENS: tokens}
    for index, op in enumerate(graph.ops[:-1]):
        result = op.compute(*graph.arguments(op, values)).astype(np.float64, copy=False)
        values = graph.read_after(index, values | {op.name: result})
    errors = (torch.from_numpy(result[0]).float() - logits).abs()
    return float(errors.where(errors > _ROUNDING * logits.abs(), 0).max())


def _allowed_error(logits: Tensor) -> float:
    sizes = logits[:: -(-len(logits) // _ROWS_AT_ONCE)].abs()
    # The rows of a padded vocabulary may be zero, which says nothing of the others' size.
    median = float(sizes[sizes > 0].median().nan_to_num())
    return _TOLERANCE * median


def _require_close(found: Tensor, wanted: Tensor, allowed: float, length: int) -> float:
    """Raise `CheckFailed` unless the logits agree. Returns their largest difference."""
    errors, close = (found - wanted).abs(), found.isclose(wanted, _ROUNDING, allowed)
    if not close.all():
        raise CheckFailed(
            f"on an input of length {length:,}, the imported graph's logits differ from the "
            f"module's by {errors[~close].max():.3g}, where {allowed:.3g} is allowed; a "
            "position's logits must depend only on the tokens up to it, and not on later tokens "
            "or the input's length"
        )
    return float(errors.max())


class _Prefixes:
    """Runs a module on prefixes of a context, and records the lengths at which it raises."""

    def __init__(self, module: Function, context: int) -> None:
        self._module, self._lengths = module, prefix_lengths(context)
        self._failures: dict[int, str] = {}

    def run(self, ids: Tensor) -> Iterator[tuple[int, Tensor]]:
        """Yield each length that the module accepts, with the logits of its last position."""
        found = {length: self._last_logits(ids[:, :length]) for length in self._lengths}
        if 2 in self._failures:
            # A module that needs a full context may accept one token by accident, because that
            # broadcasts over its table of positions.
            self._failures[1] = self._failures[2]
        for length, logits in found.items():
            if logits is not None and length not in self._failures:
                yield length, logits

    def _last_logits(self, ids: Tensor) -> Tensor | None:
        try:
            with blamed(f"a length of {ids.shape[1]:,}"):
                return _rows(self._module(ids))[-1].clone()
        except LoopwireError as error:
            self._failures[ids.shape[1]] = str(error)
            return None

    def note(self, *, last_only: bool) -> str | None:
        if not self._failures:
            return None
        outcome = (
            "It gives only its last logits, so the model's logits at those lengths are unchecked."
            if last_only
            else "At those lengths, the model equals the module with padding after the prompt."
        )
        return (
            f"The module does not take {len(self._failures)} of the {len(self._lengths)} shorter "
            f"lengths that were tried ({self._failures[max(self._failures)]}). {outcome}"
        )
