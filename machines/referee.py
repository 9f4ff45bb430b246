"""A referee knows what one run of one program should do.

`sim.lockstep` compares a back end with it after each *stretch*, which is a few steps in a row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.run import Frame, Mismatch, Run

AnyRun = TypeVar("AnyRun", bound=Run, covariant=True)

Advance = Callable[[Tokens, int], Outcome]
"""Runs the back end from some tokens, for at most so many passes."""


class Strides(NamedTuple):
    """The most steps between two comparisons, on each kind of back end."""

    cpu: int = 1024
    simulator: int = 1
    board: int = 1024


@dataclass(frozen=True, kw_only=True)
class Expected:
    """A *stretch*: some steps in a row from `start`, and the `outcome` that they should have."""

    start: Tokens
    steps: int
    outcome: Outcome
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What the back end is given besides the tokens."""
    places: Sequence[Hashable] = ()
    """The machine's state before each step, or before just the first, to detect an endless loop.
    None stands for a step with input or output, after which a repeated state is no such loop."""
    guide: Callable[[], Any] | None = None
    """Gives the input of every pass, in the loop's own form, so that a CPU can batch them."""
    by_rule: bool = True
    """Whether the machine's own rule gave the outcome, so that any other answer is wrong."""


class Referee(ABC, Generic[AnyRun]):
    """The judge of one run. `tokens` is the back end's state after the last accepted stretch."""

    strides: ClassVar[Strides] = Strides()

    def __init__(self, start: Tokens, run: AnyRun) -> None:
        self.start = self.tokens = start
        self.run = run

    def rehearse(self, max_steps: int | None) -> None:
        """Raise `LoopwireError` for what can be known to go wrong before a simulator is built."""

    @abstractmethod
    def expect(self, steps: int) -> Expected | None:
        """The next stretch, of at most `steps`, or None if the run is over. It takes no step."""

    def judge(self, expected: Expected, outcome: Outcome) -> str | None:
        """What is wrong with the outcome, if anything."""
        right = expected.outcome
        strayed = outcome.trail is not None and not np.array_equal(outcome.trail, right.trail)  # type: ignore[arg-type]
        if strayed or not np.array_equal(outcome.tokens, right.tokens):
            return self.describe(expected, outcome)
        if outcome.passes != right.passes:
            return f"the core counted {outcome.passes} passes, not {right.passes}"
        if outcome.halted != right.halted:
            return f"the core's stop test says {'halt' if outcome.halted else 'run'}, and is wrong"
        if outcome.flags != right.flags:
            return "the core gave the wrong reason for stopping"
        return None

    def describe(self, expected: Expected, outcome: Outcome) -> str:
        """How the outcome's tokens differ."""
        return f"the tokens are not those of {self.run.judge}"

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        """Move on past the stretch."""
        run, self.tokens = self.run, outcome.tokens
        run.steps, run.passes = run.steps + expected.steps, run.passes + outcome.passes
        if run.cycles is not None:
            run.cycles += outcome.cycles or 0

    def rewind(self) -> None:
        """Called when the back end is about to start again from `tokens`, with nothing cached."""

    def reject(self, expected: Expected, outcome: Outcome, problem: str, advance: Advance) -> None:
        """End the run at a step that is wrong. `advance` can rerun it to find the wrong pass."""
        self.run.mismatch = Mismatch(self.run.steps + 1, problem)

    @abstractmethod
    def frames(self) -> Iterable[Frame]:
        """Snapshots of the back end in the latest stretch, or of the start before the first."""

    def result(self) -> AnyRun:
        """The run, completed with what is read from its last tokens."""
        return self.run
