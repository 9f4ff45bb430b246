"""A run of a Turing machine on `turing-direct`, in the terms of the user's machine."""

import numpy as np

from loopwire.machines.bits import ones
from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.memory import MemoryMachine
from loopwire.machines.memory.referee import MemoryReferee
from loopwire.machines.referee import Expected
from loopwire.machines.tape import TapeRun
from loopwire.machines.turing.program import TuringProgram
from loopwire.machines.turing_direct.fields import (
    HALTED,
    NO_RULE,
    OFF_TAPE,
    STATE_BITS,
    TAPE_CELLS,
)
from loopwire.machines.turing_direct.layout import MIDDLE, Layout, head_of

_FLAGS = {OFF_TAPE: "off the tape", HALTED: "halted", NO_RULE: "without a rule"}


def _has(flag: int, outcome: Outcome) -> bool:
    return bool(outcome.tokens[-1] >> flag & 1)


class DirectReferee(MemoryReferee[TapeRun]):
    """The pass that finds no rule is not a step, so it is a stretch of its own."""

    def __init__(self, machine: MemoryMachine, program: TuringProgram) -> None:
        self.layout = layout = Layout(program)
        start = np.append(layout.memory(), layout.registers)
        super().__init__(machine, start, TapeRun())

    def expect(self, steps: int) -> Expected | None:
        if _has(NO_RULE, first := self.interpret(1)):
            return self.stretch(first, steps=0)
        expected = super().expect(steps)
        if expected and _has(NO_RULE, expected.outcome):
            return super().expect(expected.steps - 1)
        return expected

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        super().accept(expected, outcome)
        self.run.evaluated = self.run.passes
        if _has(OFF_TAPE, outcome):
            side = "left" if head_of(outcome.tokens.item(-1)) < 0 else "right"
            self.run.halted = False
            self.run.limit = (
                f"the head ran off the {side} end of the tape, which has {TAPE_CELLS:,} cells "
                "with the start in their middle"
            )

    def _state_and_symbol(self, tokens: Tokens) -> tuple[str, str]:
        registers = tokens.item(-1)
        return self.layout.state(registers), self.layout.symbol(tokens.item(head_of(registers)))

    def spell_step(self, tokens: Tokens) -> str:
        return "state {!r} reads {!r}".format(*self._state_and_symbol(tokens))

    def spell_registers(self, registers: int) -> str:
        flags = "".join(f", {name}" for flag, name in _FLAGS.items() if registers >> flag & 1)
        place = head_of(registers) - MIDDLE
        return f"state number {registers & ones(STATE_BITS)} at cell {place:+}{flags}"

    def spell_effect(self, tokens: Tokens) -> str:
        if not (rule := self.layout.program.rules.get(self._state_and_symbol(tokens))):
            return "No rule applies, so the machine halts"
        move = f"moves {rule.move.name.lower()}" if rule.move.offset else "stays"
        return f"Writes {rule.write!r}, {move}, and goes to state {rule.next!r}"

    def spell_cell(self, address: int, word: int) -> str:
        return self.layout.symbol(word) if address < TAPE_CELLS else self.layout.rule_at(address)

    def view(self, tokens: Tokens, width: int) -> list[str]:
        registers, half = tokens.item(-1), width // 2
        tape = self.layout.tape(tokens).center(TAPE_CELLS + 2 * width)
        head = head_of(registers) + width
        line = f"{tape[head - half : head]}[{tape[head]}]{tape[head + 1 : head + half]}"
        return [f"state {self.layout.state(registers)}", line]

    def result(self) -> TapeRun:
        run, program, registers = self.run, self.layout.program, self.tokens.item(-1)
        state = self.layout.state(registers)
        run.state = program.verdict(state) if run.halted else state
        run.tape = self.layout.tape(self.tokens).strip(program.blank)
        return run
