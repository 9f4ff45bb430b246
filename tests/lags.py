"""Made-up lag machines, whose rule is whatever a random graph computes."""

from dataclasses import dataclass, replace

import numpy as np

from loopwire.hdl.lag.design import compile_lag
from loopwire.machines.lag import Emission, Spelling, spell
from loopwire.model.fields import bit_fields
from loopwire.model.graph import Graph
from loopwire.model.model import Model
from loopwire.quantize.convert import convert_graph
from tests.cores import roomy
from tests.graphs import float_graph, random_tokens

ANSWER = Spelling(keep=0xFFFF)
PLAIN = (Emission(mask=0, code=0, tokens=(ANSWER,)),)


def emitting(code, *tokens, mask=0xFFFF):
    """Plain emissions, but for one."""
    return (Emission(mask=mask, code=code, tokens=tokens), *PLAIN)


@dataclass(frozen=True)
class GraphMachine:
    graph: Graph
    emissions: tuple[Emission, ...] = PLAIN
    name = "made-up"
    guards = ()

    @property
    def positions(self):
        return self.graph.positions

    @property
    def vocabulary(self):
        return self.graph.vocabulary

    def step(self, states):
        return self.graph.step(states)

    def sample(self, rng, count):
        return rng.integers(self.vocabulary, size=(count, self.positions))


def tiny_model(emissions=PLAIN, *, bits=4):
    """No attention, so that it builds in a moment. Its runs still depend on the last token read."""
    floats = float_graph(
        1, positions=3, layers=0, width=5, norm=None, last_only=True, fields=bit_fields(bits)
    )
    graph = convert_graph(floats, random_tokens(floats, 64), weight_bits=3, activation_bits=5)
    return Model(machine=GraphMachine(graph, emissions), float_graph=floats, integer_graph=graph)


def lag_design(graph, emissions=PLAIN, *, engine="unrolled", capacity=64, multipliers=8):
    return replace(compile_lag(graph, emissions, roomy(multipliers), engine), capacity=capacity)


def random_queue(graph, length, seed=0):
    return np.random.default_rng(seed).integers(graph.vocabulary, size=length)


def expected(design, queue, max_passes):
    """The queue, the passes, whether it halted and whether it was full, one pass at a time."""
    queue, graph = queue.tolist(), design.graph
    for done in range(max_passes):
        answer = graph.step(np.array([queue[: graph.positions]])).item(-1)
        tokens = spell(design.speller.emissions, answer)
        if not tokens:
            return queue, done + 1, True, False
        if len(queue) - 1 + len(tokens) > design.capacity:
            return queue, done, False, True
        queue = [*queue[1:], *tokens]
    return queue, max_passes, False, False


def assert_runs_as_defined(design, core, queue, max_passes):
    outcome = core.advance(queue, max_passes)
    assert (outcome.queue.tolist(), *outcome[1:4]) == expected(design, queue, max_passes)
    return outcome
