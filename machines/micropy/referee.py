"""The referee of a MicroPy run: the small-step interpreter, token by token."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

import numpy as np

from loopwire.machines.loop import Outcome, flagged
from loopwire.machines.micropy import tokens as t
from loopwire.machines.micropy.interpreter import Interpreter, PastLimit, Step
from loopwire.machines.micropy.language import MissingAttribute, Value
from loopwire.machines.micropy.packing import pack
from loopwire.machines.micropy.prompt import Prompt
from loopwire.machines.micropy.spelling import Speller
from loopwire.machines.referee import Advance, Expected, Referee, Strides
from loopwire.machines.run import Frame, Mismatch, Run
from loopwire.machines.wording import counted

_REHEARSED_STEPS = 4096
_SHOWN_TOKENS = 16
_LAST_TOKENS = 64


@dataclass(kw_only=True)
class MicroPyRun(Run):
    """`context` is the back end's, up to any wrong token, and `result` and `attributes` are read
    from it. `tokens` counts the tokens emitted. `steps` includes a wrong step."""

    page = "stack"

    context: list[int]
    result: Value | None = None
    attributes: dict[Value, dict[str, Value]] = field(default_factory=dict)
    tokens: int = 0

    @property
    def output(self) -> Value | None:
        return self.result

    def counts(self) -> list[str]:
        return [*super().counts(), f"{counted(self.tokens, 'token')} emitted"]

    def fields(self) -> dict[str, Any]:
        fields = {"result": self.result, "attributes": self.attributes, "emitted": self.tokens}
        return fields | {"endless": self.endless}

    def lines(self) -> list[str]:
        lines = [f"result {self.result}"] if self.halted else []
        width = max(map(len, self.attributes), default=0)
        for holder, values in self.attributes.items():
            lines.append(f"  {holder:{width}}  " + " ".join(map("=".join, values.items())))
        return lines


@dataclass(frozen=True, kw_only=True, eq=False)
class StackFrame(Frame):
    """A wrong step's `completion` ends before the wrong token."""

    tokens: tuple[int, ...]
    before: tuple[int, ...]
    completion: tuple[int, ...]
    prompt: Prompt

    def lines(self, width: int) -> list[str]:
        parts = self.tokens[-_LAST_TOKENS:], self.completion
        spelled = [" ".join(Speller(self.prompt).context(part))[-width:] for part in parts]
        return [f"{len(self.tokens):,} tokens of context", *spelled]


@contextmanager
def naming(
    name: object, faults: tuple[type[Exception], ...] = (PastLimit, MissingAttribute)
) -> Iterator[None]:
    """Puts the file's name, if there is one, in front of what the interpreter finds wrong."""
    try:
        yield
    except faults as error:
        if name:
            error.args = (f"{name}: {error}",)
        raise


class MicroPyReferee(Referee[MicroPyRun]):
    strides = Strides(cpu=64, board=16)

    def __init__(self, interpreter: Interpreter, name: object = None) -> None:
        tokens = interpreter.context.tokens
        super().__init__(np.array(tokens), MicroPyRun(context=tokens))
        self._name, self._now, self._ahead = name, interpreter, interpreter
        self._planned: list[Step] = []
        self._done = [Step(tuple(tokens), ())]

    def rehearse(self, max_steps: int | None) -> None:
        ahead, most = self._now.copy(), _REHEARSED_STEPS if max_steps is None else max_steps
        with naming(self._name):
            for _ in islice(ahead.steps(), min(most, _REHEARSED_STEPS)):
                pass
            ahead.outcome()

    def expect(self, steps: int) -> Expected | None:
        now, ahead = self._now, self._now.copy()
        with naming(self._name):
            self._ahead, self._planned = ahead, list(islice(ahead.steps(), steps))
        if not (trail := [token for step in self._planned for token in step.completion]):
            return None
        return Expected(
            start=self.tokens,
            steps=len(self._planned),
            outcome=self._outcome(ahead, trail),
            places=[step.prompt for step in self._planned],
            guide=lambda: pack(now.copy(), len(trail)),
        )

    def _outcome(self, ahead: Interpreter, trail: Sequence[int]) -> Outcome:
        tokens, passes = np.array(ahead.context.tokens), ahead.passes - self._now.passes
        flags = flagged(full=len(tokens) == ahead.positions)
        return Outcome(tokens, passes, ahead.halted, flags=flags, trail=np.array(trail))

    def describe(self, expected: Expected, outcome: Outcome) -> str:
        return "the core's context, or what it emitted, is not the interpreter's"

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        super().accept(expected, outcome)
        self._now, self._done = self._ahead, self._planned
        self.run.tokens += sum(len(step.completion) for step in self._done)

    def rewind(self) -> None:
        self._now.context.cached = 0

    def reject(self, expected: Expected, outcome: Outcome, problem: str, advance: Advance) -> None:
        (step,), run, now = self._planned, self.run, self._now
        trail = outcome.trail
        emitted = self._one_by_one(step, advance) if trail is None else trail.tolist()
        passes, good = now.passes, 0
        for token, wanted in zip(emitted, step.completion, strict=False):
            if token != wanted:
                last, spell = now.context.tokens[-1], Speller(now.prompt).token
                got, right = (f"{spell(each, last)} (0x{each:04x})" for each in (token, wanted))
                problem = f"token {got}, where the interpreter has {right}"
                passes -= now.context.uncached
                break
            if wanted not in (t.RET, t.HALT):
                now.emit()
                good += 1
        self._done = [Step(step.prompt, step.completion[:good])]
        run.steps, run.tokens = run.steps + 1, run.tokens + good
        run.passes += now.passes - passes
        shown = " ".join(Speller(now.prompt).context(now.context.tokens)[-_SHOWN_TOKENS:])
        run.mismatch = Mismatch(run.steps, f"{problem}\n  after ... {shown}")

    def _one_by_one(self, step: Step, advance: Advance) -> Iterator[int]:
        """The step's tokens from a board, which shows only its context after a run."""
        for wanted in step.completion:
            before = self._now.context.tokens
            outcome = advance(np.array(before), self._now.context.uncached)
            *kept, last = outcome.tokens.tolist() or [t.RET]
            yield last if kept == before else t.RET if len(kept) < len(before) - 1 else wanted

    def frames(self) -> Iterator[StackFrame]:
        prompt, first = self._now.prompt, self.run.steps - len(self._done) + 1
        afters = [*(step.prompt for step in self._done[1:]), tuple(self._now.context.tokens)]
        for number, (before, completion), after in zip(count(first), self._done, afters):
            yield StackFrame(
                step=number, tokens=after, before=before, completion=completion, prompt=prompt
            )

    def result(self) -> MicroPyRun:
        run = self.run
        run.context = self._now.context.tokens if run.mismatch else self.tokens.tolist()
        with naming(self._name):
            outcome = self._now.prompt.outcome(run.context)
        run.result, run.attributes = outcome.result, outcome.attributes
        run.halted = outcome.result is not None
        return run
