"""The text on which a decoder is calibrated and judged: the user's, and the model's own."""

from collections.abc import Sequence

import numpy as np

from loopwire.machines.machine import Tokens
from loopwire.model.decoder import Decoder
from loopwire.model.graph import Graph
from loopwire.model.progress import Progress, silent

OPEN = -1
"""In a context, a token that the model is to choose."""

_BATCH_TOKENS = 1 << 14


def cut_into_contexts(sequences: Sequence[Tokens], positions: int) -> Tokens:
    """Each sequence starts a context, and a long one goes on in the next. The rest is `OPEN`."""
    pieces = [
        s[start : start + positions] for s in sequences for start in range(0, len(s), positions)
    ]
    contexts = np.full((len(pieces), positions), OPEN)
    for context, piece in zip(contexts, pieces, strict=True):
        context[: len(piece)] = piece
    return contexts


def complete(
    graph: Graph, contexts: Tokens, rng: np.random.Generator, progress: Progress = silent
) -> Tokens:
    """Open tokens are sampled from the float graph at temperature 1; a first one is any token."""
    contexts = contexts.copy()
    firsts = rng.integers(graph.vocabulary, size=len(contexts))
    contexts[:, 0] = np.where(contexts[:, 0] == OPEN, firsts, contexts[:, 0])
    waiting = np.flatnonzero((contexts == OPEN).any(1))
    size = max(1, _BATCH_TOKENS // graph.positions)
    for start in range(0, len(waiting), size):
        rows, decoder = waiting[start : start + size], Decoder(graph)
        for position in range(1, graph.positions):
            done = start * graph.positions + position * len(rows)
            progress("Sampling the float model", done, len(waiting) * graph.positions)
            with np.errstate(all="ignore"):
                logits = decoder.feed(contexts[rows, position - 1])
            drawn = (logits + rng.gumbel(size=logits.shape)).argmax(1)
            given = contexts[rows, position]
            contexts[rows, position] = np.where(given == OPEN, drawn, given)
    return contexts


def own_samples(graph: Graph, count: int, rng: np.random.Generator, first: int = OPEN) -> Tokens:
    contexts = np.full((count, graph.positions), OPEN)
    contexts[:, 0] = first
    return complete(graph, contexts, rng)
