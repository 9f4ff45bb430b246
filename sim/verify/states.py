"""How many states a model gets wrong: of its machine's sweeps, at random, and in searches."""

import math
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from loopwire.machines.climb import (
    BYSTANDER_GENERATIONS,
    BYSTANDER_TRIES,
    USUAL_NATS,
    HasBystanders,
    Margins,
    climb,
    hardest,
)
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Machine
from loopwire.machines.sweep import StepMachine
from loopwire.machines.wording import counted
from loopwire.model.compiled import compiled
from loopwire.model.model import Model
from loopwire.model.progress import Progress
from loopwire.sim.verify.gaps import Gap, gaps_of
from loopwire.sim.verify.result import Effort, Verification

STATES = 500_000
SEARCH_STATES = 500_000

_BATCH = 1 << 15
_CLIMBS, _PARENTS, _BROOD = 8, 16, 250
"""A search is several hill climbs. In each generation, a climb tries a brood of mutations, and
keeps the worst states as the next parents."""
_GENERATIONS = 50
"""By then a climb has levelled off, and starts anew from random states."""
_COMPARED = 10_000
"""The float model is slower, so it runs on the first states of each part and on the worst."""


@dataclass(kw_only=True)
class StateSet:
    """The tally of one part of the check: a sweep, the random states, or a search."""

    name: str
    checked: int = 0
    wrong: int = 0
    worst_margin: float = math.inf


@dataclass(kw_only=True)
class StateVerification(Verification):
    """`changed` is how many of `compared` states the float model decides otherwise.

    `least_gaps` has, for each attention op, the smallest `Gap` that the search reached.
    """

    usual_margin: float
    worst_margin: float = math.inf
    parts: list[StateSet] = field(default_factory=list)
    compared: int = 0
    changed: int = 0
    least_gaps: dict[str, float] = field(default_factory=dict)
    worst_state: list[int] = field(default_factory=list)

    def figures(self) -> dict[str, Any]:
        return super().figures() | {"parts": list(map(asdict, self.parts))}

    def lines(self) -> list[str]:
        lines = [
            f"{each.checked:,} {each.name}: {each.wrong:,} wrong, "
            f"least margin {each.worst_margin:g}."
            for each in self.parts
        ]
        lines.append(
            f"A usual margin is {self.usual_margin:g}. The float model decides {self.changed:,} "
            f"of {self.compared:,} states otherwise."
        )
        rest = "That is every state that a run can reach" if self.proved else "This is no proof"
        if not self.wrong:
            lines.append(f"None of {counted(self.checked, 'state')} is wrong. {rest}.")
        elif not self.witness:
            lines.append(f"The worst state is {self.worst_state}.")
        return lines


def verify_states(model: Model, machine: Machine, effort: Effort) -> StateVerification:
    """The machine's sweeps; then, unless one is complete, random states and the searches."""
    if not isinstance(machine, StepMachine):
        raise LoopwireError(f"a {machine.name} model has no interpreter to verify it against")
    states, search_states, rng, progress = effort
    model = replace(model, integer_graph=compiled(model.integer_graph))
    checker, sweeps = _Checker(model, machine, rng, progress), machine.sweeps()
    for sweep in sweeps:
        checker.begin(sweep.name, sweep.size)
        for batch in sweep.batches(rng):
            checker.margins(batch)
    if any(sweep.complete for sweep in sweeps):
        checker.result.proved = not checker.result.wrong
        checker.result.unused = ("states", "search_states")
        return checker.conclude()

    checker.begin("random states", states := STATES if states is None else states)
    for start in range(0, states, _BATCH):
        checker.margins(machine.sample(rng, min(_BATCH, states - start)))
    search_states = SEARCH_STATES if search_states is None else search_states
    generations = math.ceil(search_states / (_CLIMBS * _BROOD))
    _search_margins(checker, rng, generations)
    if gaps := gaps_of(model.integer_graph):
        _search_gaps(checker, rng, generations, gaps)
    if isinstance(machine, HasBystanders):
        _search_bystanders(checker, rng, generations, machine)
    return checker.conclude()


def _search_margins(checker: "_Checker", rng: np.random.Generator, generations: int) -> None:
    machine = checker.machine
    checker.begin("states of the margin search", generations * _CLIMBS * _BROOD)
    parents = np.resize(checker.worst, (_PARENTS, _CLIMBS, machine.positions)).swapaxes(0, 1)
    for generation in range(generations):
        if generation and not generation % _GENERATIONS:
            parents = machine.sample(rng, _CLIMBS * _PARENTS).reshape(parents.shape)
        parents = climb(machine, rng, parents, _BROOD, checker.margins)


def _search_gaps(
    checker: "_Checker", rng: np.random.Generator, generations: int, gaps: list[Gap]
) -> None:
    """One climb after another, each on the next gap."""
    machine, broods = checker.machine, generations * _CLIMBS
    checker.begin("states of the attention search", broods * _BROOD)
    length = min(_GENERATIONS, max(1, broods // len(gaps)))
    for brood in range(broods):
        if not brood % length:
            gap = gaps[brood // length % len(gaps)]
            parents = machine.sample(rng, _PARENTS)[None]
        parents = climb(machine, rng, parents, _BROOD, partial(checker.gaps, gap))


def _search_bystanders(
    checker: "_Checker", rng: np.random.Generator, generations: int, machine: HasBystanders
) -> None:
    checker.begin("states of the bystander search", generations * _CLIMBS * _BROOD)
    for generation in range(generations):
        if not generation % BYSTANDER_GENERATIONS:
            states = checker.machine.sample(rng, _CLIMBS * _BROOD // BYSTANDER_TRIES)
        states, _ = machine.climb_bystanders(rng, states, checker.nats_by_position)


class _Checker:
    """Rates states for the searches. Each state that it rates also counts toward `result`."""

    def __init__(
        self, model: Model, machine: StepMachine, rng: np.random.Generator, progress: Progress
    ) -> None:
        self.model, self.machine, self.progress = model, machine, progress
        self.worst = machine.sample(rng, _CLIMBS * _PARENTS)
        self._worst_margins: Margins = np.full(len(self.worst), np.inf)
        usual = model.integer_graph.usual_margin(self.worst)
        self.result = StateVerification(parameters=model.parameters, usual_margin=usual)

    def begin(self, name: str, size: int) -> None:
        self._size = size
        if size:
            self.result.parts.append(StateSet(name=name))

    def margins(self, states: Tokens) -> Margins:
        """The margin of each state. The states count toward the part that was begun last."""
        margins = self.model.integer_graph.margins(states, self.machine.step(states))
        self._record(states, margins)
        return margins

    def nats_by_position(self, states: Tokens) -> Margins:
        """The margin at each position, scaled so that a usual one is `USUAL_NATS`."""
        graph = self.model.integer_graph
        margins = graph.head.verdicts(graph.logits(states), self.machine.step(states))
        self._record(states, margins.min(1))
        return margins * (USUAL_NATS / self.result.usual_margin)

    def _record(self, states: Tokens, margins: Margins) -> None:
        part = self.result.parts[-1]
        self.progress(f"Checking {part.name}", part.checked, self._size)
        compared = max(0, _COMPARED - part.checked)
        self._compare(states[:compared], margins[:compared])
        for tally in (part, self.result):
            tally.checked += len(states)
            tally.wrong += int((margins < 0).sum())
            tally.worst_margin = min(tally.worst_margin, float(margins.min()))
        both = np.vstack([self.worst, states]), np.hstack([self._worst_margins, margins])
        self.worst, self._worst_margins = hardest(*both, _CLIMBS * _PARENTS)

    def gaps(self, gap: Gap, states: Tokens) -> Margins:
        """Each state's gap, plus a little of its margin to break ties."""
        gaps, least = gap.least(states, self.machine.step(states)), self.result.least_gaps
        if (found := float(gaps.min())) < least.get(gap.op.name, math.inf):
            least[gap.op.name] = found
        return np.asarray(gaps + self.margins(states) / self.result.usual_margin)

    def conclude(self) -> StateVerification:
        if not self.result.checked:
            raise LoopwireError("at least one state must be checked, and this machine has no sweep")
        checked = np.isfinite(self._worst_margins)
        self._compare(self.worst[checked], self._worst_margins[checked])
        self.result.worst_state = self.worst[0].tolist()
        if self.result.wrong:
            decided = self.model.integer_graph.step(self.worst[:1])[0]
            self.result.witness = self.machine.witness(self.worst[0], decided)
        return self.result

    def _compare(self, states: Tokens, margins: Margins) -> None:
        if not len(states):
            return
        # Where the integer model is right, the machine tells what it decided.
        decided, wrong = self.machine.step(states), margins < 0
        decided[wrong] = self.model.integer_graph.step(states[wrong])
        self.result.compared += len(states)
        self.result.changed += int((decided != self.model.float_graph.step(states)).any(1).sum())
