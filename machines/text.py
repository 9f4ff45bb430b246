"""Text: each pass appends one token to a context. The only rule is what the network computes.

A decoder is an ordinary graph with `positions` tokens of context. All its attention is causal and
it has logits at every position, so row `n` decides token `n + 1` from tokens 0 to `n` alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Guard, Tokens
from loopwire.machines.sweep import Sweep

MIN_CONTEXT, MAX_CONTEXT = 2, 4096
MIN_VOCABULARY, MAX_VOCABULARY = 3, 1 << 16

_NO_INTERPRETER = (
    "a text model has no interpreter; `quantize` reports how often it agrees with the float model"
)


def require_context(context: int) -> None:
    if type(context) is not int or not MIN_CONTEXT <= context <= MAX_CONTEXT:
        raise LoopwireError(f"a context has {MIN_CONTEXT} to {MAX_CONTEXT:,} tokens, not {context}")


@dataclass(frozen=True)
class Text:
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

    @property
    def guards(self) -> tuple[Guard, ...]:
        return ()

    def step(self, states: Tokens) -> Tokens:
        raise LoopwireError(_NO_INTERPRETER)

    def sweeps(self) -> tuple[Sweep, ...]:
        raise LoopwireError(_NO_INTERPRETER)

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        """Full contexts of any tokens."""
        return rng.integers(self.vocabulary, size=(count, self.positions))

    def require_token(self, token: int, what: str) -> None:
        if not 0 <= token < self.vocabulary:
            raise LoopwireError(f"{what} is {token}; token ids are 0 to {self.vocabulary - 1}")

    def prompt(self, tokens: Sequence[int]) -> Tokens:
        """The tokens, if they can start a run."""
        if not 1 <= len(tokens) <= self.positions:
            raise LoopwireError(
                f"a prompt has 1 to {self.positions:,} tokens, the model's context, "
                f"not {len(tokens):,}"
            )
        for index, token in enumerate(tokens, 1):
            self.require_token(token, f"the prompt's token {index}")
        return np.array(tokens, np.int64)
