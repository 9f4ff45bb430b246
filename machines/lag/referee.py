"""The referee of a machine on the lag loop: the same loop around the machine's own rule."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from loopwire.machines.lag.runner import QueueRunner
from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.referee import Advance, Expected, Referee
from loopwire.machines.run import INTERPRETER, Frame, Mismatch, Run
from loopwire.machines.tape import TapeRun

ENOUGH_PASSES = 1 << 31
"""A stretch ends with the first step that takes it past this many passes."""


@dataclass(kw_only=True)
class QueueRun(Run):
    """`queue` is the back end's after the last right step.

    `evaluated` counts the windows that the network computed: on hardware, one for each pass.
    """

    page = "queue"

    queue: Tokens
    evaluated: int = 0

    @property
    def full(self) -> bool:
        """Whether it was ended because the queue had no room to grow."""
        return self.limit is not None

    @property
    def output(self) -> Any:
        return self.queue.tolist()

    def counts(self) -> list[str]:
        return super().counts() + [f"{self.evaluated:,} evaluated"] * (self.cycles is None)

    def fields(self) -> dict[str, Any]:
        return {"evaluated": self.evaluated, "full": self.full, "state": self.queue.tolist()}

    def lines(self) -> list[str]:
        return [f"state {' '.join(map(str, self.queue.tolist()))}"]


@dataclass(kw_only=True)
class RingRun(TapeRun, QueueRun):
    """A run whose queue is a *ring*: a Turing machine's tape and head, with its ends joined."""

    page = "queue"


@dataclass(frozen=True, kw_only=True, eq=False)
class QueueFrame(Frame):
    """`position` is the head's distance from where it started, if that is known."""

    tokens: Tokens
    passes: int
    halted: bool
    position: int | None
    referee: "QueueReferee[QueueRun]"

    def lines(self, width: int) -> list[str]:
        referee = self.referee
        state, tape, head = referee.read(self.tokens, halted=self.halted)
        cells, blank, gap = referee.cells(tape), referee.blank or "", "" if referee.blank else " "
        near = range(head - width, head + width + 1)
        shown = [cells[place] if 0 <= place < len(cells) else blank for place in near]
        left, right = gap.join(shown[:width]), gap.join(shown[width + 1 :])
        line = f"{left[-(width // 2) :]}[{shown[width]}]{right}"
        return [f"state {state}, " * bool(state) + f"after {self.passes:,} passes", line]


AnyQueueRun = TypeVar("AnyQueueRun", bound=QueueRun, covariant=True)


class QueueReferee(Referee[AnyQueueRun]):
    """A step is one pass, unless a subclass says otherwise. `exact` runs the reference loop."""

    blank: str | None = None
    position: int | None = None
    boundary: int | None = None
    """If the queue is a ring that a head travels round, the token at which the ring starts."""

    def __init__(self, run: AnyQueueRun, exact: QueueRunner) -> None:
        super().__init__(run.queue, run)
        self.exact = exact

    def steps_from(self, queue: Tokens, most: int) -> tuple[int, Outcome]:
        """How many steps follow this queue, up to `most`, and their outcome.

        Reaching a halt may take passes that belong to no step. So a halt is found only if fewer
        than `most` steps come before it, or if the machine is already known to have halted.
        """
        outcome = self.exact.advance(queue, most)
        return outcome.passes, outcome

    def read(self, queue: Tokens, *, halted: bool) -> tuple[str, str, int]:
        """The state, the tape and the head's place."""
        return "", self.spell(queue), 0

    def cells(self, tape: str) -> list[str]:
        """Splits a tape that `read` gave into its cells."""
        return tape.split(" ")

    def spell(self, tokens: Tokens) -> str:
        return " ".join(map(str, tokens.tolist()))

    def spell_answer(self, answer: int) -> str:
        return self.spell(np.array([answer]))

    def kind_of(self, token: int) -> tuple[str, bool]:
        """The part of a ring that the token belongs to, and whether it carries a mark."""
        return "boundary" if token == self.boundary else "tape", False

    def find_head(self, ring: Tokens) -> int:
        return 0

    def expect(self, steps: int) -> Expected | None:
        if self.run.halted:
            return None
        steps, outcome = self.steps_from(self.tokens, steps)
        if outcome.full and not outcome.passes:
            self._run_out_of_room()
        if not outcome.passes:
            return None
        # If the queue fills up after these passes, the next stretch reports it.
        outcome = replace(outcome, flags=frozenset())
        places, by_rule = [self.place()], self.run.judge == INTERPRETER
        return Expected(
            start=self.tokens, steps=steps, outcome=outcome, places=places, by_rule=by_rule
        )

    def place(self) -> Any:
        """The state to compare with earlier ones, in order to notice an endless loop."""
        return self.tokens.tobytes()

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        super().accept(expected, outcome)
        run = self.run
        run.queue, run.halted = outcome.tokens, outcome.halted
        run.evaluated += outcome.passes if outcome.evaluated is None else outcome.evaluated

    def _run_out_of_room(self) -> None:
        size = len(self.tokens)
        self.run.limit = f"the queue is full at {size:,} tokens, and the next step needs more"

    def reject(self, expected: Expected, outcome: Outcome, problem: str, advance: Advance) -> None:
        if outcome.full and _agree(outcome, self.exact.advance(self.tokens, outcome.passes)):
            self._run_out_of_room()
        else:
            problem = self._first_wrong_pass(expected.outcome.passes, advance)
            self.run.mismatch = Mismatch(self.run.steps + 1, problem)

    def _first_wrong_pass(self, passes: int, advance: Advance) -> str:
        """Bisects a step. The parts start short and double, because a network is slow to evaluate
        once it has gone wrong, when it meets new windows all the time."""
        queue, before, part = self.tokens, self.run.passes, 0
        while True:
            part = max(min(2 * part, passes // 2), 1)
            outcome, right = advance(queue, part), self.exact.advance(queue, part)
            if not _agree(outcome, right):
                if part == 1:
                    break
                passes = part
            elif passes == 1:
                return "single passes are right, but the step as a whole was not"
            else:
                queue, before, passes = right.tokens, before + part, passes - part
        got, wanted = (
            "a halt" if each.halted else self.spell(each.tokens[len(queue) - 1 :])
            for each in (outcome, right)
        )
        if got == wanted:
            return f"pass {before + 1:,} left the rest of the queue, or the count of passes, wrong"
        window = self.spell(queue[: self.exact.positions])
        return f"pass {before + 1:,} read {window} and gave {got}, not {wanted}"

    def frames(self) -> Iterator[QueueFrame]:
        run = self.run
        yield QueueFrame(
            step=run.steps,
            tokens=run.queue,
            passes=run.passes,
            halted=run.halted,
            position=self.position,
            referee=self,
        )


class RingReferee(QueueReferee[RingRun]):
    """For a queue from which `read` decodes a Turing machine's state and tape."""

    def place(self) -> Any:
        return self.read(self.tokens, halted=False)

    def result(self) -> RingRun:
        run = self.run
        run.state, run.tape, _ = self.read(run.queue, halted=run.halted)
        return run


def _agree(one: Outcome, other: Outcome) -> bool:
    same = (one.passes, one.halted) == (other.passes, other.halted)
    return same and one.tokens.tobytes() == other.tokens.tobytes()
