"""Random runs on which a network is judged, in whole steps."""

import random
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.micropy import tokens as t
from loopwire.machines.micropy.interpreter import Interpreter
from loopwire.machines.micropy.language import Program
from loopwire.machines.micropy.packing import pack
from loopwire.machines.micropy.prompt import named
from loopwire.machines.pencil.machine import Pack, Trial

_MOST_TOKENS = 1536
"""The most tokens taken from one run, so that long runs do not crowd out all others."""
_SEEDS = 1 << 31


def _new_steps(run: Pack) -> list[int]:
    """Where each step's answers end, up to the first step that an endless loop repeats."""
    contexts = [0] * len(run.tokens)
    for row, parent in enumerate(run.parents.tolist()):
        contexts[row] = hash((contexts[parent], run.tokens.item(row)))
    ends: dict[int, int] = {}
    for last in np.flatnonzero((run.answers == t.RET) | (run.answers == t.HALT)).tolist():
        if ends.setdefault(contexts[run.asked[last]], last + 1) != last + 1:
            break
    return list(ends.values())


def trials(
    draw: Callable[[random.Random], Program], context: int, rng: np.random.Generator, steps: int
) -> Iterator[Trial]:
    """Runs of programs from `draw`, with `steps` steps in all."""
    scalar_rng = random.Random(int(rng.integers(2**63)))
    while steps > 0:
        program, seed = draw(scalar_rng), scalar_rng.randrange(1, _SEEDS)
        with suppress(LoopwireError):
            run = pack(Interpreter(named(program, seed), context), _MOST_TOKENS)
            if ends := _new_steps(run)[:steps]:
                steps -= len(ends)
                yield Trial(program, seed, _shortened(run, ends[-1]), np.array([0, *ends[:-1]]))


def _shortened(run: Pack, answers: int) -> Pack:
    rows = run.asked[answers - 1] + 1
    return Pack(*(part[:rows] for part in run[:4]), *(part[:answers] for part in run[4:]))
