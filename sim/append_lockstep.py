"""The check of a decoder: exactly against the integer model, and against the float model as far
as rounding allows."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from loopwire.machines.machine import Tokens
from loopwire.model.graph import Graph
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.model.sampling import Sampling
from loopwire.sim.append_backend import AppendBackend, AppendOutcome, padded
from loopwire.sim.append_network import AppendNetwork
from loopwire.sim.backend import HardwareMismatch
from loopwire.sim.lockstep import Mismatch
from loopwire.sim.observer import Observer, TextFrame


@dataclass(frozen=True)
class Difference:
    """After the same tokens, the float model prefers `float_token`, by `margin` in logits."""

    step: int
    token: int
    float_token: int
    margin: float

    def __str__(self) -> str:
        rival = f"{self.float_token} by {self.margin:.3g}"
        return f"token {self.token}, where the float model prefers {rival}"


@dataclass(kw_only=True)
class TextRun:
    """`tokens` are those generated, up to a wrong one. `halted`: the last is the stop token."""

    tokens: list[int] = field(default_factory=list)
    passes: int = 0
    halted: bool = False
    full: bool = False
    cycles: int | None = None
    differences: list[Difference] = field(default_factory=list)
    mismatch: Mismatch | None = None

    @property
    def steps(self) -> int:
        return len(self.tokens)

    def fail(self, step: int, description: str) -> None:
        self.mismatch, self.halted, self.full = Mismatch(step, description), False, False
        del self.tokens[step:]
        self.differences = [each for each in self.differences if each.step <= step]


@dataclass(frozen=True, kw_only=True)
class TextLockstep:
    """Each token is judged after the tokens that the back end itself gave before it."""

    model: Model
    prompt: Tokens
    count: int
    stop: int | None
    sampling: Sampling
    observer: Observer | None = None

    def _show(self, context: list[int]) -> None:
        if self.observer:
            self.observer.see(TextFrame(len(context) - len(self.prompt), tuple(context)))

    def run(self, backend: AppendBackend) -> TextRun:
        self._show(self.prompt.tolist())
        # Hardware gives all its tokens at the end.
        decode = backend.decode
        if self.observer and isinstance(backend, AppendNetwork):
            decode = partial(backend.decode, on_context=self._show)
        try:
            outcome = decode(self.prompt, self.count, stop=self.stop, sampling=self.sampling)
        except HardwareMismatch as mismatch:
            return TextRun(mismatch=Mismatch(1, str(mismatch)))
        tokens, passes, halted, full, cycles = outcome
        run = TextRun(
            tokens=tokens.tolist(), passes=passes, halted=halted, full=full, cycles=cycles
        )
        if problem := self._wrong_ending(outcome):
            run.fail(max(run.steps, 1), problem)
            return run
        if not (isinstance(backend, AppendNetwork) and backend.logit_step):
            self._hold_to_integers(run)
        if not run.mismatch:
            self._hold_to_floats(run)
        return run

    def _wrong_ending(self, outcome: AppendOutcome) -> str | None:
        tokens, room = outcome.tokens.tolist(), self.model.machine.positions - len(self.prompt)
        due = min(self.count, room)
        if halts := self.stop in tokens[:due]:
            due = tokens.index(self.stop) + 1
        if len(tokens) != due:
            return f"the run gave {len(tokens)} tokens, not {due}"
        if outcome.passes != (passes := len(self.prompt) - 1 + due if due else 0):
            return f"the run counted {outcome.passes} passes, not {passes}"
        if (outcome.halted, outcome.full) != (halts, due == room):
            return "the run gave the wrong reason for its end"
        return None

    def _scores(self, graph: Graph, tokens: list[int], noise_step: float) -> Array:
        """What each of the tokens was chosen from. One pass over the whole context gives all."""
        # A token outside the vocabulary is wrong in its own step, so what follows does not count.
        context = np.array([*self.prompt, *tokens]).clip(0, graph.vocabulary - 1)
        places = np.arange(len(self.prompt), len(context)) - 1
        logits = graph.batch_logits(padded(graph, context)[None])[0, places]
        return np.asarray(logits + self.sampling.noise(places, graph.vocabulary) * noise_step)

    def _hold_to_integers(self, run: TextRun) -> None:
        graph = self.model.integer_graph
        wanted = graph.head.compute(self._scores(graph, run.tokens, 1))
        for step, (token, right) in enumerate(zip(run.tokens, wanted, strict=True), 1):
            if token != right:
                return run.fail(step, f"token {token}, where the integer model has {right}")
        return None

    def _hold_to_floats(self, run: TextRun) -> None:
        decoding = self.model.decoding
        assert decoding is not None
        scores = self._scores(self.model.float_graph, run.tokens, decoding.logit_step)
        for step, (token, row) in enumerate(zip(run.tokens, scores, strict=True), 1):
            if token == (best := int(row.argmax())):
                continue
            run.differences.append(
                found := Difference(step, token, best, float(row[best] - row[token]))
            )
            if found.margin > 2 * decoding.logit_error:
                error = f"{decoding.logit_error:.3g}"
                return run.fail(step, f"{found}, more than twice the worst logit error of {error}")
        return None
