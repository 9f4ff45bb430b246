import numpy as np

from loopwire.machines.climb import BYSTANDER_TRIES
from loopwire.machines.subleq.instruction import Instructions
from loopwire.machines.subleq.machine import Subleq


def test_it_finds_a_rare_operand_together_with_one_word_in_one_cell():
    machine, rng, rated = Subleq(), np.random.default_rng(0), []

    def margins_of(states):
        """Least for 55 in the cell beside b, and only then with a minuend of 143."""
        assert not any(map(machine.halted, states))
        rated.append(len(states))
        step, rows = Instructions.of(states), np.arange(len(states))
        margins = 8.0 + np.bitwise_count(states ^ 55)
        margins[rows, (step.b ^ 1) + 1] -= 9 * (step.minuend == 143)
        margins[:, 0] = margins[rows, step.b + 1] = -100
        return margins

    states = machine.sample(rng, 8)
    for _ in range(20):
        states, margins = machine.climb_bystanders(rng, states, margins_of)
    assert margins.min() == -1
    assert sum(rated) == 20 * 8 * BYSTANDER_TRIES
