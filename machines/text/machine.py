"""Text as a machine. It has no interpreter, and its programs are prompts.

A decoder is an ordinary graph with `positions` tokens of context. All its attention is causal and
it has logits at every position, so row `n` decides token `n + 1` from tokens 0 to `n` alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Machine
from loopwire.machines.networks import Networks
from loopwire.machines.referee import Referee
from loopwire.machines.run import FLOATS, INTEGERS, Run
from loopwire.machines.terminal import Terminal
from loopwire.machines.text.loop import AppendLoop
from loopwire.machines.text.referee import TextReferee, TextRun
from loopwire.machines.text.tokenizer import Tokenizer
from loopwire.machines.token_file import parse_tokens

MIN_CONTEXT, MAX_CONTEXT = 2, 4096
MIN_VOCABULARY, MAX_VOCABULARY = 3, 1 << 16

_TRIED_TOKENS = 4
_NO_STOP = -1


def require_context(context: int) -> None:
    if type(context) is not int or not MIN_CONTEXT <= context <= MAX_CONTEXT:
        raise LoopwireError(f"a context has {MIN_CONTEXT} to {MAX_CONTEXT:,} tokens, not {context}")


@dataclass(frozen=True)
class Text(Machine):
    """`positions` is the context: the most tokens that a pass reads."""

    positions: int
    vocabulary: int

    def __post_init__(self) -> None:
        require_context(self.positions)
        if not MIN_VOCABULARY <= self.vocabulary <= MAX_VOCABULARY:
            raise LoopwireError(
                f"a vocabulary has {MIN_VOCABULARY} to {MAX_VOCABULARY:,} tokens, "
                f"not {self.vocabulary:,}"
            )

    name = "text"
    steps_are = "tokens"
    samples = True
    loop = AppendLoop()

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        """Full contexts of any tokens."""
        return rng.integers(self.vocabulary, size=(count, self.positions))

    def _require_token(self, token: int, what: str) -> None:
        if not 0 <= token < self.vocabulary:
            raise LoopwireError(f"{what} is {token}; token ids are 0 to {self.vocabulary - 1}")

    def referee(
        self,
        program: str | Sequence[int] | Path | None,
        networks: Networks,
        *,
        prompt: str | None = None,
        text: str | None = None,
        stop: int | None = None,
        temperature: float = 0.0,
        seed: int = 0,
        terminal: Terminal | None = None,
    ) -> TextReferee:
        """A program is token ids, or words for the tokenizer. The command line instead gives ids
        such as "0,5,2" as `prompt`, or words as `text`. With none of the three, the text begins at
        the model's start token. `stop` is the token that ends the run: by default the model's end
        token, and none if -1. Words go to the `terminal` as they come."""
        decoding, tokenizer = networks.decoding, None
        assert decoding is not None
        start = [] if decoding.start_token is None else [decoding.start_token]
        sources = sum(each is not None for each in (program, prompt, text))
        if start and not sources:
            program, sources = "" if decoding.tokenizer else start, 1
        stop = decoding.end_token if stop is None else None if stop == _NO_STOP else stop
        if isinstance(program, Path) or sources != 1:
            raise LoopwireError(
                "a text model takes no program, but either --prompt 0,5,2 or --text WORDS"
            )
        given = program if text is None else text
        if given is None:
            given = parse_tokens(prompt or "", self.vocabulary, "--prompt")
        elif isinstance(given, str):
            tokenizer = Tokenizer(decoding.tokenizer)
            given = tokenizer.encode(given) or start
        if not 1 <= len(given) <= self.positions:
            raise LoopwireError(
                f"a prompt has 1 to {self.positions:,} tokens, the model's context, "
                f"not {len(given):,}"
            )
        for index, token in enumerate(given, 1):
            self._require_token(token, f"the prompt's token {index}")
        self._require_token(stop or 0, "the stop token")
        marks = decoding.start_token, decoding.end_token
        run = TextRun(prompt=[*map(int, given)], tokenizer=tokenizer, marks=marks, judge=FLOATS)
        sampling = decoding.sampling(temperature, seed)
        return TextReferee(run, networks, self.positions, stop, sampling, terminal)

    def trials(self, networks: Networks, length: int) -> list[tuple[Referee[Run], int]]:
        """Sampled tokens, with as much noise as the logits have spread, so that both decide."""
        decoding, context = networks.decoding, self.sample(np.random.default_rng(0), 1)
        assert decoding is not None
        spread = float(networks.integer_graph.logits(context).std()) * decoding.logit_step
        run = TextRun(prompt=[context.item(0)], judge=INTEGERS)
        sampling = decoding.sampling(spread, 1)
        return [(TextReferee(run, networks, self.positions, None, sampling), _TRIED_TOKENS)]
