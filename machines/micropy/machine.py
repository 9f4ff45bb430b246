"""MicroPy as a machine: a decoder's context, the markers of its loop, and random runs."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Guard, Tokens
from loopwire.machines.micropy import tokens
from loopwire.machines.micropy.grammar import random_program
from loopwire.machines.micropy.interpreter import Interpreter
from loopwire.machines.micropy.language import Program
from loopwire.machines.micropy.packing import Pack, pack
from loopwire.machines.micropy.plans import compile_plan, random_plan
from loopwire.machines.micropy.prompt import encode
from loopwire.machines.sweep import Sweep

MIN_CONTEXT, CONTEXT = 64, 1024

USUAL_SIZES = (2, 3, 4, 6, 8, 12, 16, 24)
"""Of random programs: the largest fill the context."""
_PLANNED = 0.4
_BY_TOKEN = "MicroPy's network is run a token at a time, not a state at a time"


@dataclass(frozen=True)
class MicroPy:
    """`positions` is the context."""

    positions: int = CONTEXT

    name = "micropy"
    vocabulary = tokens.VOCABULARY
    pencil = tokens.PENCIL
    stop = tokens.HALT

    def __post_init__(self) -> None:
        if type(self.positions) is not int or not MIN_CONTEXT <= self.positions <= CONTEXT:
            raise LoopwireError(
                f"MicroPy's context has {MIN_CONTEXT} to {CONTEXT:,} tokens, not {self.positions}"
            )

    @property
    def guards(self) -> tuple[Guard, ...]:
        return ()

    def step(self, states: Tokens) -> Tokens:
        raise LoopwireError(_BY_TOKEN)

    def sweeps(self) -> tuple[Sweep, ...]:
        return ()

    def random_program(self, rng: random.Random, sizes: tuple[int, ...] = USUAL_SIZES) -> Program:
        """From the grammar or from a plan."""
        size, planned = rng.choice(sizes), rng.random() < _PLANNED
        return compile_plan(random_plan(rng, size), rng) if planned else random_program(rng, size)

    def random_run(self, rng: random.Random, sizes: tuple[int, ...] = USUAL_SIZES) -> Interpreter:
        """At the start of a random program that fits, with names at random."""
        while True:
            with suppress(LoopwireError):
                return Interpreter(encode(self.random_program(rng, sizes), rng), self.positions)

    def packs(self, program: Program, rng: random.Random, tokens_each: int) -> Iterator[Pack]:
        """Of a run with names at random, until it halts or passes a limit. It may do neither."""
        with suppress(LoopwireError):
            run = Interpreter(encode(program, rng), self.positions)
            while not run.halted:
                yield pack(run, tokens_each)

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        raise LoopwireError(_BY_TOKEN)
