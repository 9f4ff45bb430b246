"""How exact an integer model is, and over what set of states."""

import math
from dataclasses import dataclass, field

import numpy as np

from loopwire.machines.climb import Margins, climb, hardest
from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Tokens
from loopwire.model.model import Model
from loopwire.model.progress import Progress, silent

STATES = 500_000
SEARCH_STATES = 500_000
MAX_STATES = 10**12

_BATCH = 1 << 15
_CLIMBS = 8
_PARENTS = 16
_BROOD = 250
_GENERATIONS = 50
"""By then a climb has levelled off, and starts anew from random states."""
_COMPARED = 10_000
"""The float model is slower, so it runs on the first states of each part and on the worst."""


@dataclass(kw_only=True)
class Part:
    """A set of states. Margins are in steps of the integer logits, and negative where wrong."""

    name: str
    checked: int = 0
    wrong: int = 0
    worst_margin: float = math.inf


@dataclass(kw_only=True)
class Verification:
    """`proved` says that no state is wrong of all that a run can reach.

    `changed` is how many of `compared` states the float model decides otherwise.
    """

    parameters: int
    usual_margin: float
    parts: list[Part] = field(default_factory=list)
    compared: int = 0
    changed: int = 0
    proved: bool = False
    worst_state: list[int] = field(default_factory=list)

    @property
    def checked(self) -> int:
        return sum(part.checked for part in self.parts)

    @property
    def wrong(self) -> int:
        return sum(part.wrong for part in self.parts)

    @property
    def worst_margin(self) -> float:
        return min(part.worst_margin for part in self.parts)


def verify(
    model: Model,
    *,
    states: int = STATES,
    search_states: int = SEARCH_STATES,
    seed: int = 0,
    progress: Progress = silent,
) -> Verification:
    """The machine's sweeps; then, unless one is complete, random states and a margin search."""
    for what, count in (("random", states), ("searched", search_states)):
        if not 0 <= count <= MAX_STATES:
            raise LoopwireError(f"the {what} states number 0 to {MAX_STATES:,}, not {count}")
    if seed < 0:
        raise LoopwireError(f"a seed is 0 or more, not {seed}")
    # Training and quantizing draw from other streams, so these states are fresh.
    machine, rng = model.machine, np.random.default_rng(seed).spawn(1)[0]
    checker, sweeps = _Checker(model, rng, progress), machine.sweeps()
    for sweep in sweeps:
        checker.begin(sweep.name, sweep.size)
        for batch in sweep.batches(rng):
            checker.margins(batch)
    if any(sweep.complete for sweep in sweeps):
        checker.result.proved = not checker.result.wrong
        return checker.conclude()

    checker.begin("random states", states)
    for start in range(0, states, _BATCH):
        checker.margins(machine.sample(rng, min(_BATCH, states - start)))
    generations = math.ceil(search_states / (_CLIMBS * _BROOD))
    checker.begin("states of the margin search", generations * _CLIMBS * _BROOD)
    for generation in range(generations):
        if not generation:
            parents = np.resize(checker.worst, (_PARENTS, _CLIMBS, machine.positions)).swapaxes(
                0, 1
            )
        elif not generation % _GENERATIONS:
            parents = machine.sample(rng, _CLIMBS * _PARENTS).reshape(parents.shape)
        parents = climb(machine, rng, parents, _BROOD, checker.margins)
    return checker.conclude()


class _Checker:
    def __init__(self, model: Model, rng: np.random.Generator, progress: Progress) -> None:
        self.model, self.progress = model, progress
        self.worst = model.machine.sample(rng, _CLIMBS * _PARENTS)
        self._worst_margins: Margins = np.full(len(self.worst), np.inf)
        usual = model.integer_graph.usual_margin(self.worst)
        self.result = Verification(parameters=model.parameters, usual_margin=usual)

    def begin(self, name: str, size: int) -> None:
        self._size = size
        if size:
            self.result.parts.append(Part(name=name))

    def margins(self, states: Tokens) -> Margins:
        """Checks these states as some of the part last begun."""
        part = self.result.parts[-1]
        self.progress(f"Checking {part.name}", part.checked, self._size)
        self._compare(states[: max(0, _COMPARED - part.checked)])
        margins = self.model.integer_graph.margins(states, self.model.machine.step(states))
        part.checked += len(states)
        part.wrong += int((margins < 0).sum())
        part.worst_margin = min(part.worst_margin, float(margins.min()))
        both = np.vstack([self.worst, states]), np.hstack([self._worst_margins, margins])
        self.worst, self._worst_margins = hardest(*both, _CLIMBS * _PARENTS)
        return margins

    def conclude(self) -> Verification:
        self._compare(self.worst)
        self.result.worst_state = self.worst[0].tolist()
        return self.result

    def _compare(self, states: Tokens) -> None:
        integers, floats = self.model.integer_graph, self.model.float_graph
        self.result.compared += len(states)
        self.result.changed += int((integers.step(states) != floats.step(states)).any(1).sum())
