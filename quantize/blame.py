"""Which layer's rounding does the most harm."""

from collections.abc import Callable

import numpy as np

from loopwire.machines.machine import Tokens
from loopwire.model.graph import Graph
from loopwire.model.op import Array, Op
from loopwire.model.packed import Packed
from loopwire.quantize.convert import Conversion

_STATES = 16


def _errors(
    graph: Graph,
    conversion: Conversion,
    exact: dict[str, Array],
    compute: Callable[[Op, dict[str, Array]], Array],
) -> dict[str, float]:
    (logits,) = graph.head.inputs
    formats = conversion.formats
    integers = exact | {name: formats[name].encode(exact[name]) for name in formats}
    errors = {}
    for index, op in enumerate(conversion.graph.ops[:-1]):
        values = exact | {op.name: formats[op.name].decode(compute(op, integers))}
        for later in graph.ops[index + 1 : -1]:
            values[later.name] = compute(later, values)
        errors[op.name] = float(np.sqrt(np.mean((values[logits] - exact[logits]) ** 2)))
    return errors


def logit_errors(graph: Graph, conversion: Conversion, states: Tokens) -> dict[str, float]:
    """Per op of a prepared graph, the logits' RMS error when only that op is in integers."""

    def compute(op: Op, values: dict[str, Array]) -> Array:
        return op.compute(*graph.arguments(op, values))

    return _errors(graph, conversion, graph.trace(states), compute)


def packed_logit_errors(packed: Packed, conversion: Conversion) -> dict[str, float]:
    return _errors(packed.graph, conversion, packed.trace(), packed.compute)


def worst_layer(graph: Graph, conversion: Conversion, failures: Tokens) -> str:
    errors = logit_errors(graph, conversion, failures[:_STATES])
    return max(errors, key=errors.__getitem__)
