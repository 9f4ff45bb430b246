"""The referee of a machine on the state loop: its step function, from each state in turn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.referee import Advance, Expected, Referee
from loopwire.machines.run import Frame, Mismatch, Run


@dataclass(kw_only=True)
class StateRun(Run):
    """`state` is the last that the back end gave. If a step was wrong, `steps` includes it, and
    `state` is its wrong result."""

    page = "state"

    state: Tokens
    decode: Callable[[Sequence[int]], Any] = field(default=tuple, repr=False)

    @property
    def output(self) -> Any:
        return self.decode(self.state.tolist())

    def fields(self) -> dict[str, Any]:
        return {"state": self.state.tolist()}

    def lines(self) -> list[str]:
        return [f"state {' '.join(map(str, self.state.tolist()))}"]


@dataclass(frozen=True, kw_only=True, eq=False)
class StateFrame(Frame):
    """The step went from `before` to `tokens`, and should have gone to `wanted`.

    A `trap` is a step that the host took. `printed` counts the bytes of output so far.
    """

    tokens: Tokens
    before: Tokens
    wanted: Tokens
    trap: bool = False
    printed: int = 0

    def lines(self, width: int) -> list[str]:
        return [" ".join(map(str, self.tokens[:width].tolist()))]


AnyStateRun = TypeVar("AnyStateRun", bound=StateRun, covariant=True)


class StateReferee(Referee[AnyStateRun]):
    """`step` gives the successors of a batch of states, and `halts` tests a single state."""

    frame_type = StateFrame

    def __init__(
        self, run: AnyStateRun, step: Callable[[Tokens], Tokens], halts: Callable[[Tokens], bool]
    ) -> None:
        super().__init__(run.state, run)
        self._step, self._halts = step, halts
        self._shown: tuple[int, Expected, Outcome] | None = None

    def expect(self, steps: int) -> Expected | None:
        stretch = self._passes(steps)
        return stretch if stretch.steps else None

    def _passes(self, most: int) -> Expected:
        states = [self.tokens]
        while not (halted := self._halts(states[-1])) and len(states) <= most:
            states.append(self._step(states[-1][None])[0])
        path = np.stack(states)
        return Expected(
            start=self.tokens,
            steps=len(path) - 1,
            outcome=Outcome(states[-1], len(path) - 1, halted, trail=path[1:]),
            places=[state.tobytes() for state in states[:-1]],
            guide=lambda: path[:-1],
        )

    def describe(self, expected: Expected, outcome: Outcome) -> str:
        wanted = expected.outcome.tokens.tolist()
        start, right = self.run.decode(expected.start.tolist()), self.run.decode(wanted)
        return (
            f"{start!r} goes to {right!r}, the tokens {wanted}; "
            f"the network gave {outcome.tokens.tolist()}"
        )

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        self._shown = self.run.steps, expected, outcome
        super().accept(expected, outcome)

    def reject(self, expected: Expected, outcome: Outcome, problem: str, advance: Advance) -> None:
        # The wrong step counts as a pass, whatever the back end has counted.
        StateReferee.accept(self, expected, replace(outcome, passes=1, trail=None))
        self.run.mismatch = Mismatch(self.run.steps, problem)

    def frames(self) -> Iterator[StateFrame]:
        if self._shown is None:
            yield self.frame_type(step=0, tokens=self.start, before=self.start, wanted=self.start)
            return
        done, expected, outcome = self._shown
        assert expected.outcome.trail is not None
        right = [expected.start, *expected.outcome.trail]
        given = [outcome.tokens] if outcome.trail is None else outcome.trail
        for count, state in enumerate(given, len(right) - len(given)):
            if count:
                # A row of a batch would keep the whole batch in memory.
                state, before, wanted = state.copy(), right[count - 1].copy(), right[count].copy()
                yield self.frame_type(step=done + count, tokens=state, before=before, wanted=wanted)

    def result(self) -> AnyStateRun:
        run = self.run
        run.state, run.halted = self.tokens, not run.mismatch and self._halts(self.tokens)
        return run
