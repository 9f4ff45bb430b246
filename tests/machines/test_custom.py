"""What Loopwire makes of a user's own `sample` and `mutate`."""

import numpy as np
import pytest

from loopwire.machines.climb import neighbours
from loopwire.machines.custom import Custom
from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Guard

PARENTS = np.array([[0, 1], [1, 2]])


def machine_with(**methods):
    kind = type("Mine", (Custom,), methods)
    return kind(positions=2, vocabulary=3, guards=[Guard(position=0, limit=2)])


def near(machine):
    return neighbours(machine, np.random.default_rng(0), PARENTS, 3).tolist()


def test_a_search_uses_mutate_if_there_is_one():
    assert near(machine_with()) == [[0, 1], [1, 2], [0, 1]]
    flipping = machine_with(mutate=lambda self, rng, states: (states ^ [1, 0]).tolist())
    assert near(flipping) == [[1, 1], [0, 2], [1, 1]]


@pytest.mark.parametrize(
    ("mutate", "cause"),
    [
        (lambda self, rng, states: rng.nudge(), "mutate failed: AttributeError"),
        (lambda self, rng, states: states + 9, "mutate must give 3 states, each a list of 2"),
        (lambda self, rng, states: states * 0 + 2, "mutate gave a state that fails a guard"),
    ],
)
def test_a_fault_in_mutate_names_its_line(mutate, cause):
    with pytest.raises(LoopwireError, match=rf"test_custom.py, line \d+: {cause}"):
        near(machine_with(mutate=mutate))


def test_halted_states_of_a_sampler_are_not_verified():
    rng = np.random.default_rng(0)
    machine = machine_with(sample=lambda self, rng, count: rng.integers(3, size=(count, 2)))
    states = machine.sample_running(rng, 100)
    assert states.shape == (100, 2) and set(states[:, 0]) == {0, 1}

    halted = machine_with(sample=lambda self, rng, count: [[2, 0]] * count)
    with pytest.raises(LoopwireError, match="few random states pass the machine's guards"):
        halted.sample_running(rng, 4)
