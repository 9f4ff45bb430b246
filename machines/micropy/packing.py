"""Many passes of one run as a single sequence, behind the prefix that they share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.machine import Tokens
from loopwire.machines.micropy.interpreter import Interpreter, PastLimit


class Pack(NamedTuple):
    """A row for each token that enters the cache, in that order, and the rows that emit one.

    Per row: its token, its position, the row before it in its context, and the first row that
    comes after it is erased. Per emitting row, in `asked`: the right token, the rows of its two
    look-ups, and what the second one sought.
    """

    tokens: Tokens
    positions: Tokens
    parents: Tokens
    ends: Tokens
    asked: Tokens
    answers: Tokens
    frame_reads: Tokens
    entry_reads: Tokens
    sought: Tokens

    def visible(self, rows: Tokens) -> NDArray[np.bool_]:
        """`[rows, all rows]`: which are in the context of each."""
        return (np.arange(len(self.tokens)) <= rows[:, None]) & (rows[:, None] < self.ends)


def pack(interpreter: Interpreter, most: int) -> Pack:
    """Runs on for `most` tokens, or until the program halts or is about to pass a limit.

    Raises PastLimit if it cannot emit a single one.
    """
    context = interpreter.context
    live: list[int] = []
    rows: list[tuple[int, int, int]] = []
    ends: dict[int, int] = {}
    asked: list[tuple[int, ...]] = []
    while len(asked) < most and not interpreter.halted:
        for erased in live[context.cached :]:
            ends[erased] = len(rows)
        del live[context.cached :]
        for position in range(len(live), len(context.tokens)):
            rows.append((context.tokens[position], position, live[-1] if live else 0))
            live.append(len(rows) - 1)
        try:
            answer = interpreter.emit()
        except PastLimit:
            if not asked:
                raise
            break
        reads = live[context.frame_read], live[context.entry_read]
        asked.append((live[-1], answer, *reads, context.sought))
    erased_at = np.full(len(rows), len(rows))
    erased_at[list(ends)] = list(ends.values())
    tokens, positions, parents = np.array(rows).T
    return Pack(tokens, positions, parents, erased_at, *np.array(asked).T)
