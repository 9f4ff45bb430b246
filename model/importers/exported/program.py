"""Traces a module into PyTorch's core ops, and records the line of user code behind each op."""

import inspect
import logging
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import takewhile
from keyword import iskeyword
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.fx import Node
from torch.fx.traceback import annotate, preserve_node_meta
from torch.overrides import TorchFunctionMode

from loopwire.machines.errors import LoopwireError
from loopwire.machines.user_code import authors_line, blamed

_TRANSFORMER_FILE = inspect.getfile(nn.Transformer)


class TracedModule(NamedTuple):
    tokens: Node
    constants: dict[Node, Tensor]
    result: Node


def returned_tensors(result: Any) -> list[Tensor]:
    """The tensors that a module returned. If it calls one of them `logits`, only that one."""
    if isinstance(result, Mapping):
        result = result.get("logits", list(result.values()))
    result = getattr(result, "logits", result)
    parts = result if isinstance(result, tuple | list) else [result]
    return [part for part in parts if isinstance(part, Tensor)]


class Logits(nn.Module):
    """Wraps a module so that it takes `[1, positions]` tokens and returns only its logits."""

    def __init__(self, inner: nn.Module, positions_first: bool = False) -> None:
        super().__init__()
        self.inner, self.positions_first = inner, positions_first

    def forward(self, tokens: Tensor) -> Tensor:
        result = self.inner(tokens.T if self.positions_first else tokens)
        count = tokens.shape[1]
        whole = (count, 1) if self.positions_first else (1, count)
        shapes = whole, (count,), (1, 1), (1,)
        found = [each for each in returned_tensors(result) if each.shape[:-1] in shapes]
        if len(found) != 1:
            raise LoopwireError(
                f"for token ids of shape [1, {count}], the module must return one tensor of shape "
                f"[1, {count}, vocabulary], or name it `logits`; it returns {len(found)}"
            )
        return found[0]


@contextmanager
def plain_layers() -> Iterator[None]:
    """Turn off gradients, warnings, and the fused kernels that hide what `nn.Transformer` does."""
    usual = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(usual)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence `torch.export`, which prints pages of logs when it fails."""
    usual = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stderr(StringIO()), redirect_stdout(StringIO()):
            yield
    finally:
        logging.disable(usual)


class _Tracing(TorchFunctionMode):
    """Intercepts each torch call during an export, to tag it with the user's line that made it."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        callers = list(traceback.walk_stack(inspect.currentframe()))[1:]
        # `nn.Transformer` asks whether its mask's values are causal, which an export cannot know.
        # No is always safe: it then applies the mask as it is.
        if func is Tensor.__bool__ and callers[0][0].f_code.co_filename == _TRANSFORMER_FILE:
            return False
        inside = list(takewhile(lambda caller: caller[0].f_code.co_filename != __file__, callers))
        # By itself, torch records only the lines of methods that are called `forward`.
        with annotate({"line": authors_line(reversed(inside))}):
            return func(*args, **kwargs or {})


class _Traced(nn.Module):
    """What is exported. It calls a wrapper such as `Logits`, but registers only the user's module,
    so that the layers keep their own names."""

    def __init__(self, wrapper: nn.Module) -> None:
        super().__init__()
        self._call = wrapper.forward
        # A layer named by a Python keyword, such as TransformerLens's `in`, breaks the code that
        # torch generates. Such a module stays unregistered, and its weights become nameless
        # constants.
        if not any(iskeyword(part) for name in wrapper.state_dict() for part in name.split(".")):
            self.inner = wrapper.inner

    def forward(self, tokens: Tensor) -> Any:
        with _Tracing():
            return self._call(tokens)


def _explain(cause: str) -> str:
    return "a branch or a size depends on a tensor's values" if "data-dependent" in cause else cause


def export(module: nn.Module, tokens: Tensor) -> TracedModule:
    with blamed("torch.export", _explain), _quiet(), preserve_node_meta():
        table = torch.export.default_decompositions()
        del table[torch.ops.aten.scaled_dot_product_attention.default]
        traced = _Traced(module)
        program = torch.export.export(traced, (tokens,), strict=False).run_decompositions(table)
    signature, tensors = program.graph_signature, {**program.state_dict, **program.constants}
    nodes = {node.name: node for node in program.graph.nodes}
    constants = {
        nodes[spec.arg.name]: tensors[spec.target].detach()
        for spec in signature.input_specs
        if spec.target is not None
    }
    return TracedModule(
        nodes[signature.user_inputs[0]], constants, nodes[signature.user_outputs[0]]
    )


def op_name(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def scope_of(node: Node) -> str:
    """The path of the innermost module that ran the op."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return str(paths[-1]).removeprefix("inner").lstrip(".") if paths else ""


def describe(node: Node) -> str:
    """The op's file, line, name and layer, for an error message."""
    sources = node.meta.get("from_node") or ()
    name = sources[0].target.removeprefix("aten.").partition(".")[0] if sources else op_name(node)
    layer = f" in {scope}" if (scope := scope_of(node)) else ""
    return f"{node.meta.get('custom', {}).get('line', '')}{name}{layer}"
