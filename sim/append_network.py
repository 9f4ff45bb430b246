"""A decoder on the CPU, in floats or in integers."""

from collections.abc import Callable

import numpy as np

from loopwire.machines.machine import Tokens
from loopwire.model.decoder import Decoder
from loopwire.model.graph import Graph
from loopwire.model.sampling import GREEDY, Sampling
from loopwire.sim.append_backend import AppendBackend, AppendOutcome, passes_needed


class AppendNetwork(AppendBackend):
    """A float graph comes with `logit_step`, by which it takes the integer model's noise."""

    def __init__(self, graph: Graph, logit_step: float | None = None) -> None:
        self.graph, self.logit_step = graph, logit_step

    def decode(
        self,
        prompt: Tokens,
        count: int,
        *,
        stop: int | None = None,
        sampling: Sampling = GREEDY,
        on_context: Callable[[list[int]], object] = len,
    ) -> AppendOutcome:
        graph, context, halted = self.graph, prompt.tolist(), False
        decoder, passes = Decoder(graph), passes_needed(graph, prompt, count, stop)
        for position in range(passes):
            logits = decoder.feed(np.array([context[position]]))
            if position + 1 < len(prompt):
                continue
            noise = sampling.noise(position, graph.vocabulary) * (self.logit_step or 1)
            context.append(graph.head.compute(logits + noise).item())
            on_context(context)
            if halted := context[-1] == stop:
                break
        tokens = np.array(context[len(prompt) :], np.int64)
        return AppendOutcome(tokens, decoder.position, halted, len(context) == graph.positions)
