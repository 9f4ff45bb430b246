"""Small changes to running states, for a search that follows a network's weaknesses."""

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.subleq.instruction import Instructions
from loopwire.machines.subleq.word import VOCABULARY, to_token

_PART_CHANGED = 0.12
_CELLS_CHANGED = 0, 0, 0.03, 0.03, 0.1, 0.3, 1
"""The share of a state's other cells that change. Each state draws one of these."""
_ALIKE = 0.3


def mutate_states(rng: np.random.Generator, states: Tokens) -> Tokens:
    """Changes some parts of the instruction and some other cells. Operands follow their address."""
    count, cells = len(states), states.shape[1] - 1
    limits = cells - 2, cells, cells, VOCABULARY, VOCABULARY, VOCABULARY
    parts = [
        np.where(rng.random(count) < _PART_CHANGED, nudged(rng, part) % limit, part)
        for part, limit in zip(Instructions.of(states), limits, strict=True)
    ]
    # Moving both operands together keeps their difference.
    offset = (rng.random(count) < _PART_CHANGED) * nudged(rng, np.zeros(count, np.int64))
    parts[-2:] = (to_token(operand + offset) for operand in parts[-2:])

    # Attention that leaks to other cells does most harm if they agree, so some cells are given the
    # word, or one bit, of a random cell.
    model = states[np.arange(count), rng.integers(0, cells + 1, count)][:, None]
    bit = 1 << rng.integers(0, 8, (count, 1))
    alike = np.where(rng.random((count, 1)) < 0.5, model, states & ~bit | model & bit)
    others = np.where(rng.random((count, 1)) < _ALIKE, alike, nudged(rng, states))
    changed = rng.random(states.shape) < rng.choice(_CELLS_CHANGED, (count, 1))
    return Instructions(*parts).written_into(np.where(changed, others, states))


def nudged(rng: np.random.Generator, tokens: Tokens) -> Tokens:
    """Each with a bit flipped, one more or less, or drawn anew."""
    kind, draw = rng.integers(0, 3, tokens.shape), rng.integers(0, VOCABULARY, tokens.shape)
    return to_token(np.choose(kind, [tokens ^ 1 << (draw & 7), tokens + (draw & 2) - 1, draw]))
