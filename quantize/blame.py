"""Which layer's rounding does the most harm."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from loopwire.machines.machine import Tokens
from loopwire.model.graph import Graph
from loopwire.model.op import Array, Op
from loopwire.model.packed import Packed
from loopwire.quantize.formats import Format

_STATES = 16


class Rounded(Protocol):
    """An integer graph, and what its values stand for."""

    @property
    def graph(self) -> Graph: ...

    @property
    def formats(self) -> Mapping[str, Format]: ...


def rounded_inputs(
    op: Op, formats: Mapping[str, Format], exact: dict[str, Array]
) -> dict[str, Array]:
    """What an integer op reads, made from a float graph's values."""
    return {n: formats[n].encode(exact[n]) if n in formats else exact[n] for n in op.inputs}


def _errors(
    graph: Graph,
    conversion: Rounded,
    exact: dict[str, Array],
    compute: Callable[[Op, dict[str, Array]], Array],
) -> dict[str, float]:
    (logits,) = graph.head.inputs
    formats = conversion.formats
    errors = {}
    for index, op in enumerate(conversion.graph.ops[:-1]):
        integers = compute(op, rounded_inputs(op, formats, exact))
        values = exact | {op.name: formats[op.name].decode(integers)}
        for place, later in enumerate(graph.ops[index + 1 : -1], index + 1):
            values = graph.read_after(place, values | {later.name: compute(later, values)})
        errors[op.name] = float(np.sqrt(np.mean((values[logits] - exact[logits]) ** 2)))
    return errors


def logit_errors(graph: Graph, conversion: Rounded, states: Tokens) -> dict[str, float]:
    """Per op of a prepared graph, the logits' RMS error when only that op is in integers."""

    def compute(op: Op, values: dict[str, Array]) -> Array:
        return op.compute(*graph.arguments(op, values))

    return _errors(graph, conversion, graph.trace(states), compute)


def packed_logit_errors(packed: Packed, conversion: Rounded) -> dict[str, float]:
    return _errors(packed.graph, conversion, packed.trace(), packed.compute)


def worst_layer(graph: Graph, conversion: Rounded, failures: Tokens) -> str:
    errors = logit_errors(graph, conversion, failures[:_STATES])
    return max(errors, key=errors.__getitem__)
