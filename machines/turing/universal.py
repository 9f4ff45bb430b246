"""The universal machine: what its head does on arriving at a cell.

One simulated step is one tour. The head takes the symbol to the marked entry, selects that
symbol's jump, follows it to another entry, and takes that entry's action back to the tape.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.turing.tokens import (
    CELLS,
    HOP,
    MARK,
    STATES,
    VALUE_MASK,
    Kind,
    Move,
    Phase,
    head,
    kind_of,
    reading,
    split_action,
)


def arrive(phase: Phase, register: int, cell: int) -> int:
    """The token that `cell` becomes: what the head writes there, and the state it leaves in."""
    kind, value, marked = kind_of(cell), cell & VALUE_MASK, cell & MARK
    far, right = kind in (Kind.FAR_LEFT, Kind.FAR_RIGHT), phase & 1
    match phase:
        case Phase.ABSENT | Phase.HALT:
            return cell
        case Phase.READ_LEFT | Phase.READ_RIGHT:
            # On a wall or the boundary, the mark asks for a new blank cell.
            return head(Phase.TO_ENTRY, value) | cell | MARK
        case _ if kind is Kind.BOUNDARY:
            return head(Phase.HALT, register) | cell

        case Phase.SELECT if register and kind in (Kind.NEAR, Kind.WALL):
            return head(phase, register - 1) | cell
        case Phase.SELECT if kind is Kind.WALL:
            return head(Phase.HALT) | cell
        case Phase.SELECT if kind is Kind.NEAR:
            return head(Phase.COUNT_ENTRIES, value) | cell
        case Phase.SELECT if far and not register:
            return head(Phase.COUNT_POSTS_LEFT | (kind is Kind.FAR_RIGHT), value) | cell | MARK

        case Phase.COUNT_POSTS_LEFT | Phase.COUNT_POSTS_RIGHT if kind is Kind.POST:
            if register:
                return head(phase, register - 1) | cell
            return head(Phase.TO_JUMP_LEFT | (not right)) | cell | MARK
        case Phase.TO_JUMP_LEFT | Phase.TO_JUMP_RIGHT if far and marked:
            return head(Phase.RESUME_LEFT if right else Phase.RESUME_RIGHT) | cell ^ MARK
        case Phase.RESUME_LEFT | Phase.RESUME_RIGHT:
            return head(Phase.TO_POST_LEFT | right, value) | cell | MARK * far
        case Phase.TO_POST_LEFT | Phase.TO_POST_RIGHT if kind is Kind.POST and marked:
            counting = Phase.COUNT_POSTS_LEFT | right if register == HOP else Phase.COUNT_ENTRIES
            return head(counting, register) | cell ^ MARK

        case Phase.COUNT_ENTRIES if kind is Kind.ENTRY:
            if register:
                return head(phase, register - 1) | cell
            return head(Phase.TO_TAPE, value) | cell | MARK
        case Phase.TO_TAPE if kind is Kind.TAPE and marked:
            write, move = split_action(register)
            if move == Move.STAY:
                return reading(write)
            return head(Phase.READ_LEFT | (move == Move.RIGHT)) | write
        case Phase.TO_ENTRY if kind is Kind.ENTRY and marked:
            return head(Phase.SELECT, register) | cell ^ MARK
    return head(phase, register) | cell


@cache
def arrivals() -> NDArray[np.uint16]:
    """`arrive` for every state and cell, indexed like a token."""
    states = [(Phase(state >> 4), state & VALUE_MASK) for state in range(STATES)]
    return np.array([arrive(*state, cell) for state in states for cell in range(CELLS)], np.uint16)


@cache
def directions() -> NDArray[np.int64]:
    """Per state: 1 if the head leaves to the right, -1 to the left, 0 if there is none to leave."""
    still = Phase.ABSENT, Phase.HALT
    steps = [0 if phase in still else 1 if phase.moves_right else -1 for phase in Phase]
    return np.repeat(steps, STATES // len(Phase))


def arriving(states: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which of a window's three states is a head on its way to the middle cell."""
    steps = directions()[states]
    return np.asarray((steps != 0) & (steps == (1, 0, -1)))
