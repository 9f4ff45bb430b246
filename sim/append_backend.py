"""The one interface behind which a decoder runs: in floats, in integers, on RTL, on a board."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Tokens
from loopwire.machines.text import Text
from loopwire.model.graph import Graph
from loopwire.model.sampling import GREEDY, Sampling


class AppendOutcome(NamedTuple):
    """`tokens` are those generated, with the stop token last if the run `halted`.

    Each token of the context but the last takes a pass, so `passes` counts the prompt's too.
    It is 0 if nothing was generated. `full` says that prompt and tokens fill the context.
    """

    tokens: Tokens
    passes: int
    halted: bool = False
    full: bool = False
    cycles: int | None = None
    """The clocks that hardware spent on the passes."""


class AppendBackend(ABC):
    @abstractmethod
    def decode(
        self, prompt: Tokens, count: int, *, stop: int | None = None, sampling: Sampling = GREEDY
    ) -> AppendOutcome:
        """Append tokens to `prompt` until `stop` is appended, or `count` are, or the context is
        full. Each call starts from an empty cache."""


def passes_needed(graph: Graph, prompt: Tokens, count: int, stop: int | None) -> int:
    """The most passes that `decode` takes. Raises `LoopwireError` if the request is bad."""
    machine = Text(graph.positions, graph.vocabulary)
    machine.prompt(prompt.tolist())
    machine.require_token(stop or 0, "the stop token")
    if count < 0:
        raise LoopwireError(f"a run cannot have {count} steps")
    count = min(count, graph.positions - len(prompt))
    return len(prompt) - 1 + count if count else 0


def padded(graph: Graph, context: Tokens) -> Tokens:
    """The context as the graph's input. No position of a causal graph sees the padding."""
    return np.pad(context, (0, graph.positions - len(context)))
