"""The lag loop on the CPU."""

from typing import Any, cast

from loopwire.machines.lag.loop import MAX_QUEUE
from loopwire.machines.lag.machine import LagMachine
from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.referee import Expected
from loopwire.model.model import Model
from loopwire.sim.cpu.network import CpuBackend


class LagNetwork(CpuBackend):
    def __init__(self, model: Model, *, floats: bool = False, capacity: int = MAX_QUEUE) -> None:
        super().__init__(model, floats=floats, capacity=capacity)
        self._runner = cast(LagMachine, model.machine).runner(self.graph.step)
        self._runner.capacity = capacity

    def _advance(self, tokens: Tokens, max_passes: int, /, **settings: Any) -> Outcome:
        return self._runner.advance(tokens, max_passes)

    def follow(self, expected: Expected, max_passes: int) -> Outcome:
        """Stops at the first wrong answer, since a stretch may have billions of passes."""
        if not expected.by_rule:
            return super().follow(expected, max_passes)
        self.loop.require_tokens(expected.start, self._lengths, self.graph.vocabulary)
        return self._runner.follow(expected.start, max_passes)
