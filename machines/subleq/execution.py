"""What the host does with a state: input and output, and saying what a step or a halt means."""

from collections.abc import Callable, Sequence

import numpy as np

from loopwire.machines.errors import LoopwireError, whole_number
from loopwire.machines.loop import Tokens
from loopwire.machines.subleq.instruction import Instructions
from loopwire.machines.subleq.word import PORT, WORD_MAX, WORD_MIN, to_token, to_word

_END_OF_INPUT = -1
_DIFFERENCES_SHOWN = 3
_MORE = " (the machine subleq16 has 65,536)"
_CELLS_PER_LINE = 16


def require_pc(pc: int, cells: int) -> int:
    if not 0 <= (pc := whole_number(pc, "pc")) < cells:
        raise LoopwireError(f"pc {pc} is outside the {cells} cells that can run, 0 to {cells - 1}")
    return pc


def position_name(position: int) -> str:
    return f"mem[{position - 1}]" if position else "pc"


def _instruction(state: Tokens) -> tuple[int, list[int]]:
    """The program counter, and its three words if they lie in memory."""
    pc, *memory = to_word(state).tolist()
    return pc, memory[pc : pc + 3] if 0 <= pc <= len(memory) - 3 else []


def is_trap(state: Tokens) -> bool:
    """Whether the instruction moves a byte between a cell and the port, which the host does."""
    _, words = _instruction(state)
    return bool(words) and min(words[:2]) == PORT and 0 <= max(words[:2]) < len(state) - 1


def take_trap(state: Tokens, read_byte: Callable[[], int | None]) -> tuple[Tokens, bytes]:
    """The next state, and what is printed. `read_byte` returns None at the end of input."""
    _, (a, b, _) = _instruction(state)
    after = state.copy()
    after[0] += 3
    if b == PORT:
        return after, bytes([state.item(a + 1)])
    byte = read_byte()
    after[b + 1] = to_token(_END_OF_INPUT if byte is None else byte)
    return after, b""


def reason_for_halt(state: Tokens) -> str | None:
    """None for the ordinary halt, which is a jump to a negative address."""
    (pc, words), cells = _instruction(state), len(state) - 1
    if pc < 0:
        return None
    if not words:
        return f"the instruction at address {pc} does not lie within the {cells} cells{_MORE}"
    if words[:2] == [PORT, PORT]:
        return f"the instruction at address {pc} has the port, -1, as both of its operands"
    address = next(word for word in words[:2] if word != PORT and not 0 <= word < cells)
    return (
        f"the instruction at address {pc} uses address {address}, outside the {cells} cells{_MORE}"
    )


def overflowing(states: Tokens) -> Tokens:
    """Which running states of a batch have a difference that is no word, by their index."""
    steps = Instructions.of(states)
    differences = to_word(steps.minuend) - to_word(steps.subtrahend)
    return np.flatnonzero((differences < WORD_MIN) | (differences > WORD_MAX))


def describe(before: Tokens, wanted: Tokens, got: Tokens) -> str:
    """One line on the instruction, and on how `got` differs from its true result."""
    pc, words = _instruction(before)
    wrong = np.flatnonzero(got != wanted).tolist()
    findings = [
        f"{position_name(position)} is {to_word(got.item(position))}, "
        f"should be {to_word(wanted.item(position))}"
        for position in wrong[:_DIFFERENCES_SHOWN]
    ]
    if len(wrong) > _DIFFERENCES_SHOWN:
        findings.append(f"and {len(wrong) - _DIFFERENCES_SHOWN} more")
    return f"pc {pc}: subleq {' '.join(map(str, words))}: {'; '.join(findings) or 'as expected'}"


def memory_lines(
    memory: Sequence[int], pc: int, *, narrow: bool = False, width: int = 5
) -> list[str]:
    lines, count = [f"pc {pc}"], _CELLS_PER_LINE >> narrow
    for start in range(0, len(memory), count):
        cells = "".join(f"{cell:{width}}" for cell in memory[start : start + count])
        lines.append(f"{start:3}:{cells}")
    return lines
