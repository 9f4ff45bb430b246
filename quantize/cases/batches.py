"""Batches of cases that have right answers, and a graph's decisions on them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.model.graph import Graph
from loopwire.model.op import Array
from loopwire.model.progress import Progress, silent
from loopwire.quantize.blame import Tracer

TIE_SHARE = 1 / 32
"""A margin below this share of the median decision's margin is a tie."""


class Decisions(NamedTuple):
    """The tokens that a graph chose, and the margin in logits of each choice."""

    tokens: Tokens
    margins: Array


class CaseBatch(ABC):
    """Cases with their right answers, at three levels.

    A *decision* is the choice of one token. A *case* is what counts as right or wrong, such as one
    step of a machine, and has one decision or more. An *item* is the least that a graph can be run
    on, such as a state or a whole run of a program, and has one case or more.
    """

    first_chunk: int
    """The fewest items that are worth running together."""

    @property
    @abstractmethod
    def expected(self) -> Tokens:
        """The right token of each decision."""

    @property
    @abstractmethod
    def items(self) -> Tokens:
        """The item that each case belongs to."""

    @abstractmethod
    def take(self, items: Tokens) -> Self: ...

    @abstractmethod
    def decide(
        self, graph: Graph, activity: str = "", progress: Progress = silent
    ) -> Decisions: ...

    @abstractmethod
    def least(self, per_decision: Array) -> Array:
        """Reduce an array over decisions to its minimum in each case."""

    @abstractmethod
    def tracer(self) -> Tracer:
        """A tracer for the first few items."""

    def differ(self, tokens: Tokens, others: Tokens) -> Array:
        """For each case, whether any of its decisions differs between the two arrays."""
        return ~self.least(tokens == others)

    def margins(self, decisions: Decisions, step: float) -> Array:
        """For each case, an integer graph's smallest margin in float logits, or minus infinity if
        the case is wrong. `step` is the float value of an integer logit of 1."""
        margins = step * self.least(decisions.margins)
        return np.where(self.differ(decisions.tokens, self.expected), -np.inf, margins)


@dataclass(frozen=True)
class Reference:
    """A batch, with the float model's decisions. Each array has an entry per case."""

    batch: CaseBatch
    floats: Decisions

    @cached_property
    def margins(self) -> Array:
        return self.batch.least(self.floats.margins)

    @cached_property
    def tied(self) -> Array:
        return np.asarray(self.margins <= TIE_SHARE * np.median(np.abs(self.floats.margins)))

    @cached_property
    def wrong(self) -> Array:
        return self.batch.differ(self.floats.tokens, self.batch.expected)

    @cached_property
    def held(self) -> Array:
        """The cases that the integer model must get right, because the float model clearly does."""
        return np.asarray(~self.wrong & ~self.tied)
