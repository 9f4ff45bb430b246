"""The append loop on the CPU, with and without PENCIL: a token at a time, as hardware does it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwire.machines.loop import Outcome, Tokens, flagged
from loopwire.machines.pencil.loop import PencilLoop
from loopwire.machines.referee import Expected
from loopwire.model.decoder import Decoder
from loopwire.model.graph import on_one_core
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.model.packed import answers
from loopwire.model.sampling import Sampling
from loopwire.sim.cpu.network import CpuBackend


class ContextNetwork(CpuBackend):
    """Counts passes as hardware does, with one for each token of a prompt.

    `_cached` is how many tokens would be in the hardware's KV cache. The decoder catches up with it
    only when logits are needed.
    """

    def __init__(self, model: Model, *, floats: bool = False) -> None:
        super().__init__(model, floats=floats)
        self._decoder = Decoder(self.graph)
        self.forget()

    def forget(self) -> None:
        self._context: list[int] = []
        self._cached = self._decoder.position = 0

    def _logits(self) -> Array:
        """The logits of the token that follows the context."""
        for token in self._context[self._decoder.position :]:
            logits = self._decoder.feed(np.array([token]))
        return logits

    def _after_append(self) -> bool:
        """Act on the newest token. Returns whether the context is still well formed."""
        return True

    def _run(
        self, tokens: Tokens, max_passes: int, choose: Callable[[], int | None], stop: int | None
    ) -> Outcome:
        if tokens.tolist() != self._context:
            self.forget()
            self._context = tokens.tolist()
        context, room = self._context, self.graph.positions
        passes, trail, halted, malformed = 0, list[int](), False, False
        while passes < max_passes and len(context) < room and not (halted or malformed):
            if self._cached + 1 < len(context):
                self._cached += 1
            elif (token := choose()) is None:
                break
            else:
                self._cached = len(context)
                context.append(token)
                trail.append(token)
                halted, malformed = token == stop, not self._after_append()
            passes += 1
        flags = flagged(full=len(context) == room, malformed=malformed)
        return Outcome(np.array(context), passes, halted, None, flags, np.array(trail, np.int64))


class AppendNetwork(ContextNetwork):
    """A run on floats samples with the same noise as one on integers, scaled to its logits."""

    def __init__(self, model: Model, *, floats: bool = False) -> None:
        super().__init__(model, floats=floats)
        self._noise_step = model.decoding.logit_step if floats and model.decoding else 1

    def _advance(self, tokens: Tokens, max_passes: int, /, **settings: Any) -> Outcome:
        sampling = Sampling(temperature=settings["temperature"], seed=settings["seed"])

        def choose() -> int:
            noise = sampling.noise(len(self._context) - 1, self.graph.vocabulary)
            return int(self.graph.head.compute(self._logits() + noise * self._noise_step).item())

        stop = settings["stop_token"] if settings["stop_token_en"] else None
        return self._run(tokens, max_passes, choose, stop)


class PencilNetwork(ContextNetwork):
    batches = True
    loop: PencilLoop

    def _after_append(self) -> bool:
        if self._context[-1] == self.loop.pencil.ret:
            try:
                self._cached = self.loop.pencil.reduce(self._context)
            except ValueError:
                return False
            self._decoder.position = min(self._decoder.position, self._cached)
        return True

    def _advance(self, tokens: Tokens, max_passes: int, /, **settings: Any) -> Outcome:
        def choose() -> int:
            return int(self.graph.head.compute(self._logits()).item())

        return self._run(tokens, max_passes, choose, self.loop.stop)

    def follow(self, expected: Expected, max_passes: int) -> Outcome:
        """Each token is computed from the expected tokens before it. Up to the first that differs,
        those are the network's own."""
        assert expected.guide
        pack = expected.guide()
        with on_one_core():
            found = answers(self.graph, pack).tokens
        own = iter(found[: np.append(found == pack.answers, False).argmin() + 1].tolist())
        return self._run(expected.start, max_passes, lambda: next(own, None), self.loop.stop)
