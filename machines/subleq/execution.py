"""Running a program step by step, with the host's part in input and output."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from loopwire.machines.machine import Tokens
from loopwire.machines.subleq.machine import Subleq, position_name
from loopwire.machines.subleq.word import PORT, WORD_MAX, WORD_MIN, to_token, to_word

_PORT_TOKEN = to_token(PORT)
_END_OF_INPUT = -1
_DIFFERENCES_SHOWN = 3


@dataclass(frozen=True)
class Step:
    """One executed instruction. A trap is done by the host, so it costs no forward pass."""

    before: Tokens
    after: Tokens
    trap: bool
    output: bytes
    saturated: bool


def execute(machine: Subleq, state: Tokens, read_byte: Callable[[], int | None]) -> Iterator[Step]:
    """Yield each step from `state` to the final halt, if there is one.

    `read_byte` is called only as an input trap is taken, and returns None at the end of input.
    """
    while True:
        if not machine.halted(state):
            saturated = machine.saturates and _overflows(state)
            step = Step(state, machine.step(state), False, b"", saturated)
        elif _is_trap(machine, state):
            step = _take_trap(state, read_byte)
        else:
            return
        yield step
        state = step.after


def finished(machine: Subleq, state: Tokens) -> bool:
    """Whether the program is over: halted, and not merely waiting for the host."""
    return machine.halted(state) and not _is_trap(machine, state)


def describe(machine: Subleq, step: Step, got: Tokens) -> str:
    """One line on the instruction of `step`, and on how `got` differs from its true result."""
    memory, pc = machine.decode(step.before)
    a, b, c = memory[pc : pc + 3]
    wrong = np.flatnonzero(got != step.after).tolist()
    findings = [
        f"{position_name(position)} is {to_word(got.item(position))}, "
        f"should be {to_word(step.after.item(position))}"
        for position in wrong[:_DIFFERENCES_SHOWN]
    ]
    if len(wrong) > _DIFFERENCES_SHOWN:
        findings.append(f"and {len(wrong) - _DIFFERENCES_SHOWN} more")
    return f"pc {pc}: subleq {a} {b} {c}: {'; '.join(findings) or 'as expected'}"


def _operands(state: Tokens) -> tuple[int, int]:
    pc = state.item(0)
    return state.item(pc + 1), state.item(pc + 2)


def _overflows(state: Tokens) -> bool:
    a, b = _operands(state)
    difference: int = to_word(state.item(b + 1)) - to_word(state.item(a + 1))
    return not WORD_MIN <= difference <= WORD_MAX


def _is_trap(machine: Subleq, state: Tokens) -> bool:
    if state.item(0) + 2 >= machine.cells:
        return False
    address, port = sorted(_operands(state))
    return port == _PORT_TOKEN and address < machine.cells


def _take_trap(state: Tokens, read_byte: Callable[[], int | None]) -> Step:
    a, b = _operands(state)
    after = state.copy()
    after[0] += 3
    if b == _PORT_TOKEN:
        return Step(state, after, trap=True, output=bytes([state.item(a + 1)]), saturated=False)
    byte = read_byte()
    after[b + 1] = to_token(_END_OF_INPUT if byte is None else byte)
    return Step(state, after, trap=True, output=b"", saturated=False)
