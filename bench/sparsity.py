"""How sparse a network is."""

import numpy as np

from loopwire.model.integer_ops import Linear


def nonzero_weights(model):
    """In its matrices. The embedding is a table, and does not count."""
    matrices = (op.weight for op in model.integer_graph.ops[1:] if isinstance(op, Linear))
    return int(sum(map(np.count_nonzero, matrices)))
