"""Sets of states that take one part of an instruction through all its values."""

import math
from collections.abc import Iterator

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.subleq.instruction import Instructions
from loopwire.machines.subleq.sampler import sample_states
from loopwire.machines.subleq.word import VOCABULARY
from loopwire.machines.sweep import Sweep

_BATCH = 8192
_LEAST_CELLS_APART = 4
"""Two cells for a and b, and one for each operand."""


def _numbered(rng: np.random.Generator, size: int, cells: int) -> Iterator[tuple[Tokens, Tokens]]:
    """Random states, each with its number."""
    for start in range(0, size, _BATCH):
        numbers = np.arange(start, min(start + _BATCH, size))
        yield numbers, sample_states(rng, len(numbers), cells)


def operand_sweep(cells: int) -> Sweep:
    """Every pair of operands, stored apart from a and b. A machine of three cells has no room."""

    def batches(rng: np.random.Generator) -> Iterator[Tokens]:
        for numbers, states in _numbered(rng, size, cells):
            instructions = Instructions.of(states)
            free = rng.random((len(states), cells - 2)).argsort(1)[:, :2]
            a, b = (free + 2 * (free >= instructions.pc[:, None])).T
            minuend, subtrahend = np.divmod(numbers, VOCABULARY)
            swept = instructions._replace(a=a, b=b, subtrahend=subtrahend, minuend=minuend)
            yield swept.written_into(states)

    size = VOCABULARY**2 if cells >= _LEAST_CELLS_APART else 0
    return Sweep(name="operand pairs", size=size, batches=batches)


def address_sweep(cells: int) -> Sweep:
    shape = cells - 2, cells, cells

    def batches(rng: np.random.Generator) -> Iterator[Tokens]:
        for numbers, states in _numbered(rng, math.prod(shape), cells):
            pc, a, b = np.unravel_index(numbers, shape)
            yield Instructions.of(states)._replace(pc=pc, a=a, b=b).written_into(states)

    return Sweep(name="choices of pc, a and b", size=math.prod(shape), batches=batches)
