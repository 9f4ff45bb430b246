"""What Loopwire makes of a user's own `sample` and `mutate`."""

from dataclasses import replace

import numpy as np
import pytest

from loopwire.machines.climb import neighbours
from loopwire.machines.custom import Custom
from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Guard
from loopwire.model.model import load_model
from loopwire.sim.verify import verify
from loopwire.train.api import train
from tests.model.test_model import FORMAT_1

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


def test_halted_states_of_a_sampler_are_never_stepped(tmp_path):
    stepped = set()

    class Mine(Custom):
        def advance(self, state):
            stepped.add(state[0])
            return state

        def sample(self, rng, count):
            return rng.integers(3, size=(count, 4))

    machine = Mine(positions=4, vocabulary=256, guards=[Guard(position=0, limit=2)])
    found = verify(replace(load_model(FORMAT_1), machine=machine), states=100, search_states=0)
    train(machine, tmp_path / "mine.pt", steps=2)
    assert (found.checked, stepped) == (100, {0, 1})

    halted = machine_with(sample=lambda self, rng, count: [[2, 0]] * count)
    with pytest.raises(LoopwireError, match="few random states pass the machine's guards"):
        halted.sample(np.random.default_rng(0), 4)
