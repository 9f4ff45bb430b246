"""How exact an integer model is, and over what set of states."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from loopwire.machines.climb import Margins, hardest, neighbours
from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Tokens
from loopwire.model.model import Model
from loopwire.model.progress import Progress, silent

STATES = 500_000
SEARCH_STATES = 500_000
MAX_STATES = 10**12

_BATCH = 1 << 15
_CLIMBS = 8
"""Separate climbs, as one ends up in a single kind of hard state."""
_PARENTS = 32
_CHILDREN = 512
_COMPARED = 20_000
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
        checker.check(sweep.name, sweep.size, sweep.batches(rng))
    if any(sweep.complete for sweep in sweeps):
        checker.result.proved = not checker.result.wrong
    else:
        counts = (min(_BATCH, states - start) for start in range(0, states, _BATCH))
        checker.check("random states", states, (machine.sample(rng, count) for count in counts))
        checker.check("states of the margin search", search_states, checker.climb(search_states))
    checker.compare(checker.worst[0])
    checker.result.worst_state = checker.worst[0][0].tolist()
    return checker.result


class _Checker:
    def __init__(self, model: Model, rng: np.random.Generator, progress: Progress) -> None:
        self.model, self.rng, self.progress = model, rng, progress
        states = model.machine.sample(rng, _CLIMBS * _PARENTS)
        usual = model.integer_graph.usual_margin(states)
        self.result = Verification(parameters=model.parameters, usual_margin=usual)
        self.worst: tuple[Tokens, Margins] = states, np.full(len(states), np.inf)
        self._last_margins: Margins = np.zeros(0)

    def check(self, name: str, size: int, batches: Iterable[Tokens]) -> None:
        if not size:
            return
        self.result.parts.append(part := Part(name=name))
        for states in batches:
            self.progress(f"Checking {name}", part.checked, size)
            self.compare(states[: max(0, _COMPARED - part.checked)])
            margins = self.model.integer_graph.margins(states, self.model.machine.step(states))
            part.checked += len(states)
            part.wrong += int((margins < 0).sum())
            part.worst_margin = min(part.worst_margin, float(margins.min()))
            self.worst = _merged(self.worst, (states, margins), _CLIMBS * _PARENTS)
            self._last_margins = margins

    def compare(self, states: Tokens) -> None:
        decided = (
            graph.step(states) for graph in (self.model.integer_graph, self.model.float_graph)
        )
        self.result.compared += len(states)
        self.result.changed += int(np.not_equal(*decided).any(1).sum())

    def climb(self, count: int) -> Iterator[Tokens]:
        """Generations of mutants, from the worst states so far. `check` rates each in turn."""
        states, margins = self.worst
        climbs = [(states[n::_CLIMBS], margins[n::_CLIMBS]) for n in range(_CLIMBS)]
        while count:
            broods = [neighbours(self.model.machine, self.rng, c[0], _CHILDREN) for c in climbs]
            generation = np.vstack(broods)[:count]
            yield generation
            if count := count - len(generation):
                rated = zip(broods, np.split(self._last_margins, _CLIMBS), strict=True)
                climbs = [
                    _merged(new, old, _PARENTS) for new, old in zip(rated, climbs, strict=True)
                ]


def _merged(
    first: tuple[Tokens, Margins], second: tuple[Tokens, Margins], count: int
) -> tuple[Tokens, Margins]:
    """The hardest of both. `first` wins ties, which lets a climb drift along a plateau."""
    return hardest(np.vstack([first[0], second[0]]), np.hstack([first[1], second[1]]), count)
