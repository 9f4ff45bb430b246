"""The lag loop: a pass reads the oldest tokens of a queue, and its answer says what to append."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.loop import Loop, Tokens

MAX_QUEUE = 1 << 20
"""How many tokens a queue holds on the CPU."""


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """How one appended token is made from the network's answer: `answer & keep | constant`."""

    keep: int = 0
    constant: int = 0


@dataclass(frozen=True, kw_only=True)
class Emission:
    """An answer with `answer & mask == code` appends these tokens. With none, it halts."""

    mask: int
    code: int
    tokens: tuple[Spelling, ...]

    @classmethod
    def only(cls, answer: int, answers: int, tokens: Iterable[int]) -> "Emission":
        """Just this answer, of `answers` possible ones, appends these fixed tokens."""
        fixed = tuple(Spelling(constant=token) for token in tokens)
        return cls(mask=(1 << (answers - 1).bit_length()) - 1, code=answer, tokens=fixed)


@dataclass(frozen=True, kw_only=True)
class LagLoop(Loop):
    """A halting pass is counted, and leaves the queue as it was. A pass whose tokens find no room
    sets `full`; it is not counted, and changes nothing."""

    protocol = 2
    holds = "queue"
    overlaps = True
    flags = ("full",)
    pass_bits = 48

    emissions: tuple[Emission, ...]


class RuleTables(NamedTuple):
    """A rule as look-ups: the window `a, b, c` gives `answers[left[a] | middle[b] | right[c]]`."""

    left: NDArray[np.uint16]
    middle: NDArray[np.uint16]
    right: NDArray[np.uint16]
    answers: NDArray[np.uint16]

    def step(self, windows: Tokens) -> Tokens:
        a, b, c = np.moveaxis(windows, -1, 0)
        answers = self.answers[self.left[a] | self.middle[b] | self.right[c]]
        return np.stack([a, b, answers], axis=-1, dtype=np.int64)


def spell(emissions: Iterable[Emission], answer: int) -> tuple[int, ...]:
    """The tokens that an answer appends. An empty tuple is a halt, also if no emission matches."""
    for emission in emissions:
        if answer & emission.mask == emission.code:
            return tuple(answer & token.keep | token.constant for token in emission.tokens)
    return ()
