"""The referee of a decoder. The back end's tokens must be exactly the integer model's, and the
float model's as far as rounding allows."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.loop import Outcome, Tokens, flagged
from loopwire.machines.networks import Network, Networks, SeededNoise
from loopwire.machines.referee import Expected, Referee, Strides
from loopwire.machines.run import FLOATS, Frame, Mismatch, Run
from loopwire.machines.terminal import Terminal
from loopwire.machines.text.probabilities import divergence, log_softmax
from loopwire.machines.text.tokenizer import Tokenizer
from loopwire.machines.wording import counted, harmless

_LAST_TOKENS = 64
_PRINTED_TOKENS = 16
"""The most tokens between two prints. Fewer would leave a board waiting for its serial link."""
_KL_FACTOR, _HARMLESS_KL = 20, 0.01
"""A run fails if its mean KL divergence exceeds both this multiple of the recorded one and this
floor."""


def padded(context: Tokens, positions: int) -> Tokens:
    """The context as a graph's input. No position of a causal graph sees the padding."""
    return np.pad(context, (0, positions - len(context)))


@dataclass(frozen=True)
class Difference:
    """After the same tokens, the float model prefers `float_token`, by `margin` in logits.

    The probabilities are the float model's for each of the two, at temperature 1.
    """

    step: int
    token: int
    float_token: int
    margin: float
    probability: float
    float_probability: float

    def __str__(self) -> str:
        return (
            f"token {self.token} (probability {self.probability:.3g}), where the float model "
            f"takes {self.float_token} (probability {self.float_probability:.3g})"
        )


@dataclass(kw_only=True)
class TextRun(Run):
    """`tokens` are those generated, up to a wrong one. `halted`: the last is the stop token."""

    page = "text"
    unit = "token"

    prompt: list[int]
    tokens: list[int] = field(default_factory=list)
    full: bool = False
    differences: list[Difference] = field(default_factory=list)
    tokenizer: Tokenizer | None = field(default=None, repr=False)
    """If the prompt was given in words."""
    marks: tuple[int | None, int | None] = None, None
    """The model's start and end tokens, which are not spelled where they start and end a text."""
    printed: str = ""
    """What a terminal has shown of the text."""
    kl: float | None = None
    """The mean KL divergence from the float model, if the run was compared with it."""

    def spelled(self, count: int | None = None) -> str:
        """The prompt, and so many of the tokens after it."""
        assert self.tokenizer
        (start, end), prompt, tokens = self.marks, self.prompt, self.tokens
        tokens = tokens[:-1] if self.halted and tokens[-1] == end else tokens
        return self.tokenizer.decode(prompt[prompt[0] == start :] + tokens[:count])

    @property
    def output(self) -> str | list[int]:
        return self.spelled().removeprefix(self.spelled(0)) if self.tokenizer else self.tokens

    def fail(self, step: int, description: str) -> None:
        self.mismatch, self.halted, self.full = Mismatch(step, description), False, False
        del self.tokens[step:]
        self.steps = len(self.tokens)

    def ending(self) -> str:
        return "Filled the context" if self.full and not self.halted else super().ending()

    def caveat(self) -> str | None:
        if not (count := len(self.differences)):
            return super().caveat()
        return f"{count:,} of them {'differs' if count == 1 else 'differ'} from the float model."

    def fields(self) -> dict[str, Any]:
        differing = list(map(asdict, self.differences))
        fields = {"tokens": self.tokens, "full": self.full, "differences": differing, "kl": self.kl}
        return fields | ({"prompt": self.prompt, "text": self.output} if self.tokenizer else {})

    def lines(self) -> list[str]:
        if not self.tokenizer:
            lines = [f"tokens {','.join(map(str, self.tokens))}"]
        else:
            lines = [] if (text := self.spelled()) == self.printed else [text]
        return lines + [f"Step {each.step}: {each}." for each in self.differences]


@dataclass(frozen=True, kw_only=True, eq=False)
class TextFrame(Frame):
    """The last `step` tokens were generated."""

    tokens: Tokens
    spell: Callable[[list[int]], str]

    def lines(self, width: int) -> list[str]:
        text = self.spell(self.tokens[-_LAST_TOKENS:].tolist())
        return [f"{counted(self.step, 'token')} generated", text.replace("\n", " ")[-width:]]


class TextReferee(Referee[TextRun]):
    """No interpreter knows the tokens beforehand. A stretch is only checked for how it ends, and
    at the end each token is judged after the tokens that the back end itself gave before it."""

    strides = Strides(cpu=1, simulator=1 << 32, board=1 << 32)

    def __init__(
        self,
        run: TextRun,
        networks: Networks,
        positions: int,
        stop: int | None,
        sampling: SeededNoise,
        terminal: Terminal | None = None,
    ) -> None:
        super().__init__(np.array(run.prompt, np.int64), run)
        self._networks, self._positions = networks, positions
        self._vocabulary = networks.integer_graph.vocabulary
        self._stop, self._sampling, self._cached = stop, sampling, 0
        self._terminal = terminal if run.tokenizer else None

    def _ending(self, count: int, *, halted: bool = False) -> Outcome:
        """The outcome of a stretch that appends `count` tokens, with zeros in their place."""
        length = len(self.tokens) + count
        flags = flagged(full=length == self._positions)
        return Outcome(padded(self.tokens, length), length - 1 - self._cached, halted, flags=flags)

    def expect(self, steps: int) -> Expected | None:
        steps = min(steps, self._positions - len(self.tokens))
        if self._terminal:
            steps = min(steps, self.run.steps + 1, _PRINTED_TOKENS)
        if self.run.halted or not steps or self.tokens.max() >= self._vocabulary:
            return None
        settings = {
            "stop_token": self._stop or 0,
            "stop_token_en": int(self._stop is not None),
            "temperature": self._sampling.temperature,
            "seed": self._sampling.seed,
        }
        outcome = self._ending(steps)
        return Expected(start=self.tokens, steps=steps, outcome=outcome, settings=settings)

    def judge(self, expected: Expected, outcome: Outcome) -> str | None:
        known = len(self.tokens)
        new = outcome.tokens[known:].tolist()
        halts = self._stop in new[: expected.steps]
        due = new.index(self._stop) + 1 if halts else expected.steps
        if len(new) != due:
            return f"the run gave {len(new)} tokens, not {due}"
        right = self._ending(due, halted=halts)
        right.tokens[known:] = new
        return super().judge(replace(expected, outcome=right), replace(outcome, trail=None))

    def describe(self, expected: Expected, outcome: Outcome) -> str:
        return "the run changed the tokens that it was given"

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        new = outcome.tokens[len(self.tokens) :].tolist()
        super().accept(replace(expected, steps=len(new)), outcome)
        self.run.tokens += new
        self.run.halted, self._cached = outcome.halted, len(self.tokens) - 1
        self._print(held="\N{REPLACEMENT CHARACTER}")

    def _print(self, held: str = "") -> None:
        """Prints the new text. A character whose bytes span several tokens decodes as `held` until
        the last has come, and waits until then."""
        if self._terminal:
            text = self.run.spelled().rstrip(held)
            if text.startswith(self.run.printed):
                self._terminal.write(harmless(text.removeprefix(self.run.printed)).encode())
                self.run.printed = text

    def rewind(self) -> None:
        self._cached = 0

    def frames(self) -> Iterator[TextFrame]:
        tokenizer = self.run.tokenizer
        spell = tokenizer.decode if tokenizer else lambda ids: " ".join(map(str, ids))
        yield TextFrame(step=self.run.steps, tokens=self.tokens, spell=spell)

    def result(self) -> TextRun:
        run = self.run
        self._print()
        run.full = not run.mismatch and len(self.tokens) == self._positions
        if run.tokens and run.on != FLOATS:
            logits, noise = self._choices(self._networks.integer_graph)
            self._hold_to_integers((logits + noise).argmax(-1))
            if run.judge == FLOATS and not run.mismatch:
                self._hold_to_floats(logits)
        return run

    def _choices(self, graph: Network) -> tuple[NDArray[Any], NDArray[Any]]:
        """The logits and the noise for each token. One pass over the whole context gives all."""
        vocabulary = self._vocabulary
        # A token outside the vocabulary is wrong in its own step, so what follows does not count.
        context = padded(self.tokens.clip(0, vocabulary - 1), self._positions)
        places = np.arange(len(self.start), len(self.tokens)) - 1
        return graph.logits(context[None])[0, places], self._sampling.noise(places, vocabulary)

    def _hold_to_integers(self, wanted: Tokens) -> None:
        for step, (token, right) in enumerate(zip(self.run.tokens, wanted, strict=True), 1):
            if token != right:
                self.run.fail(step, f"token {token}, where the integer model has {right}")
                break

    def _hold_to_floats(self, integers: NDArray[Any]) -> None:
        run, graph, decoding = self.run, self._networks.float_graph, self._networks.decoding
        assert decoding is not None
        logits, noise = self._choices(graph)
        scores, wanted = logits + noise * decoding.logit_step, log_softmax(logits)
        divergences = divergence(wanted, log_softmax(integers * decoding.logit_step))
        run.kl = max(0.0, float(divergences.mean()))
        for index, (token, row) in enumerate(zip(run.tokens, scores, strict=True)):
            if token == (best := int(row.argmax())):
                continue
            chances = np.exp(wanted[index, [token, best]]).tolist()
            found = Difference(index + 1, token, best, float(row[best] - row[token]), *chances)
            run.differences.append(found)
            if found.margin > 2 * decoding.logit_error:
                bound = f"twice the worst logit error of {decoding.logit_error:.3g}"
                return run.fail(found.step, f"{found}. Its lead is more than {bound}")
        if decoding.kl is None:
            return None
        # Allow for one step with the worst logit error, which would dominate a short run's mean.
        one_step = decoding.logit_error**2 / 2 / len(divergences)
        if run.kl > max(_KL_FACTOR * decoding.kl, _HARMLESS_KL) + one_step:
            problem = (
                f"the run's KL divergence from the float model is {run.kl:.2g}, where the model "
                f"file records {decoding.kl:.2g}; calibrate on text like the prompt"
            )
            run.fail(int(divergences.argmax()) + 1, problem)
        return None
