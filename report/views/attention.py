"""Where the heads of an attention op looked, in a float graph or an integer one."""

import numpy as np

from loopwire.model import float_ops
from loopwire.model.graph import Graph
from loopwire.model.heads import Heads
from loopwire.model.op import Array


def attention_weights(graph: Graph, op: Heads, trace: dict[str, Array]) -> Array:
    """As `[input, head, query, key]`. Each query's weights add up to 1."""
    if isinstance(op, float_ops.Attention):
        scores = op.scores(*op.split(*graph.arguments(op, trace))[:2])
        weights = np.exp(scores - scores.max(-1, keepdims=True))
    else:
        merged = trace[f"{op.name}.softmax"]
        weights = merged.reshape(*merged.shape[:2], op.heads, -1).swapaxes(1, 2)
    return np.asarray(weights / np.maximum(weights.sum(-1, keepdims=True), 1e-9))
