"""A Turing machine as registers and memory, and back."""

from collections.abc import Sized

import numpy as np

from loopwire.machines.bits import ones
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.turing.program import TuringProgram
from loopwire.machines.turing.tokens import Move
from loopwire.machines.turing_direct.fields import (
    HALTED,
    HALTS,
    LEFT,
    OFF_TAPE,
    RIGHT,
    RULES,
    STATE_BITS,
    STATES,
    SYMBOL_BITS,
    SYMBOLS,
    TAPE_CELLS,
)

MIDDLE = TAPE_CELLS // 2
"""The cell on which the head starts."""

MOVES = {Move.STAY: 0, Move.LEFT: 1 << LEFT, Move.RIGHT: 1 << RIGHT}
MISSING = 1 << LEFT | 1 << RIGHT


def _require_at_most(things: Sized, most: int, what: str) -> None:
    if len(things) > most:
        raise LoopwireError(
            f"the machine has {len(things):,} {what}, and turing-direct takes at most {most:,}"
        )


class Layout:
    """Numbers a program's states and symbols. A state with no rule at all is a halting state."""

    def __init__(self, program: TuringProgram) -> None:
        self.program, self._alphabet = program, program.alphabet
        working = {program.start, *(state for state, _ in program.rules)}
        self._states = sorted(working)
        self._halting = sorted({rule.next for rule in program.rules.values()} - working)
        _require_at_most(self._alphabet, SYMBOLS, "symbols")
        _require_at_most(self._states, STATES, "states")
        _require_at_most(self._halting, STATES, "halting states")
        self._symbols = {symbol: number for number, symbol in enumerate(self._alphabet)}
        self._targets = {
            state: number << SYMBOL_BITS | halts << HALTS
            for halts, states in enumerate([self._states, self._halting])
            for number, state in enumerate(states)
        }

    @property
    def registers(self) -> int:
        """The registers at the start of a run."""
        return MIDDLE << STATE_BITS | self._states.index(self.program.start)

    def memory(self) -> Tokens:
        """The tape and the rule table at the start of a run."""
        program, memory = self.program, np.zeros(RULES + STATES * SYMBOLS, np.int64)
        first = MIDDLE - program.head
        if first < 0 or first + len(program.tape) > TAPE_CELLS:
            raise LoopwireError(
                f"the input does not fit: the tape of turing-direct has {TAPE_CELLS:,} cells, "
                "and the head starts in its middle"
            )
        memory[first : first + len(program.tape)] = [self._symbols[each] for each in program.tape]
        table = memory[RULES:].reshape(STATES, SYMBOLS)
        table[: len(self._states), : len(self._alphabet)] = [
            [self._word(state, symbol) for symbol in self._alphabet] for state in self._states
        ]
        return memory

    def _word(self, state: str, symbol: str) -> int:
        rule = self.program.rules.get((state, symbol))
        if rule is None:
            return self._symbols[symbol] | self._targets[state] | MISSING
        return self._symbols[rule.write] | self._targets[rule.next] | MOVES[rule.move]

    def state(self, registers: int) -> str:
        names = self._halting if registers >> HALTED & 1 else self._states
        return names[registers & ones(STATE_BITS)]

    def symbol(self, word: int) -> str:
        return self._alphabet[word]

    def rule_at(self, address: int) -> str:
        """The rule at an address of the table, such as `1 R B`; a dot if there is none."""
        state, symbol = divmod(address - RULES, SYMBOLS)
        known = state < len(self._states) and symbol < len(self._alphabet)
        rule = known and self.program.rules.get((self._states[state], self._alphabet[symbol]))
        return f"{rule.write} {rule.move.name[0]} {rule.next}" if rule else "·"

    def written_tape(self, tokens: Tokens) -> tuple[list[str], int, int]:
        """The symbols between the outermost that are not blank, the place of the first of them,
        and the head's place. Places count from where the head started."""
        head, written = head_of(tokens.item(-1)), np.flatnonzero(tokens[:TAPE_CELLS])
        first, last = (written.item(0), written.item(-1)) if written.size else (MIDDLE, MIDDLE - 1)
        symbols = list(map(self.symbol, tokens[first : last + 1].tolist()))
        return symbols, first - MIDDLE, head - MIDDLE

    def tape(self, memory: Tokens) -> str:
        """The whole tape, with its blanks."""
        return "".join(map(self._alphabet.__getitem__, memory[:TAPE_CELLS].tolist()))


def head_of(registers: int) -> int:
    """The head's cell, which is -1 or `TAPE_CELLS` once it has left the tape."""
    head = registers >> STATE_BITS & ones(OFF_TAPE + 1 - STATE_BITS)
    return head if head <= TAPE_CELLS else -1
