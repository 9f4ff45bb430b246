"""The stream loop on the CPU."""

import sys
from typing import Any

from loopwire.machines.encoder.loop import Batch, StreamLoop
from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.referee import Expected
from loopwire.model.model import Model
from loopwire.sim.cpu.network import CpuBackend


class StreamNetwork(CpuBackend):
    """The float graph's scores are not integers, so they go in the outcome's `trail`."""

    batches = True
    loop: StreamLoop

    def __init__(self, model: Model, *, floats: bool = False) -> None:
        super().__init__(model, floats=floats, capacity=sys.maxsize - 1)
        self._floats, self._limit = floats, model.integer_graph.input_limit

    def _advance(self, tokens: Tokens, max_passes: int, /, **settings: Any) -> Outcome:
        batch = self.loop.unpack_inputs(tokens).part(slice(max_passes))
        if self._floats:
            rows = batch.rows / self._limit if self._limit else batch.rows
            return self._in_floats(batch._replace(rows=rows))
        scores = self.graph.scores(self.loop, batch)
        return Outcome(self.loop.pack_outputs(scores), len(scores))

    def follow(self, expected: Expected, max_passes: int) -> Outcome:
        """The float graph gets the inputs as they were before rounding."""
        if self._floats and expected.guide:
            return self._in_floats(expected.guide())
        return super().follow(expected, max_passes)

    def _in_floats(self, batch: Batch) -> Outcome:
        scores = self.graph.scores(self.loop, batch)
        return Outcome(batch.lengths[:0], len(scores), trail=scores)
