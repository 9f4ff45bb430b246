"""Machines on the PENCIL loop. Their networks are measured on the runs of random programs."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Machine, Witness


class Pack(NamedTuple):
    """Many passes of a run as one sequence, for a network to take at once under an attention mask.

    There is a row for each token that enters the KV cache, in that order. For each row, `parents`
    has the row before it in its context, and `ends` has the first row that no longer sees it,
    because PENCIL has erased it.

    `asked` lists the rows that predict a token. For each of those, `answers` has the right token,
    `frame_reads` and `entry_reads` have the rows that its two look-ups should find, and `sought`
    has the key of the second look-up.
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
        """The attention mask of these rows, as `[len(rows), all rows]`."""
        return (np.arange(len(self.tokens)) <= rows[:, None]) & (rows[:, None] < self.ends)


class Trial(NamedTuple):
    """A random program's run. `seed` gives the program its names, and `starts` has, for each step,
    its first token's place among the pack's answers."""

    program: Any
    seed: int
    pack: Pack
    starts: Tokens

    def least(self, per_token: NDArray[Any]) -> NDArray[Any]:
        """The least value among the tokens of each step."""
        return np.minimum.reduceat(per_token, self.starts)


class WrongStep(NamedTuple):
    """A step of a trial that the network gets wrong. `step` counts from 1."""

    program: Any
    seed: int
    step: int


class PencilMachine(Machine):
    @abstractmethod
    def random_trials(self, rng: np.random.Generator, steps: int) -> Iterator[Trial]:
        """Random programs, with that many steps in all."""

    @abstractmethod
    def long_packs(self, rng: np.random.Generator, count: int) -> Iterator[Pack]:
        """The starts of up to `count` runs of large programs, which reach the late positions."""

    @abstractmethod
    def witness(self, wrong: WrongStep) -> Witness:
        """A program file that reproduces the wrong step."""
