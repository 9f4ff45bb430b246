"""The proof that a set of windows holds all that a run can meet. docs/turing.md gives the argument.

A ring is *sound* if each pair of neighbouring cells is allowed, it has one head, on a cell where
the head's state is allowed, and its marks are just those that this state is on its way back to. We
say that the state *owes* those marks. Every window of a sound ring is in the set.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from loopwire.machines.errors import CheckFailed
from loopwire.machines.lag.loop import spell
from loopwire.machines.lag.machine import RuledLagMachine
from loopwire.machines.loop import Tokens
from loopwire.machines.turing.ring import possible_pairs
from loopwire.machines.turing.tokens import (
    CELL_MASK,
    CELLS,
    STATE_SHIFT,
    STATES,
    SYMBOLS,
    describe,
    reading,
)
from loopwire.machines.turing.universal import arriving, directions
from loopwire.machines.turing.windows import HELD, OWED, Flags, WindowSet


class _Arrival(NamedTuple):
    """The head leaves the token `source` for `cell`, which becomes `tokens`."""

    source: int
    cell: int
    tokens: tuple[int, ...]


def _arrivals(machine: RuledLagMachine, follows: Flags, heads: Flags) -> Iterator[_Arrival]:
    """Every move that these heads can make in a sound ring. The cell that a head comes from matters
    only if the ring grows, so otherwise one such cell is given for all."""
    emissions = machine.emissions
    for state in np.flatnonzero(heads.any(1)).tolist():
        sources, step = np.flatnonzero(heads[state]), directions()[state]
        marks = HELD[sources, None] + HELD
        ahead = (follows if step > 0 else follows.T)[sources]
        possible = ahead & ((marks == 0) | (marks == OWED[state]))
        sources |= state << STATE_SHIFT
        cells = np.flatnonzero(possible.any(0))
        windows = np.zeros((len(cells), 3), np.int64)
        windows[:, 1], windows[:, 1 - step] = cells, sources[0]
        for cell, answer in zip(cells.tolist(), machine.step(windows)[:, -1].tolist(), strict=True):
            tokens = spell(emissions, answer)
            for source in sources[possible[:, cell]][: None if len(tokens) > 1 else 1].tolist():
                yield _Arrival(source, cell, tokens)


def reachable_windows(machine: RuledLagMachine, follows: Flags) -> WindowSet:
    """The smallest set, given which cells may be neighbours, that holds the heads with which a run
    starts and all heads that they lead to."""
    heads = np.zeros((STATES, CELLS), bool)
    found = {reading(symbol) for symbol in range(SYMBOLS)}
    while found:
        fresh = np.zeros_like(heads)
        fresh.flat[list(found)] = True
        heads |= fresh
        tokens = {token for each in _arrivals(machine, follows, fresh) for token in each.tokens}
        found = {token for token in tokens if token > CELL_MASK and not heads.flat[token]}
    return WindowSet(follows=follows, heads=heads)


def _require_neighbours(windows: WindowSet, pairs: Iterable[tuple[int, int]]) -> None:
    for pair in sorted(set(pairs)):
        if not windows.follows[pair]:
            first, second = map(describe, pair)
            raise CheckFailed(f"a starting ring has {second} after {first}, unlike the window set")


def require_sound(windows: WindowSet, queue: Tokens) -> None:
    """Raises CheckFailed unless the queue is a sound ring."""
    states, cells = queue >> STATE_SHIFT, queue & CELL_MASK
    if np.count_nonzero(states) != 1 or not windows.heads[states, cells].any():
        raise CheckFailed("a starting ring does not have one head of the window set")
    if HELD[cells].sum() != OWED[states.max()]:
        raise CheckFailed("a starting ring does not hold the marks that its head owes")
    _require_neighbours(windows, pairwise(cells.tolist()))


def require_starts(windows: WindowSet) -> None:
    """Raises CheckFailed unless the set allows all that the compiler can put in a ring."""
    if not all(windows.heads.flat[reading(symbol)] for symbol in range(SYMBOLS)):
        raise CheckFailed("the window set lacks a head that a run can start with")
    _require_neighbours(windows, possible_pairs())


def _flaw(windows: WindowSet, arrival: _Arrival) -> str | None:
    """Why the ring may be unsound after an arrival."""
    source, cell, tokens = arrival
    heads = [token for token in tokens if token > CELL_MASK]
    cells, state = [token & CELL_MASK for token in tokens], source >> STATE_SHIFT
    if len(heads) != 1 or not windows.heads.flat[heads[0]]:
        return "there is not one head of the set"
    if OWED[heads[0] >> STATE_SHIFT] - OWED[state] != HELD[cells].sum() - HELD[cell]:
        return "the marks do not match what the head owes"
    before, after = windows.follows[:, cell], windows.follows[cell]
    if len(cells) > 1:
        known = np.arange(CELLS) == source & CELL_MASK
        before, after = (known, after) if directions()[state] > 0 else (before, known)
    inside = all(windows.follows[pair] for pair in pairwise(cells))
    fits = windows.follows[before, cells[0]].all() and windows.follows[cells[-1], after].all()
    return None if inside and fits else "the new cells may not stand where the old one did"


def require_closed(machine: RuledLagMachine, windows: WindowSet) -> None:
    """Raises CheckFailed unless the rule turns every sound ring into a sound ring, or halts."""
    for arrival in _arrivals(machine, windows.follows, windows.heads):
        if arrival.tokens and (flaw := _flaw(windows, arrival)):
            raise CheckFailed(
                f"the window set is not closed: when {describe(arrival.source)} "
                f"moves to {describe(arrival.cell)}, {flaw}"
            )
    # The rule must also depend on nothing but the middle cell and the head that arrives there.
    for batch in windows.batches():
        states, middle = batch >> STATE_SHIFT, batch[:, 1] & CELL_MASK
        heads = arriving(states)
        plain = np.where(heads, states << STATE_SHIFT, 0)
        plain[:, 1] = middle
        expected = np.where(heads.any(1), machine.step(plain)[:, -1], middle)
        for window in batch[machine.step(batch)[:, -1] != expected].tolist():
            raise CheckFailed(f"the rule is not local on {' '.join(map(describe, window))}")
