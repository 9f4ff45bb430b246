"""The universal machine as a lag system: three tokens in, the middle one's successor out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from loopwire.machines.lag.loop import Emission, RuleTables, Spelling
from loopwire.machines.lag.machine import RuledLagMachine
from loopwire.machines.lag.referee import RingReferee
from loopwire.machines.lag.runner import QueueRunner
from loopwire.machines.loop import Tokens
from loopwire.machines.networks import Networks
from loopwire.machines.sweep import Sweep
from loopwire.machines.turing.closure import (
    reachable_windows,
    require_closed,
    require_sound,
    require_starts,
)
from loopwire.machines.turing.loader import bundled_programs, opened
from loopwire.machines.turing.program import TuringProgram
from loopwire.machines.turing.tokens import (
    CELL_MASK,
    KIND_MASK,
    MARK,
    STATE_SHIFT,
    VOCABULARY,
    Kind,
    Phase,
    cell,
    head,
)
from loopwire.machines.turing.universal import arrivals, directions
from loopwire.machines.turing.windows import WindowSet, neighbours

_WHOLE = Spelling(keep=VOCABULARY - 1)
_NEW_CELL = Spelling(keep=VOCABULARY - 1 - KIND_MASK)
_WALL, _BOUNDARY = (Spelling(constant=cell(kind)) for kind in (Kind.WALL, Kind.BOUNDARY))

# A marked wall or boundary means that the head has reached an end of the tape, which grows a cell.
_EMISSIONS = (
    Emission(mask=head(Phase.HALT), code=head(Phase.HALT), tokens=()),
    Emission(mask=KIND_MASK | MARK, code=_WALL.constant | MARK, tokens=(_WALL, _NEW_CELL)),
    Emission(mask=KIND_MASK | MARK, code=_BOUNDARY.constant | MARK, tokens=(_NEW_CELL, _BOUNDARY)),
    Emission(mask=0, code=0, tokens=(_WHOLE,)),
)

_NEW_HEAD_SHARE = 0.25


@cache
def _rule() -> RuleTables:
    tokens = np.arange(VOCABULARY, dtype=np.uint16)
    cells, steps = tokens & np.uint16(CELL_MASK), directions()[tokens >> STATE_SHIFT]
    states = tokens - cells
    return RuleTables(states * (steps > 0), cells, states * (steps < 0), arrivals())


@cache
def _windows() -> WindowSet:
    return reachable_windows(Turing(), neighbours())


@dataclass(frozen=True)
class Turing(RuledLagMachine):
    """It has no options: a user's machine is data in the queue."""

    name = "turing"
    examples = staticmethod(bundled_programs)
    usual_program = "bb4"
    positions = 3
    vocabulary = VOCABULARY
    emissions = _EMISSIONS

    def runner(self, step: Callable[[Tokens], Tokens]) -> QueueRunner:
        from loopwire.machines.lag.skipping import SkippingRunner  # Numba is slow to import.

        return SkippingRunner(self.loop, self.vocabulary, step, rule=self.rule)

    def referee(
        self, program: str | Path | TuringProgram, networks: Networks, *, tape: str | None = None
    ) -> RingReferee:
        """`tape` replaces the input that the program's file gives."""
        from loopwire.machines.turing.referee import TuringReferee

        with opened(program, tape) as loaded:
            referee = TuringReferee(loaded, self.runner(self.step))
            require_sound(self.windows, referee.start)
        return referee

    @property
    def rule(self) -> RuleTables:
        return _rule()

    @property
    def windows(self) -> WindowSet:
        return _windows()

    def step(self, states: Tokens) -> Tokens:
        return self.rule.step(states)

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        return self.windows.sample(rng, count)

    def mutate(self, rng: np.random.Generator, states: Tokens) -> Tokens:
        """Each window with a cell or the head of a random other, if that keeps it in the set."""
        parts = np.zeros_like(states)
        parts[np.arange(len(states)), rng.integers(3, size=len(states))] = CELL_MASK
        parts[rng.random(len(states)) < _NEW_HEAD_SHARE] = ~CELL_MASK
        changed = states & ~parts | self.sample(rng, len(states)) & parts
        return np.where(self.windows.contains(changed)[:, None], changed, states)

    def sweeps(self) -> tuple[Sweep, ...]:
        """Every window that a run can meet. Raises CheckFailed if that cannot be shown."""
        windows = self.windows
        require_starts(windows)
        require_closed(self, windows)
        name, size = "every reachable window", windows.size
        return (Sweep(name=name, size=size, batches=lambda rng: windows.batches(), complete=True),)
