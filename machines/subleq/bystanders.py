"""A search for cells that a step should leave alone, and that a network nearly changes.

Such a fault needs both a rare pair of operands and one particular word in the cell. So a generation
has two stages. First it keeps the instruction and finds each cell's worst word, for all cells at
once, since they do not affect each other. Then it keeps that memory and tries other instructions.
"""

import numpy as np

from loopwire.machines.climb import BYSTANDER_TRIES, Margins, Rating
from loopwire.machines.loop import Tokens
from loopwire.machines.subleq.instruction import Instructions
from loopwire.machines.subleq.mutation import mutate_states, nudged
from loopwire.machines.subleq.word import VOCABULARY

_MEMORIES = 25
_INSTRUCTIONS = BYSTANDER_TRIES - _MEMORIES
_NEW_OPERAND = 0.5


def climb_bystanders(
    rng: np.random.Generator, states: Tokens, margins_of: Rating
) -> tuple[Tokens, Margins]:
    """The next state of each climb, and its margins: infinite at the pc and at cell b."""

    def rated(tried: Tokens) -> tuple[Tokens, Margins]:
        broods = tried.reshape(len(states), -1, states.shape[1])
        broods[:, -1] = states
        margins = margins_of(tried)
        margins[:, 0] = margins[np.arange(len(tried)), Instructions.of(tried).b + 1] = np.inf
        return broods, margins.reshape(broods.shape)

    copies = states.repeat(_MEMORIES, 0)
    broods, margins = rated(Instructions.of(copies).written_into(nudged(rng, copies)))
    states = np.take_along_axis(broods, margins.argmin(1)[:, None], 1)[:, 0]

    copies = states.repeat(_INSTRUCTIONS, 0)
    near = Instructions.of(mutate_states(rng, copies))
    operands = np.stack([near.subtrahend, near.minuend])
    others = rng.integers(0, VOCABULARY, operands.shape)
    subtrahend, minuend = np.where(rng.random(operands.shape) < _NEW_OPERAND, others, operands)
    # Keep b, because the worst words were chosen with this cell as the one written.
    near = near._replace(b=Instructions.of(copies).b, subtrahend=subtrahend, minuend=minuend)
    broods, margins = rated(near.written_into(copies))
    worst = np.arange(len(states)), np.logaddexp.reduce(-margins, 2).argmax(1)
    return broods[worst], margins[worst]
