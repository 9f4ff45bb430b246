"""The referee of a machine on the memory loop: the same loop around the machine's own rule."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.memory import MemoryMachine
from loopwire.machines.memory.runner import interpreter_of
from loopwire.machines.referee import AnyRun, Expected, Referee, Strides
from loopwire.machines.run import Frame, Run
from loopwire.machines.terminal import NO_TERMINAL, Terminal
from loopwire.machines.wording import counted

_FIRST_STRETCH = 1024
"""Stretches double from this, so that a short endless loop is noticed early."""
_CELLS_SHOWN = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class MemoryFrame(Frame):
    """`printed` counts the bytes of output so far. In a compact frame, `tokens` holds only those
    that differ from the run's start, and `changed` says where they are."""

    tokens: Tokens
    printed: int
    referee: "MemoryReferee[Run]"
    changed: Tokens | None = None

    def compact(self) -> Self:
        changed = np.flatnonzero(self.tokens != self.referee.start)
        return replace(self, tokens=self.tokens[changed], changed=changed)

    def all_tokens(self) -> Tokens:
        tokens = self.referee.start.copy()
        tokens[slice(None) if self.changed is None else self.changed] = self.tokens
        return tokens

    def lines(self, width: int) -> list[str]:
        return self.referee.view(self.tokens, width)


class MemoryReferee(Referee[AnyRun]):
    """The terminal is read only once the back end has come to a step that needs its next byte,
    and has printed all that comes before. If `input` is given, it is the whole input instead."""

    strides = Strides(cpu=1 << 18, simulator=1 << 16, board=1 << 20)

    def __init__(
        self,
        machine: MemoryMachine,
        start: Tokens,
        run: AnyRun,
        terminal: Terminal = NO_TERMINAL,
        input: bytes | None = None,
    ) -> None:
        super().__init__(start, run)
        self.printed = bytearray()
        self._interpreter, self._terminal = interpreter_of(machine), terminal
        self._typed, self._ended = input or b"", input is not None

    @abstractmethod
    def spell_step(self, tokens: Tokens) -> str:
        """The step that follows these tokens, for a message."""

    @abstractmethod
    def spell_registers(self, registers: int) -> str: ...

    def spell_effect(self, tokens: Tokens) -> str:
        """What the step that follows these tokens should do, for a page."""
        return ""

    def spell_cell(self, address: int, word: int) -> str:
        return str(word)

    def view(self, tokens: Tokens, width: int) -> list[str]:
        """For the live view on a terminal that is so many columns wide."""
        return [self.spell_registers(tokens.item(-1))]

    def interpret(self, passes: int) -> Outcome:
        """What so many passes should give, with the input that has been read so far."""
        return self._interpreter.advance(
            self.tokens, passes, input=self._typed, input_ended=self._ended
        )

    def expect(self, steps: int) -> Expected | None:
        steps = min(steps, max(_FIRST_STRETCH, self.run.steps))
        outcome = self.interpret(steps)
        if "waiting" in outcome.flags and not outcome.passes:
            self._typed = self._terminal.read()
            self._ended = not self._typed
            outcome = self.interpret(steps)
        return self.stretch(outcome, outcome.passes)

    def stretch(self, outcome: Outcome, steps: int) -> Expected | None:
        """The stretch that ends in this outcome of the interpreter, or None if it has no pass."""
        if not outcome.passes:
            return None
        # The port shows the byte that follows the last one taken, and never a later one.
        seen = self._typed[: outcome.taken + 1]
        ends = self._ended and len(seen) == len(self._typed)
        is_quiet = not (outcome.taken or outcome.output)
        return Expected(
            start=self.tokens,
            steps=steps,
            outcome=replace(outcome, flags=frozenset()),
            settings={"input": seen, "input_ended": ends},
            places=[(self._ended, self.tokens.tobytes()) if is_quiet else None],
        )

    def judge(self, expected: Expected, outcome: Outcome) -> str | None:
        right = expected.outcome
        if outcome.flags or (outcome.output, outcome.taken) != (right.output, right.taken):
            return self.describe(expected, outcome)
        return super().judge(expected, outcome)

    def describe(self, expected: Expected, outcome: Outcome) -> str:
        findings = "; ".join(self._differences(outcome, expected.outcome))
        findings = findings or "an answer is wrong, though the state is right"
        is_one_pass = expected.outcome.passes == 1
        return f"{self.spell_step(expected.start)}: {findings}" if is_one_pass else findings

    def _differences(self, got: Outcome, right: Outcome) -> Iterator[str]:
        if "blurred" in got.flags:
            yield "a read is not sharp: no cell has all of a head's attention"
            return
        if "waiting" in got.flags:
            yield "it waits for input, and should not"
            return
        if (registers := got.tokens.item(-1)) != (wanted := right.tokens.item(-1)):
            spell = self.spell_registers
            yield f"it goes to {spell(registers)}, not {spell(wanted)}"
        cells = np.flatnonzero(got.tokens[:-1] != right.tokens[:-1])
        for cell in cells[:_CELLS_SHOWN]:
            yield f"mem[{cell}] is {got.tokens[cell]}, should be {right.tokens[cell]}"
        if len(cells) > _CELLS_SHOWN:
            yield f"and {len(cells) - _CELLS_SHOWN:,} more"
        if got.output != right.output:
            yield f"it prints {got.output[:40]!r}, not {right.output[:40]!r}"
        if got.taken != right.taken:
            yield f"it takes {counted(got.taken, 'byte')} of input, not {right.taken}"

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        super().accept(expected, outcome)
        self.run.halted, self._typed = outcome.halted, self._typed[outcome.taken :]
        self.printed += outcome.output
        self._terminal.write(outcome.output)

    def frames(self) -> Iterator[MemoryFrame]:
        printed = len(self.printed)
        yield MemoryFrame(step=self.run.steps, tokens=self.tokens, printed=printed, referee=self)
