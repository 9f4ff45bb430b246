"""A decoder with PENCIL on the CPU, in floats or in integers."""

import numpy as np

from loopwire.machines.machine import Tokens
from loopwire.machines.pencil import Pencil
from loopwire.model.decoder import Decoder
from loopwire.model.graph import Graph
from loopwire.sim.pencil_backend import PencilBackend, PencilOutcome, require_run


class PencilNetwork(PencilBackend):
    """A token at a time, as hardware does it."""

    def __init__(self, graph: Graph, pencil: Pencil, stop: int) -> None:
        self.graph, self._pencil, self._stop = graph, pencil, stop
        self._decoder = Decoder(graph)
        self._tokens: list[int] = []

    def advance(self, context: Tokens, max_passes: int) -> PencilOutcome:
        graph, decoder, tokens = self.graph, self._decoder, context.tolist()
        require_run(graph, context, max_passes)
        if tokens != self._tokens:
            decoder.position = 0
        self._tokens, passes, halted, malformed = tokens, 0, False, False
        emitted: list[int] = []
        while passes < max_passes and len(tokens) < graph.positions and not (halted or malformed):
            logits = decoder.feed(np.array([tokens[decoder.position]]))
            passes += 1
            if decoder.position < len(tokens):
                continue
            emitted.append(token := graph.head.compute(logits).item())
            tokens.append(token)
            halted = token == self._stop
            if token == self._pencil.ret:
                try:
                    decoder.position = self._pencil.reduce(tokens)
                except ValueError:
                    malformed = True
        full, new = len(tokens) == graph.positions, np.array(emitted, np.int64)
        return PencilOutcome(np.array(tokens), passes, halted, full, malformed, emitted=new)
