"""The hints for `subleq16`: two incrementers, and a subtractor that looks ahead by nibbles."""

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.subleq16.machine import BITS, MASK, SIGN
from loopwire.machines.subleq16.program import PORT
from loopwire.train.memory.hints import HintedHeads, Units, carries

_NIBBLE = 4


def subleq16_hints(
    pc: Tokens, a: Tokens, b: Tokens, c: Tokens, source: Tokens, target: Tokens
) -> list[Units | HintedHeads]:
    # A bit of a sum is linear in the carries into it and out of it, so it needs no unit of its own.
    plus_one, plus_two, plus_three = ((carries(pc, k, pc + k), BITS) for k in (1, 2, 3))
    uses_port = (a == PORT) | (b == PORT)
    difference = target - source & MASK
    jumps = ~uses_port & ((difference == 0) | (difference >= SIGN))

    # Bit i compares the operands from the start of its nibble up to i.
    less, at_most = np.zeros((2, len(pc)), np.int64)
    for bit in range(BITS):
        part = (2 << bit) - (1 << bit - bit % _NIBBLE)
        less |= (target & part < source & part) << bit
        at_most |= (target & part <= source & part) << bit

    return [
        [plus_one, plus_two],
        HintedHeads(3),
        [plus_three, (a == PORT, 1), (b == PORT, 1)],
        HintedHeads(2),
        [(less, BITS), (at_most, BITS), (pc + 3, BITS), (uses_port, 1)],
        [(carries(target, source, target - source), BITS), (difference == 0, 1)],
        [(difference * ~uses_port, BITS), (c * jumps, BITS), (jumps, 1)],
    ]
