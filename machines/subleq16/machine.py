"""The step of 16-bit SUBLEQ. Its only register is the program counter."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loopwire.machines.bits import Bits, flips, hard_words, is_all_ones, mix, ones, select
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Witness
from loopwire.machines.memory import Answer, MemoryLoop, MemoryMachine, Read
from loopwire.machines.networks import Networks
from loopwire.machines.referee import Referee
from loopwire.machines.run import Run
from loopwire.machines.subleq.execution import require_pc
from loopwire.machines.subleq.program import parse_program
from loopwire.machines.subleq16.program import (
    MEMORY,
    PORT,
    bundled_programs,
    load_program,
    starting_at,
)
from loopwire.machines.terminal import NO_TERMINAL, Terminal, as_bytes

BITS = 16
MASK = ones(BITS)
SIGN = 1 << BITS - 1

_ECHO = "next: (-1) byte; Z byte (-1); byte (-1); Z Z next; . byte: 0 Z: 0"
_TRIAL_INPUT, _TRIAL_STEPS = b"Echo", 20


@dataclass(frozen=True)
class Subleq16(MemoryMachine):
    """Subtraction wraps, address -1 is the port, and a negative program counter halts."""

    name = "subleq16"
    examples = staticmethod(bundled_programs)
    steps_are = "instructions"
    loop = MemoryLoop(register_bits=BITS, address_bits=BITS, word_bits=BITS, port=True, limit=SIGN)
    reads = ("a", "b", "c", "mem[a]", "mem[b]")

    def rule(self, registers: Bits, read: Read) -> Answer:
        pc = registers
        a, b, c = read(pc), read(pc + 1), read(pc + 2)
        source, target = read(a), read(b)
        is_input = is_all_ones(a, BITS)
        uses_port = is_input | is_all_ones(b, BITS)
        difference = target - source & MASK
        # Zero, less one, has its sign bit set, and so does a negative difference.
        at_most_zero = (difference | difference - 1) >> BITS - 1 & 1
        return Answer(
            registers=select(at_most_zero & (uses_port ^ 1), c, pc + 3),
            address=b,
            word=select(uses_port, source, difference),
            take=is_input,
        )

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        def word() -> Tokens:
            return hard_words(rng, count, BITS)

        def operand() -> Tokens:
            almost_port = PORT ^ flips(rng, count, BITS)
            own_cell = pc + rng.integers(3, size=count)
            return mix(rng, (40, word()), (3, PORT), (5, almost_port), (1, own_cell))

        pc = word() % SIGN
        a, source = operand(), word()
        b = mix(rng, (30, operand()), (1, a))
        target = mix(
            rng,
            (6, word()),
            (6, source ^ flips(rng, count, BITS)),
            (6, source + word()),
            (2, source + rng.integers(-2, 3, size=count)),
            (1, source + SIGN + rng.integers(-1, 2, size=count)),
            (1, source),
        )
        return self.consistent(np.column_stack([pc, a, b, word(), source, target & MASK]))

    def referee(
        self,
        program: str | Path,
        networks: Networks,
        *,
        pc: int = 0,
        input: str | bytes | None = None,
        terminal: Terminal = NO_TERMINAL,
    ) -> Referee[Run]:
        """`pc` is the first instruction's address. The program reads `input`, if that is given."""
        pc, typed = require_pc(pc, SIGN), None if input is None else as_bytes(input)
        return self._referee([*load_program(program), pc], terminal, typed)

    def _referee(self, words: list[int], terminal: Terminal, typed: bytes | None) -> Referee[Run]:
        from loopwire.machines.subleq16.referee import Subleq16Referee, Subleq16Run  # Loads Numba.

        return Subleq16Referee(self, np.array(words) & MASK, Subleq16Run(), terminal, typed)

    def trials(self, networks: Networks, length: int) -> list[tuple[Referee[Run], int]]:
        echo = [*parse_program(_ECHO, MEMORY), 0]
        return [(self._referee(echo, NO_TERMINAL, _TRIAL_INPUT), _TRIAL_STEPS)]

    def reaching(self, registers: int, cells: Mapping[int, int]) -> Witness:
        return starting_at(registers, cells)
