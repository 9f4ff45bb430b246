"""MicroPy as a machine: a decoder's context, the markers of its loop, and random runs."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from loopwire.machines.errors import LoopwireError, whole_number
from loopwire.machines.machine import Witness
from loopwire.machines.micropy import tokens
from loopwire.machines.micropy.grammar import random_program
from loopwire.machines.micropy.interpreter import Interpreter
from loopwire.machines.micropy.language import Program
from loopwire.machines.micropy.loader import bundled_programs, load_program
from loopwire.machines.micropy.packing import pack
from loopwire.machines.micropy.plans import compile_plan, random_plan
from loopwire.machines.micropy.prompt import encode, named
from loopwire.machines.micropy.referee import MicroPyReferee, naming
from loopwire.machines.micropy.trials import trials
from loopwire.machines.micropy.writer import write_source
from loopwire.machines.networks import Networks
from loopwire.machines.pencil.loop import PencilLoop
from loopwire.machines.pencil.machine import Pack, PencilMachine, Trial, WrongStep
from loopwire.machines.referee import Referee
from loopwire.machines.run import Run
from loopwire.machines.wording import as_flags

MIN_CONTEXT, CONTEXT = 64, 1024

USUAL_SIZES = (2, 3, 4, 6, 8, 12, 16, 24)
"""The sizes of random programs. The largest fill the context."""
_PLANNED = 0.4
_LONG_PACK_TOKENS = 192
_TRIED_SIZE = _TRIED_STEPS = 2


@dataclass(frozen=True)
class MicroPy(PencilMachine):
    """`positions` is the context."""

    positions: int = CONTEXT

    name = "micropy"
    examples = staticmethod(bundled_programs)
    usual_program = "sat-solve"
    vocabulary = tokens.VOCABULARY
    loop = PencilLoop(pencil=tokens.PENCIL, stop=tokens.HALT)

    def __post_init__(self) -> None:
        if type(self.positions) is not int or not MIN_CONTEXT <= self.positions <= CONTEXT:
            raise LoopwireError(
                f"MicroPy's context has {MIN_CONTEXT} to {CONTEXT:,} tokens, not {self.positions}"
            )

    @classmethod
    def sized(cls, positions: int) -> Self:
        return cls(positions)

    def referee(
        self, program: str | Path | Program, networks: Networks, *, seed: int = 0
    ) -> MicroPyReferee:
        """A `seed` other than 0 gives the names random tokens. A missing attribute, or a program
        that passes a limit, is a `LoopwireError`."""
        if (seed := whole_number(seed, "a seed")) < 0:
            raise LoopwireError(f"a seed is 0 or more, not {seed}")
        name = None if isinstance(program, Program) else program
        loaded = program if isinstance(program, Program) else load_program(program)
        with naming(name, (LoopwireError,)):
            return MicroPyReferee(Interpreter(named(loaded, seed), self.positions), name)

    def trials(self, networks: Networks, length: int) -> list[tuple[Referee[Run], int]]:
        rng = random.Random(0)
        while True:
            with suppress(LoopwireError):  # A program may not fit the context.
                prompt = encode(self.random_program(rng, (_TRIED_SIZE,)), rng)
                return [(MicroPyReferee(Interpreter(prompt, self.positions)), _TRIED_STEPS)]

    def random_trials(self, rng: np.random.Generator, steps: int) -> Iterator[Trial]:
        return trials(self.random_program, self.positions, rng, steps)

    def long_packs(self, rng: np.random.Generator, count: int) -> Iterator[Pack]:
        scalar_rng = random.Random(int(rng.integers(2**63)))
        for _ in range(count):
            large = self.random_program(scalar_rng, USUAL_SIZES[-2:])
            yield from islice(self.packs(large, scalar_rng, _LONG_PACK_TOKENS), 1)

    def witness(self, wrong: WrongStep) -> Witness:
        options = {"seed": wrong.seed, "max_steps": wrong.step}
        text = f"# Run this with {as_flags(options)}.\n\n{write_source(wrong.program)}"
        return Witness("micropy", text, options)

    def random_program(self, rng: random.Random, sizes: tuple[int, ...] = USUAL_SIZES) -> Program:
        """A program drawn from the grammar, or compiled from a random plan."""
        size, planned = rng.choice(sizes), rng.random() < _PLANNED
        return compile_plan(random_plan(rng, size), rng) if planned else random_program(rng, size)

    def packs(self, program: Program, rng: random.Random, tokens_each: int) -> Iterator[Pack]:
        """A run with random names as packs, until it halts or passes a limit. It may never end."""
        with suppress(LoopwireError):
            run = Interpreter(encode(program, rng), self.positions)
            while not run.halted:
                yield pack(run, tokens_each)
