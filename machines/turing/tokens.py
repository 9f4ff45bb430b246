"""The universal machine's tokens: a cell in the low byte, and the head's state in the high one.

| Bits | 15 to 12 | 11 to 8  | 7 to 5 | 4    | 3 to 0 |
|      | phase    | register | kind   | mark | value  |
"""

from enum import IntEnum

CELLS = STATES = 256
VOCABULARY = CELLS * STATES
STATE_SHIFT, PHASE_SHIFT, KIND_SHIFT = 8, 12, 5
CELL_MASK, VALUE_MASK, MARK, KIND_MASK = 0xFF, 0x0F, 0x10, 0xE0

SYMBOLS = 3
"""How many symbols a tape cell can hold. 0 is the blank."""

HOP = VALUE_MASK
"""A far jump's value that extends the jump before it, by another 16 posts."""

ENTRIES_PER_POST = HOP
"""A near jump's value is below this, so the head's register tells it from a hop."""


class Kind(IntEnum):
    TAPE = 0
    ENTRY = 1
    """Where a jump enters a state. Its value is the *action*, the write and move, to take first."""
    FAR_LEFT = 2
    FAR_RIGHT = 3
    """A long jump's first part: skip `value` posts in that direction, and mark the next."""
    NEAR = 4
    """A jump's last part: skip `value` entries to the left, and take the next."""
    POST = 5
    """A landmark after every 15 entries, so that a count of four bits can reach far."""
    WALL = 6
    """Halts, in place of a jump. One more stands between the program and the tape."""
    BOUNDARY = 7


class Phase(IntEnum):
    """What the head is doing. A phase has one direction, in which the head leaves its cell."""

    ABSENT = 0
    RESUME_RIGHT = 1
    READ_LEFT = 2
    READ_RIGHT = 3
    COUNT_POSTS_LEFT = 4
    COUNT_POSTS_RIGHT = 5
    TO_JUMP_LEFT = 6
    TO_JUMP_RIGHT = 7
    TO_POST_LEFT = 8
    TO_POST_RIGHT = 9
    TO_ENTRY = 10
    TO_TAPE = 11
    COUNT_ENTRIES = 12
    SELECT = 13
    RESUME_LEFT = 14
    """It moves right, like `RESUME_RIGHT`. The two remember the jump's direction."""
    HALT = 15

    @property
    def moves_right(self) -> bool:
        return self is Phase.RESUME_LEFT or bool(self & 1)


class Move(IntEnum):
    STAY = 0
    LEFT = 1
    RIGHT = 2

    @property
    def offset(self) -> int:
        return (0, -1, 1)[self]


def cell(kind: Kind, value: int = 0) -> int:
    return kind << KIND_SHIFT | value


def kind_of(token: int) -> Kind:
    return Kind((token & KIND_MASK) >> KIND_SHIFT)


def head(phase: int, register: int = 0) -> int:
    """The bits that put the head on a cell."""
    return phase << PHASE_SHIFT | register << STATE_SHIFT


def action(write: int, move: Move) -> int:
    return move << 2 | write


ACTIONS = tuple(action(write, move) for write in range(SYMBOLS) for move in Move)


def split_action(code: int) -> tuple[int, int]:
    """The symbol to write, and the move."""
    return code & 3, code >> 2


def reading(symbol: int) -> int:
    """The token with which each simulated step starts: the head has just read this tape symbol."""
    return head(Phase.TO_ENTRY, symbol) | cell(Kind.TAPE, symbol) | MARK


def describe(token: int) -> str:
    """Such as `SELECT(2):NEAR(5)`. A star is a mark."""
    text = f"{kind_of(token).name}({token & VALUE_MASK})"
    text += "*" if token & MARK else ""
    if token <= CELL_MASK:
        return text
    return f"{Phase(token >> PHASE_SHIFT).name}({token >> STATE_SHIFT & VALUE_MASK}):{text}"
