"""How far a decoder's next-token probabilities are from the float model's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.text.probabilities import divergence, log_softmax
from loopwire.model.graph import Graph
from loopwire.model.op import Array

_PART_TOKENS = 1024
_PART_LOGITS = 1 << 23
_NEGLIGIBLE = -30.0
"""Log-probabilities are clamped to this, because a banned token's may be arbitrarily low."""


@dataclass(frozen=True, kw_only=True)
class TextComparison:
    """An integer decoder's predictions against the float model's, as `[contexts, positions]`."""

    divergences: Array
    changed: Array
    """Whether the two disagree on the likeliest token."""
    losses: Array
    """By how much the log-probability of the text's next token fell. The last position has none."""
    errors: Array
    """The largest error of a log-probability."""

    @classmethod
    def join(cls, parts: list["TextComparison"]) -> "TextComparison":
        names = vars(parts[0])
        return cls(**{name: np.vstack([vars(part)[name] for part in parts]) for name in names})

    @property
    def kl(self) -> float:
        return max(0.0, float(self.divergences.mean()))

    @property
    def perplexity_ratio(self) -> float:
        return float(np.exp(self.losses.mean()))


class Yardstick:
    """Fixed contexts on which integer models are compared with the float model. With `kept`, the
    float model's probabilities are cached between comparisons."""

    def __init__(self, graph: Graph, contexts: Tokens, *, kept: bool = False) -> None:
        size = max(1, min(_PART_TOKENS, _PART_LOGITS // graph.vocabulary) // graph.positions)
        self.contexts = contexts
        self._parts = [contexts[start : start + size] for start in range(0, len(contexts), size)]

        def wanted(index: int) -> Array:
            return log_softmax(graph.batch_logits(self._parts[index]))

        self._wanted = cache(wanted) if kept else wanted

    def parts(self, logits_of: Callable[[Tokens], Array]) -> Iterator[TextComparison]:
        for index, tokens in enumerate(self._parts):
            wanted, found = self._wanted(index), log_softmax(logits_of(tokens))
            errors = np.maximum(found, _NEGLIGIBLE) - np.maximum(wanted, _NEGLIGIBLE)
            yield TextComparison(
                divergences=divergence(wanted, found),
                changed=wanted.argmax(-1) != found.argmax(-1),
                losses=-np.take_along_axis(errors[:, :-1], tokens[:, 1:, None], -1)[..., 0],
                errors=np.abs(errors).max(-1),
            )

    def compare(self, logits_of: Callable[[Tokens], Array]) -> TextComparison:
        return TextComparison.join(list(self.parts(logits_of)))
