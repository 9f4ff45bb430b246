"""The step of a Turing machine whose tape and rule table are data in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loopwire.machines.bits import Bits, hard_words, mix, ones
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Witness
from loopwire.machines.memory import Answer, MemoryLoop, MemoryMachine, Read
from loopwire.machines.networks import Networks
from loopwire.machines.referee import Referee
from loopwire.machines.run import Run
from loopwire.machines.turing.loader import bundled_programs, opened, parse_program
from loopwire.machines.turing.program import TuringProgram
from loopwire.machines.turing_direct.fields import (
    HALTED,
    HALTS,
    HEAD_BITS,
    LEFT,
    NO_RULE,
    OFF_TAPE,
    RIGHT,
    RULES,
    STATE_BITS,
    SYMBOL_BITS,
    TAPE_CELLS,
)
from loopwire.machines.turing_direct.witness import reaching

_BEAVER, _BEAVER_STEPS = "1RB1LB_1LA0LC_1RZ1LD_1RD0RA", 107


@dataclass(frozen=True)
class TuringDirect(MemoryMachine):
    """It has no options: a user's machine is data in memory."""

    name = "turing-direct"
    examples = staticmethod(bundled_programs)
    loop = MemoryLoop(
        register_bits=NO_RULE + 1,
        address_bits=HEAD_BITS + 1,
        word_bits=HALTS + 1,
        port=False,
        limit=1 << OFF_TAPE,
    )
    reads = ("symbol", "rule")

    def rule(self, registers: Bits, read: Read) -> Answer:
        state, head = registers & ones(STATE_BITS), registers >> STATE_BITS
        symbol = read(head) & ones(SYMBOL_BITS)
        rule = read(RULES | state << SYMBOL_BITS | symbol)
        left, right, halts = rule >> LEFT & 1, rule >> RIGHT & 1, rule >> HALTS
        # A move past either end of the tape carries into the bit above the head: OFF_TAPE.
        moved = head + right - left & ones(HEAD_BITS + 1)
        next_state = rule >> SYMBOL_BITS & ones(STATE_BITS)
        after = next_state | moved << STATE_BITS | halts << HALTED | (left & right) << NO_RULE
        return Answer(registers=after, address=head, word=rule & ones(SYMBOL_BITS))

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        ends = rng.choice([0, TAPE_CELLS - 1], count)
        head = mix(rng, (30, hard_words(rng, count, HEAD_BITS)), (1, ends))
        registers = hard_words(rng, count, STATE_BITS) | head << STATE_BITS
        cell, rule = (hard_words(rng, count, self.loop.word_bits) for _ in self.reads)
        move = rng.choice(4, count, p=[0.15, 0.35, 0.35, 0.15])
        return np.column_stack([registers, cell, rule & ~(3 << LEFT) | move << LEFT])

    def referee(
        self, program: str | Path | TuringProgram, networks: Networks, *, tape: str | None = None
    ) -> Referee[Run]:
        """`tape` replaces the input that the program's file gives."""
        from loopwire.machines.turing_direct.referee import DirectReferee

        with opened(program, tape) as loaded:
            return DirectReferee(self, loaded)

    def trials(self, networks: Networks, length: int) -> list[tuple[Referee[Run], int]]:
        return [(self.referee(parse_program(_BEAVER), networks), _BEAVER_STEPS)]

    def reaching(self, registers: int, cells: Mapping[int, int]) -> Witness:
        return Witness("tm", reaching(registers, cells), {})
