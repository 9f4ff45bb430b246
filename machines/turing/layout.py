"""Orders the states of a user's machine in the ring. This changes its speed, never its result.

In each step, the universal machine's head walks from the tape to the current state, on to the next
state, and back. So states that are often used go near the tape, and near those that they lead to.
"""

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.turing.ternary import Row

Floats = NDArray[np.float64]

_WALKS_PER_JUMP, _WALKS_TO_TAPE = 3, 2
_DETOUR = 6
"""What a jump to the right costs beyond its length, in states: it goes by way of a post."""
_RESTART_SHARE = 0.01
_MIXING_STEPS = 200
_SWEEPS = 10


def _expected_flows(rows: list[Row]) -> Floats:
    """How often each state leads to each other, if every rule of a state is as likely."""
    odds = np.zeros((len(rows), len(rows)))
    for state, row in enumerate(rows):
        for jump in filter(None, row):
            odds[state, jump.target] += (1 - _RESTART_SHARE) / sum(map(bool, row))
    visits = np.full(len(rows), 1 / len(rows))
    for _ in range(_MIXING_STEPS):
        visits = visits @ odds
        visits[0] += 1 - visits.sum()
    # Real tapes are not random, so every jump keeps some weight.
    return np.asarray((visits[:, None] + 0.25 / len(rows)) * odds)


def _profiled_flows(rows: list[Row], tape: list[int], head: int, steps: int) -> Floats:
    """How often each state leads to each other in the first steps. Most machines stay in a loop."""
    flows, cells, state = np.zeros((len(rows), len(rows))), dict(enumerate(tape)), 0
    for _ in range(steps):
        if not (jump := rows[state][cells.get(head, 0)]):
            break
        flows[state, jump.target] += 1
        cells[head], head, state = jump.write, head + jump.move.offset, jump.target
    return flows / max(flows.sum(), 1)


def arrange(rows: list[Row], tape: list[int], head: int, profiled_steps: int) -> list[int]:
    """The states, the one nearest to the tape first. Each in turn moves to its best place."""
    flows = _expected_flows(rows) + _profiled_flows(rows, tape, head, profiled_steps)
    count, pull = len(rows), _WALKS_TO_TAPE * flows.sum(0)
    np.fill_diagonal(flows, 0)
    links, detours = _WALKS_PER_JUMP * (flows + flows.T), _DETOUR * (flows - flows.T)

    order = np.arange(count)
    # The cost of one more place between a state and both the tape and the states before it.
    strain = pull + np.tril(links).sum(1) - np.triu(links).sum(1)
    for _ in range(_SWEEPS):
        before = order
        for state in before.tolist():
            place = int((order == state).argmax())
            others, link = np.delete(order, place), links[state]
            # The strains as they would be with this state in the first place.
            strain[others[:place]] += 2 * link[others[:place]]
            link = link[others]
            own = pull[state] - link.sum() + 2 * np.cumsum(link) - link
            swaps = own - (strain[others] - link) + detours[state, others]
            best = int(np.concatenate([[0], np.cumsum(swaps)]).argmin())
            strain[others[:best]] -= 2 * link[:best]
            strain[state] = pull[state] + link[:best].sum() - link[best:].sum()
            order = np.insert(others, best, state)
        if np.array_equal(order, before):
            break
    return list(order.tolist())
