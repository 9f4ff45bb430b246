"""Runs an exported program op by op, and so builds a graph.

An op that does not depend on the tokens is simply computed. Any other goes to its rule. If it has
none, the ops since the last recognized tensor are probed together as one function.
"""

import operator
from collections import ChainMap, Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from loopwire.machines.errors import LoopwireError
from loopwire.model.fields import Argmax, Field
from loopwire.model.float_ops import Embed
from loopwire.model.graph import Graph
from loopwire.model.importers.exported import probing
from loopwire.model.importers.exported.affine import Affine, Unsupported
from loopwire.model.importers.exported.algebra import Algebra
from loopwire.model.importers.exported.builder import Builder
from loopwire.model.importers.exported.program import TracedModule, describe, op_name, scope_of
from loopwire.model.importers.exported.rules import MATRIX_OPS, SHAPE_ONLY_OPS, NotAlone, Rules
from loopwire.model.op import TOKENS

_UNKNOWN = "is no part of a norm, an activation or attention that Loopwire supports"


class _Unknown(NamedTuple):
    """A tensor that is not recognized yet, but may be an intermediate result of a norm or an
    activation. `origin` is the first unrecognized op behind it, and `inputs` are its own op's
    inputs."""

    origin: Node
    inputs: "dict[Node, _Live]"


@dataclass(frozen=True)
class _Live:
    """A result that depends on the tokens. `sources` are the recognized tensors from each of which
    it can be computed alone, the latest last."""

    value: Any
    sources: dict[Node, Affine]


class Translation(NamedTuple):
    graph: Graph
    last_only: bool
    """Whether the module returns only the logits of its last position."""
    ending: str | None
    """`_softmax` or `_log_softmax`, if that is the module's last op. The graph leaves it out."""


def translate(program: TracedModule, positions: int) -> Translation:
    result, ending = program.result, None
    if op_name(result) in ("_softmax", "_log_softmax"):
        ending = op_name(result)
        (result,) = result.all_input_nodes
    ids = Affine.of(TOKENS, torch.arange(positions)[None], torch.tensor(0))
    translator = Translator(program, Rules(Algebra(Builder(), positions)), ids)
    logits = translator.run(result)
    algebra, vocabulary = translator.algebra, logits.shape[-1]
    with refusing(result):
        layout, name = algebra.layout(logits), algebra.value(logits)
    algebra.builder.scope = ""
    fields = (Field(size=vocabulary),)
    ops = algebra.builder.finish(algebra.builder.emit(Argmax, 1, name, fields=fields))
    for op in ops:
        if isinstance(op, Embed) and op.fields != fields:
            raise LoopwireError(
                f"the module gives {vocabulary:,} logits for a position, but {op.name} has "
                f"{op.fields[0].size:,} tokens; it must map token ids to their logits"
            )
    graph = Graph(positions=positions, vocabulary=vocabulary, ops=ops)
    return Translation(graph, last_only=layout.count == 1, ending=ending)


@contextmanager
def refusing(node: Node) -> Iterator[None]:
    """Turns `Unsupported` into an error that names the op and the line of the user's code."""
    try:
        yield
    except Unsupported as problem:
        raise LoopwireError(f"{describe(node)} {problem}") from problem


def _needed(result: Node) -> list[Node]:
    needed = {result}
    for node in reversed(result.graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in result.graph.nodes if node in needed]


def _call(node: Node, argument: Any) -> Any:
    assert callable(node.target)
    return node.target(*map_arg(node.args, argument), **map_arg(node.kwargs, argument))


class Translator:
    def __init__(self, program: TracedModule, rules: Rules, given: Affine) -> None:
        self.algebra, self._rules = rules.algebra, rules
        self._constants: dict[Node, Any] = dict(program.constants)
        is_real = program.tokens.meta["val"].is_floating_point()
        self._live = {program.tokens: _Live(given, {program.tokens: given} if is_real else {})}

    def run(self, result: Node) -> Affine:
        nodes = _needed(result)
        unread = Counter(source for node in nodes for source in node.all_input_nodes)
        for node in (node for node in nodes if node.op == "call_function"):
            self.algebra.builder.scope = scope_of(node)
            with refusing(node):
                self._visit(node)
            unread.subtract(node.all_input_nodes)
            self._live = {n: live for n, live in self._live.items() if unread[n] or n is node}
        if result not in self._live:
            raise LoopwireError("the module's result does not depend on its tokens")
        with refusing(result):
            logits: Affine = self._settled(result, self._live[result])
        return logits

    def _visit(self, node: Node) -> None:
        name = op_name(node)
        inputs = {n: self._live[n] for n in node.all_input_nodes if n in self._live}
        if name.startswith(("rand", "bernoulli", "normal", "uniform")) or "dropout" in name:
            raise Unsupported("is random in eval mode too")
        if not inputs:
            self._constants[node] = _call(node, self._constants.__getitem__)
        elif name in SHAPE_ONLY_OPS:
            like = node.meta["val"]
            fill = node.args[1] if name == "full_like" else name == "ones_like"
            self._constants[node] = torch.full(like.shape, fill, dtype=like.dtype)  # type: ignore[arg-type]
        else:
            common = {
                source: tensor
                for source, tensor in next(iter(inputs.values())).sources.items()
                if name not in MATRIX_OPS
                and all(source in each.sources for each in inputs.values())
            }
            value = self._translate(node, inputs, common)
            own = {node: value} if isinstance(value, Affine) else {}
            self._live[node] = _Live(value, common | own)

    def _translate(self, node: Node, inputs: dict[Node, _Live], sources: dict[Node, Affine]) -> Any:
        values = {name: each.value for name, each in inputs.items()}
        origin = next((each.origin for each in values.values() if isinstance(each, _Unknown)), None)
        if origin is None:
            with suppress(NotAlone):
                return self._apply(node, values)
        unknown = _Unknown(origin or node, inputs)
        if not sources:
            return self._settled(node, _Live(unknown, sources))
        return self._recognize(node, *list(sources.items())[-1]) or unknown

    def _apply(self, node: Node, values: dict[Node, Any]) -> Any:
        argument = ChainMap(values, self._constants).__getitem__
        if node.target is operator.getitem:
            return _call(node, argument)
        assert callable(node.target)
        args, kwargs = map_arg(node.args, argument), map_arg(node.kwargs, argument)
        return self._rules.apply(op_name(node), node.target, args, kwargs)

    def _settled(self, node: Node, live: _Live) -> Any:
        """The symbolic form of a tensor that is needed now.

        If it is still unknown, it was no norm or named activation. It is then fitted as a curve of
        its latest source. Failing that, its inputs are settled in the same way and its own op is
        applied.
        """
        if not isinstance(live.value, _Unknown):
            return live.value
        origin, inputs = live.value
        for source, tensor in list(live.sources.items())[-1:]:
            is_activation = tensor.values[0] in self.algebra.builder.ops
            function = self._function(node, source) if is_activation else None
            if function and (points := probing.find_curve(function, tensor.shape)) is not None:
                self.algebra.builder.scope = scope_of(node)
                return self.algebra.curve(tensor, points)
        values = {name: self._settled(name, each) for name, each in inputs.items()}
        self.algebra.builder.scope = scope_of(node)
        try:
            return self._apply(node, values)
        except NotAlone:
            raise LoopwireError(f"{describe(origin)} {_UNKNOWN}") from None

    def _function(self, node: Node, source: Node) -> probing.Function | None:
        """The ops from `source` to `node` as a function, if both are floats of the same shape."""
        given, result = source.meta["val"], node.meta["val"]
        if not isinstance(result, Tensor) or result.shape != given.shape:
            return None
        if not (given.is_floating_point() and result.is_floating_point()):
            return None

        def function(probe: Tensor) -> Tensor:
            replayed: Tensor = self._replay(node, {source: probe})
            return replayed

        return function

    def _recognize(self, node: Node, source: Node, tensor: Affine) -> Affine | None:
        """The symbolic result of `node`, if the ops from `source` to it are a known activation, a
        norm or a softmax."""
        if not (function := self._function(node, source)):
            return None
        if activation := probing.find_activation(function, tensor.shape):
            return self.algebra.activation(tensor, activation.function).scaled(activation.factor)
        if norm := probing.find_norm(function, tensor.shape):
            return self.algebra.norm(tensor, norm)
        are_scores = tensor.values[0] not in self.algebra.builder.ops
        if are_scores and (mask := probing.find_softmax(function, tensor.shape)) is not None:
            return self._rules.attender.softmax(tensor.shifted(mask), -1)
        return None

    def _replay(self, node: Node, known: dict[Node, Any]) -> Any:
        """Compute a node from known tensors. It works in float64, and ignores the module's
        casts."""
        if node not in known:
            if node in self._constants:
                value = self._constants[node]
            else:
                value = _call(node, lambda argument: self._replay(argument, known))
            is_float = isinstance(value, Tensor) and value.is_floating_point()
            if is_float and op_name(node) == "_to_copy" and node not in self._constants:
                value = known[node.all_input_nodes[0]]
            known[node] = value.double() if is_float else value
        return known[node]
