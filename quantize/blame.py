"""Finds the layer whose rounding does the most harm to the logits."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.model.graph import Graph
from loopwire.model.op import Array, Op
from loopwire.quantize.formats import Format


class Rounded(Protocol):
    """An integer graph, with the format that maps each of its values back to real numbers."""

    @property
    def graph(self) -> Graph: ...

    @property
    def formats(self) -> Mapping[str, Format]: ...


class Traced(Protocol):
    """A graph bound to some inputs, so that it can be run op by op."""

    def trace(self) -> dict[str, Array]:
        """Every value, by name."""

    def compute(self, op: Op, values: dict[str, Array]) -> Array:
        """The result of one op, given the values before it. `op` may come from another graph with
        the same names and inputs, such as the integer version of this one."""


Tracer = Callable[[Graph], Traced]
"""Binds any graph to one fixed set of inputs."""


class _OnTokens(NamedTuple):
    graph: Graph
    tokens: Tokens

    def trace(self) -> dict[str, Array]:
        return self.graph.trace(self.tokens)

    def compute(self, op: Op, values: dict[str, Array]) -> Array:
        return op.compute(*self.graph.arguments(op, values))


def tracer_of(tokens: Tokens) -> Tracer:
    return partial(_OnTokens, tokens=tokens)


def rounded_inputs(
    op: Op, formats: Mapping[str, Format], exact: dict[str, Array]
) -> dict[str, Array]:
    """The inputs of an integer op, made by rounding the float graph's values."""
    return {n: formats[n].encode(exact[n]) if n in formats else exact[n] for n in op.inputs}


def logit_errors(graph: Graph, conversion: Rounded, tracer: Tracer) -> dict[str, float]:
    """For each op of a prepared graph, the logits' RMS error when only that op runs in integers."""
    (logits,), traced = graph.head.inputs, tracer(graph)
    exact, formats, errors = traced.trace(), conversion.formats, {}
    for index, op in enumerate(conversion.graph.ops[:-1]):
        integers = traced.compute(op, rounded_inputs(op, formats, exact))
        values = exact | {op.name: formats[op.name].decode(integers)}
        for place, later in enumerate(graph.ops[index + 1 : -1], index + 1):
            values = graph.read_after(place, values | {later.name: traced.compute(later, values)})
        errors[op.name] = float(np.sqrt(np.mean((values[logits] - exact[logits]) ** 2)))
    return errors


def worst_layer(graph: Graph, conversion: Rounded, failures: Tracer) -> str:
    errors = logit_errors(graph, conversion, failures)
    return max(errors, key=errors.__getitem__)
