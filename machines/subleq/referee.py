"""The referee of a SUBLEQ run, which is also the host that serves its input and output."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.referee import Expected
from loopwire.machines.state.referee import StateFrame, StateReferee, StateRun
from loopwire.machines.subleq.execution import (
    describe,
    is_trap,
    memory_lines,
    overflowing,
    reason_for_halt,
    take_trap,
)
from loopwire.machines.subleq.word import to_word
from loopwire.machines.terminal import Terminal

_WIDE = 84


@dataclass(kw_only=True)
class SubleqRun(StateRun):
    """`steps` counts the traps, which the host takes, and `passes` does not."""

    page = "subleq"

    printed: bytearray = field(default_factory=bytearray)
    saturated: int = 0
    first_saturated: int | None = None
    reason: str | None = None
    """Why it halted, unless it was by a jump to a negative address."""

    @property
    def output(self) -> bytearray:
        return self.printed

    def fields(self) -> dict[str, Any]:
        pc, *memory = to_word(self.state).tolist()
        output = self.printed.decode(errors="replace")
        fields = {"memory": memory, "pc": pc, "output": output, "saturated": self.saturated}
        return fields | ({"reason": self.reason} if self.reason else {})

    def lines(self) -> list[str]:
        pc, *memory = to_word(self.state).tolist()
        return [f"It halted because {self.reason}."] * bool(self.reason) + memory_lines(memory, pc)

    def notes(self) -> list[str]:
        if not self.saturated:
            return []
        return [
            f"{self.saturated:,} of the steps saturated, first step {self.first_saturated:,}. "
            "Most other SUBLEQ machines wrap around instead."
        ]


class SubleqFrame(StateFrame):
    def lines(self, width: int) -> list[str]:
        pc, *memory = to_word(self.tokens).tolist()
        return memory_lines(memory, pc, narrow=width < _WIDE)


class SubleqReferee(StateReferee[SubleqRun]):
    """A *trap* is an instruction that reads or prints a byte. The loop stops at it, so it ends a
    stretch, and the host takes that step on the back end's own state."""

    frame_type = SubleqFrame

    def __init__(
        self,
        state: Tokens,
        step: Callable[[Tokens], Tokens],
        halts: Callable[[Tokens], bool],
        terminal: Terminal,
        *,
        saturates: bool,
    ) -> None:
        super().__init__(SubleqRun(state=state), step, halts)
        self._terminal, self._saturates = terminal, saturates
        self._trapped: Tokens | None = None
        self._printed = 0

    def expect(self, steps: int) -> Expected | None:
        stretch = self._passes(steps)
        if stretch.steps < steps and is_trap(stretch.outcome.tokens):
            return replace(stretch, steps=stretch.steps + 1, places=[*stretch.places, None])
        return stretch if stretch.steps else None

    def describe(self, expected: Expected, outcome: Outcome) -> str:
        return describe(expected.start, expected.outcome.tokens, outcome.tokens)

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        run = self.run
        assert expected.guide
        if self._saturates and len(saturated := overflowing(expected.guide())):
            run.saturated += len(saturated)
            run.first_saturated = run.first_saturated or run.steps + 1 + saturated.item(0)
        super().accept(expected, outcome)
        self._trapped, self._printed = None, len(run.printed)
        if expected.steps > outcome.passes:
            self._trapped = outcome.tokens
            self.tokens, printed = take_trap(outcome.tokens, self._terminal.read_byte)
            run.printed += printed
            self._terminal.write(printed)

    def frames(self) -> Iterator[StateFrame]:
        run, state = self.run, self.tokens
        printed = len(run.printed) if run.mismatch else self._printed
        yield from (replace(frame, printed=printed) for frame in super().frames())
        if self._trapped is not None and not run.mismatch:
            yield SubleqFrame(
                step=run.steps,
                tokens=state,
                before=self._trapped,
                wanted=state,
                trap=True,
                printed=len(run.printed),
            )

    def result(self) -> SubleqRun:
        run = super().result()
        run.halted = run.halted and not is_trap(run.state)
        run.reason = reason_for_halt(run.state) if run.halted else None
        return run
