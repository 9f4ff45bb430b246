from dataclasses import dataclass, replace

import numpy as np
import pytest

from loopwire.machines.subleq.machine import Subleq
from loopwire.machines.subleq.sweeps import operand_sweep
from loopwire.sim.verify import verify


@dataclass(frozen=True)
class Unswept(Subleq):
    def sweeps(self):
        return ()


@dataclass(frozen=True)
class OddOnOnePair(Subleq):
    """Differs from the network on one operand pair, and claims that the pairs are all there is."""

    odd: bool = True

    def step(self, states):
        rows, successors = np.arange(len(states)), super().step(states)
        a, b = (states[rows, states[rows, states[:, 0] + n] + 1] for n in (1, 2))
        successors[:, 0] ^= self.odd & (a == 77) & (b == 9)
        return successors

    def sweeps(self):
        def first_batch(rng):
            yield next(iter(operand_sweep(self.cells).batches(rng)))

        return (replace(operand_sweep(self.cells), size=8192, batches=first_batch, complete=True),)


@pytest.mark.parametrize("odd", [False, True])
def test_a_complete_sweep_is_a_proof_unless_one_state_is_wrong(model, odd):
    found = verify(replace(model, machine=OddOnOnePair(odd=odd)))
    assert (found.checked, found.wrong, found.proved) == (8192, odd, not odd)
    assert (found.worst_margin < 0) == odd


def test_the_search_finds_smaller_margins_than_sampling(model):
    found = verify(replace(model, machine=Unswept()), states=3000, search_states=12_000)
    random, search = found.parts
    assert (random.checked, search.checked, found.wrong, found.proved) == (3000, 12_000, 0, False)
    assert 0 < search.worst_margin < random.worst_margin < found.usual_margin
    worst = np.array([found.worst_state])
    assert model.integer_graph.margins(worst, model.machine.step(worst)) == found.worst_margin
