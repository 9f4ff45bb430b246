"""The memory loop on the CPU, with the interpreter or a network as its step."""

from collections.abc import Callable
from dataclasses import astuple
from functools import cache
from typing import Any

import numpy as np

from loopwire.machines.bits import Bits
from loopwire.machines.loop import Outcome, Tokens, flagged
from loopwire.machines.memory import MemoryLoop, MemoryMachine, Read, terms
from loopwire.machines.memory.kernel import BLURRED, RUNNING, WAITING, run_passes
from loopwire.machines.memory.native import NativeStep

Passes = Callable[..., tuple[int, int, int]]
"""`run_passes`, with its step given."""

_PASSES_AT_ONCE = 1 << 20
"""Python sees Ctrl-C only between calls of compiled code."""


class MemoryRunner:
    """Runs the loop around a step, which gives a packed answer, or `NO_ANSWER` if it is blurred."""

    def __init__(self, loop: MemoryLoop, passes: Passes) -> None:
        self._loop, self._passes = loop, passes

    @classmethod
    def compiled(cls, loop: MemoryLoop, step: Callable[[Bits, Read], Bits]) -> "MemoryRunner":
        """Traces the step once, on symbolic `Term`s, and compiles the formula to machine code."""
        registers = terms.variable(0, loop.limit - 1)
        answer = step(registers, lambda address: terms.read(address, loop.word_bits))
        native = NativeStep(registers, answer)
        return cls(loop, lambda *arguments: run_passes(native.function, *arguments))

    @classmethod
    def plain(cls, loop: MemoryLoop, step: Callable[[int, Tokens], int]) -> "MemoryRunner":
        """The step is called for each pass, with the registers and the cells."""

        def passes(tokens: Tokens, *rest: Any) -> tuple[int, int, int]:
            cells, in_python = tokens[:-1], run_passes.py_func
            ran: tuple[int, int, int] = in_python(lambda now, _: step(now, cells), tokens, *rest)
            return ran

        return cls(loop, passes)

    def advance(
        self, tokens: Tokens, max_passes: int, *, input: bytes = b"", input_ended: bool = False
    ) -> Outcome:
        """The outcome's trail is the answer of each pass."""
        loop, tokens, typed = self._loop, tokens.copy(), np.frombuffer(input, np.uint8)
        sizes = tuple(map(int, astuple(loop)))
        parts, left, taken, ending = [tokens[:0]], max_passes, 0, RUNNING
        while left and ending == RUNNING and tokens[-1] < loop.limit:
            answers = np.empty(min(left, _PASSES_AT_ONCE), np.int64)
            passes, took, ending = self._passes(tokens, sizes, typed[taken:], input_ended, answers)
            parts.append(answers[:passes])
            left, taken = left - passes, taken + took
        trail = np.concatenate(parts)
        return Outcome(
            tokens,
            len(trail),
            halted=tokens.item(-1) >= loop.limit,
            flags=flagged(blurred=ending == BLURRED, waiting=ending == WAITING),
            trail=trail,
            output=loop.sent(trail),
            taken=taken,
        )


@cache
def interpreter_of(machine: MemoryMachine) -> MemoryRunner:
    loop = machine.loop
    return MemoryRunner.compiled(loop, lambda now, read: loop.pack(machine.rule(now, read)))
