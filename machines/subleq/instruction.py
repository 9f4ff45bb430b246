"""The six tokens of a state that decide its step."""

from typing import NamedTuple

import numpy as np

from loopwire.machines.loop import Tokens


class Instructions(NamedTuple):
    """One entry per state. `subtrahend` is mem[a], and `minuend` is mem[b]."""

    pc: Tokens
    a: Tokens
    b: Tokens
    c: Tokens
    subtrahend: Tokens
    minuend: Tokens

    @classmethod
    def of(cls, states: Tokens) -> "Instructions":
        rows, pc, memory = np.arange(len(states)), states[:, 0].copy(), states[:, 1:]
        a, b, c = (memory[rows, pc + offset] for offset in range(3))
        return cls(pc, a, b, c, memory[rows, a], memory[rows, b])

    def written_into(self, states: Tokens) -> Tokens:
        """The states with these instructions in place. If two parts share a cell, the addresses a
        and b overwrite the operands, which overwrite c."""
        rows, states = np.arange(len(states)), states.copy()
        states[:, 0] = self.pc
        for address, tokens in (
            (self.pc + 2, self.c),
            (self.a, self.subtrahend),
            (self.b, self.minuend),
            (self.pc, self.a),
            (self.pc + 1, self.b),
        ):
            states[rows, address + 1] = tokens
        return states
