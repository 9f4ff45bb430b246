"""How near an attention head is to choosing another key. The logits show nothing until it does."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Attention
from loopwire.model.op import Array


@dataclass(frozen=True)
class Gap:
    """How far a head's best integer score lies above its second best.

    Rows whose token the step changes use a head differently from rows that only copy their token.
    So each kind of row has a gap of its own, or the narrower one would hide the other.
    """

    graph: Graph
    op: Attention
    head: int
    changing: bool

    def least(self, states: Tokens, successors: Tokens) -> Array:
        """The smallest gap in each state. It is infinite where no row is of this kind."""
        gaps = np.concatenate(self.graph.batches(self._by_row, states))
        changed = (states != successors)[:, -gaps.shape[1] :]
        return np.asarray(np.where(changed == self.changing, gaps, np.inf).min(1))

    @cached_property
    def _alone(self) -> Attention:
        """The op with only this head's scores."""
        scores, head = self.op.scores, [self.head]
        scores = replace(scores, bias=scores.bias[head], scale=scores.scale[head])
        return replace(self.op, heads=1, kv_heads=1, scores=scores)

    def _by_row(self, tokens: Tokens) -> Array:
        inputs = self.op.split(*self.graph.inputs_of(self.op, tokens))
        scores = self._alone.score_keys(*(each[:, self.head] for each in inputs))[:, 0]
        return np.asarray(np.ptp(np.sort(scores)[..., -2:], axis=-1))


def gaps_of(graph: Graph) -> list[Gap]:
    return [
        Gap(graph, op, head, changing)
        for op in graph.ops
        if isinstance(op, Attention)
        for head in range(op.heads)
        for changing in (True, False)
    ]
