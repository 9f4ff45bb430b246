"""Random running states, weighted toward the cases that uniform draws almost never reach."""

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.loop import Tokens
from loopwire.machines.subleq.word import VOCABULARY, WORD_MAX, WORD_MIN, to_token, to_word

_Integers = NDArray[np.int64]

_CHUNK = 16_384
_NEAR = 3
_PALETTE_SIZE = 2048

# Each state fills its memory in one style, a mixture of five kinds of cell.
_STYLES = (
    # any, address, small, zero, extreme
    (1.00, 0.00, 0.00, 0.00, 0.00),
    (1.00, 0.00, 0.00, 0.00, 0.00),
    (0.50, 0.25, 0.00, 0.25, 0.00),
    (0.30, 0.20, 0.20, 0.15, 0.15),
    (0.05, 0.65, 0.15, 0.15, 0.00),
    (0.05, 0.20, 0.10, 0.65, 0.00),
    (0.02, 0.02, 0.02, 0.94, 0.00),
    (0.10, 0.00, 0.30, 0.10, 0.50),
)


def sample_states(rng: np.random.Generator, count: int, cells: int) -> Tokens:
    """`count` running states of a machine of `cells` cells."""
    palettes = np.stack([_palette(style, cells) for style in _STYLES])
    states = np.empty((count, cells + 1), dtype=np.int64)
    for first in range(0, count, _CHUNK):
        chunk = states[first : first + _CHUNK]
        style = rng.integers(len(_STYLES), size=(len(chunk), 1))
        entry = rng.integers(_PALETTE_SIZE, size=(len(chunk), cells), dtype=np.uint16)
        memory = palettes.take(style * _PALETTE_SIZE + entry)
        pc = _place_instruction(rng, memory)
        _steer_result(rng, memory, pc)
        chunk[:, 0] = pc
        chunk[:, 1:] = to_token(memory)
    return states


def _palette(style: tuple[float, ...], cells: int) -> _Integers:
    """Words in the proportions of a style, so that a uniform index draws from the mixture."""
    edge = np.arange(_NEAR + 1)
    kinds = (
        # Strided, so that any part of it spans the whole range.
        np.arange(VOCABULARY) * 167 % VOCABULARY + WORD_MIN,
        np.arange(-1, cells),
        np.arange(-8, 9),
        np.zeros(1, dtype=np.int64),
        np.concatenate([WORD_MIN + edge, WORD_MAX - edge]),
    )
    sizes = np.diff(np.rint(np.cumsum((0, *style)) * _PALETTE_SIZE)).astype(int)
    return np.concatenate([np.resize(kind, size) for kind, size in zip(kinds, sizes, strict=True)])


def _place_instruction(rng: np.random.Generator, memory: _Integers) -> _Integers:
    """Write one runnable instruction into each memory, and return where."""
    count, cells = memory.shape
    rows = np.arange(count)

    def below(limit: int) -> _Integers:
        return rng.integers(0, limit, size=(count,))

    def sometimes(share: float, special: _Integers | int, usual: _Integers) -> _Integers:
        return np.where(rng.random(count) < share, special, usual)

    pc = below(cells - 2)
    pc = sometimes(0.15, pc - pc % 3, pc)
    a = below(cells)
    b = below(cells)
    a = sometimes(0.03, pc + below(3), a)
    b = sometimes(0.06, pc + below(3), b)
    a = sometimes(0.04, b, a)
    c = sometimes(0.40, to_word(below(VOCABULARY)), memory[rows, pc + 2])
    c = sometimes(0.25, below(cells), c)
    c = sometimes(0.05, pc + 3, c)
    c = sometimes(0.04, -1, c)
    memory[rows, pc] = a
    memory[rows, pc + 1] = b
    memory[rows, pc + 2] = c
    return pc


def _steer_result(rng: np.random.Generator, memory: _Integers, pc: _Integers) -> None:
    """Change some operands, so that their difference lies near zero or a saturation limit."""
    rows = np.flatnonzero(rng.random(len(memory)) < 0.35)
    pc = pc[rows]
    a, b = memory[rows, pc], memory[rows, pc + 1]
    threshold = rng.choice([0, WORD_MIN, WORD_MAX], size=len(rows), p=[0.6, 0.2, 0.2])
    difference = threshold + rng.integers(-_NEAR, _NEAR + 1, size=len(rows))

    def write(address: _Integers, words: _Integers) -> None:
        # Overwriting the instruction's own a or b could halt the machine.
        free = (address != pc) & (address != pc + 1)
        memory[rows[free], address[free]] = words[free]

    lowest = np.maximum(WORD_MIN + difference, WORD_MIN)
    highest = np.minimum(WORD_MAX + difference, WORD_MAX)
    minuend = memory[rows, b]
    reachable = (lowest <= minuend) & (minuend <= highest)
    write(b, np.where(reachable, minuend, rng.integers(lowest, highest + 1)))
    write(a, np.clip(memory[rows, b] - difference, WORD_MIN, WORD_MAX))
