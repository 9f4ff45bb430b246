"""A run of the 16-bit SUBLEQ machine, in its own terms."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.memory.referee import MemoryReferee
from loopwire.machines.run import Run
from loopwire.machines.subleq.execution import memory_lines
from loopwire.machines.subleq16.program import PORT

_CELLS_SHOWN = 32
"""A program that uses more is not dumped on the screen."""


def _signed(words: Tokens) -> list[int]:
    return list(words.astype(np.int16).tolist())


@dataclass(kw_only=True)
class Subleq16Run(Run):
    """`memory` and `pc` are signed, and are those after the last right step."""

    page = "terminal"

    memory: list[int] = field(default_factory=list, repr=False)
    pc: int = 0
    output: bytearray = field(default_factory=bytearray)

    def fields(self) -> dict[str, Any]:
        output = self.output.decode(errors="replace")
        return {"memory": self.memory, "pc": self.pc, "output": output, "saturated": 0}

    def lines(self) -> list[str]:
        is_small = not any(self.memory[_CELLS_SHOWN:])
        return memory_lines(self.memory[: _CELLS_SHOWN * is_small], self.pc, narrow=True, width=7)


class Subleq16Referee(MemoryReferee[Subleq16Run]):
    def spell_step(self, tokens: Tokens) -> str:
        pc = tokens.item(-1)
        return f"pc {pc}: subleq {' '.join(map(str, _signed(tokens[pc : pc + 3])))}"

    def spell_registers(self, registers: int) -> str:
        return f"pc {registers}"

    def spell_effect(self, tokens: Tokens) -> str:
        pc, cells = tokens.item(-1), tokens[:-1]
        a, b, c = _signed(cells[pc : pc + 3])
        source, target = _signed(cells[[a, b]])
        if a == -1:
            return "Prints the next input byte" if b == -1 else f"Reads a byte into mem[{b}]"
        if b == -1:
            return f"Prints mem[{a}], {source}"
        (difference,) = _signed(np.array([target - source]))
        way = f"jump to {c}" if difference <= 0 and c != pc + 3 else f"on to {pc + 3}"
        less = f"({source})" if source < 0 else source
        return f"mem[{b}] = {target} - {less} → {difference}; {way}"

    def spell_cell(self, address: int, word: int) -> str:
        return "port" if address == PORT else str(*_signed(np.array([word])))

    def result(self) -> Subleq16Run:
        run = self.run
        *run.memory, run.pc = _signed(self.tokens)
        run.output = self.printed
        return run
