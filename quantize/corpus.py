"""The text on which a decoder is calibrated and judged: the user's, and samples of the model."""

from collections.abc import Sequence

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.model.decoder import Decoder
from loopwire.model.graph import Graph
from loopwire.model.progress import Progress, silent

OPEN = -1
"""Marks a place in a context whose token is still to be sampled from the model."""

_BATCH_TOKENS = 1 << 14


def cut_into_contexts(sequences: Sequence[Tokens], positions: int) -> Tokens:
    """Cut sequences into rows of `positions` tokens. Each sequence starts a new row, and its last
    row is padded with `OPEN`."""
    pieces = [
        s[start : start + positions] for s in sequences for start in range(0, len(s), positions)
    ]
    contexts = np.full((len(pieces), positions), OPEN)
    for context, piece in zip(contexts, pieces, strict=True):
        context[: len(piece)] = piece
    return contexts


def three_sets(
    graph: Graph, given: Sequence[Tokens], choices: tuple[int, int], rng: np.random.Generator
) -> tuple[Tokens, list[str]]:
    """Split text into sets to calibrate, search and check on, as `[3, contexts, positions]`.

    `choices` gives the fewest and the most tokens in a set. Where the given text is too short, the
    rest is `OPEN`. It also returns a note for the user on how much of the text was used.
    """
    least, most = (3 * -(-count // graph.positions) for count in choices)
    theirs = rng.permutation(cut_into_contexts(given, graph.positions))
    count = min(max(len(theirs) + -len(theirs) % 3, least), most) if given else most
    contexts = np.full((count, graph.positions), OPEN)
    contexts[: len(theirs)] = theirs[:count]
    used, total = (contexts != OPEN).sum(), sum(map(len, given))
    note = (
        f"{used:,} of the {total:,} given tokens were used, a third of them to calibrate, beside "
        f"{(contexts == OPEN).sum():,} that the float model sampled."
    )
    return contexts.reshape(-1, 3, graph.positions).swapaxes(0, 1), [note] if given else []


def complete(
    graph: Graph,
    contexts: Tokens,
    rng: np.random.Generator,
    progress: Progress = silent,
    start: int | None = None,
) -> Tokens:
    """Fill the `OPEN` places by sampling the float graph at temperature 1. An open first place gets
    `start`, or a random token if that is None."""
    contexts = contexts.copy()
    firsts = rng.integers(graph.vocabulary, size=len(contexts)) if start is None else start
    contexts[:, 0] = np.where(contexts[:, 0] == OPEN, firsts, contexts[:, 0])
    waiting = np.flatnonzero((contexts == OPEN).any(1))
    size = max(1, _BATCH_TOKENS // graph.positions)
    for first in range(0, len(waiting), size):
        rows, decoder = waiting[first : first + size], Decoder(graph)
        for position in range(1, graph.positions):
            done = first * graph.positions + position * len(rows)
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
