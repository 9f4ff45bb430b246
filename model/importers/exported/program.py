"""A module as a program of PyTorch's core ops, and the way back to its author's lines."""

import logging
import re
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from io import StringIO
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.fx import Node

from loopwire.machines.errors import LoopwireError

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_NOT_THE_AUTHORS = (Path(torch.__file__).parent, Path(__file__).parents[1])


class Program(NamedTuple):
    tokens: Node
    constants: dict[Node, Tensor]
    result: Node


class Logits(nn.Module):
    """A module, with the logits picked from whatever it returns."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, tokens: Tensor) -> Tensor:
        result = self.inner(tokens)
        if isinstance(result, Mapping):
            result = result.get("logits", list(result.values()))
        result = getattr(result, "logits", result)
        count = tokens.shape[1]
        found = [
            each
            for each in (result if isinstance(result, tuple | list) else [result])
            if isinstance(each, Tensor) and each.shape[:-1] in ((1, count), (count,), (1, 1), (1,))
        ]
        if len(found) != 1:
            raise LoopwireError(
                f"for token ids of shape [1, {count}], the module must return one tensor of shape "
                f"[1, {count}, vocabulary], or name it `logits`; it returns {len(found)}"
            )
        return found[0]


@cache
def _is_authors(file: str) -> bool:
    return not file.startswith("<") and not any(map(Path(file).is_relative_to, _NOT_THE_AUTHORS))


def _authors_line(frames: Iterable[tuple[str, Any]]) -> str:
    lines = [f"{file}, line {line}: " for file, line in frames if _is_authors(file)]
    return lines[-1] if lines else ""


@contextmanager
def blamed(activity: str) -> Iterator[None]:
    """Whatever the user's code raises becomes one line that says where."""
    try:
        yield
    except LoopwireError:
        raise
    except (Exception, SystemExit) as error:
        frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        place, kind = _authors_line(frames), f"{type(error).__name__}: "
        cause = next(iter(str(error).strip().splitlines()), "")
        if "data-dependent" in cause:
            kind, cause = "", "a branch or a size depends on a tensor's values"
        raise LoopwireError(f"{place}{activity} failed: {kind}{cause}") from error


@contextmanager
def plain_layers() -> Iterator[None]:
    """`nn.Transformer` layers without their fused kernels, nor their look at a mask's values."""
    usual = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    detector = "torch.nn.modules.transformer._detect_is_causal_mask"
    try:
        with patch(detector, lambda mask, is_causal=None, size=None: is_causal is True):
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                yield
    finally:
        torch.backends.mha.set_fastpath_enabled(usual)


@contextmanager
def _quiet() -> Iterator[None]:
    """An export that fails prints pages of its own."""
    usual = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stderr(StringIO()), redirect_stdout(StringIO()):
            yield
    finally:
        logging.disable(usual)


def _frames_inside(tracer: object, stack: traceback.StackSummary) -> traceback.StackSummary:
    inside = takewhile(lambda frame: frame.filename != __file__, reversed(stack))
    kept = [frame for frame in inside if frame.name == "forward" or _is_authors(frame.filename)]
    return traceback.StackSummary.from_list(kept[::-1])


def export(module: Logits, tokens: Tensor) -> Program:
    table = torch.export.default_decompositions()
    del table[torch.ops.aten.scaled_dot_product_attention.default]
    # By itself, torch records only the lines of methods that are called `forward`.
    recorder = "torch.fx.proxy.TracerBase._filter_traceback_frames"
    with blamed("torch.export"), _quiet(), patch(recorder, _frames_inside, create=True):
        program = torch.export.export(module, (tokens,), strict=False).run_decompositions(table)
    signature, tensors = program.graph_signature, {**program.state_dict, **program.constants}
    nodes = {node.name: node for node in program.graph.nodes}
    constants = {
        nodes[spec.arg.name]: tensors[spec.target].detach()
        for spec in signature.input_specs
        if spec.target is not None
    }
    return Program(nodes[signature.user_inputs[0]], constants, nodes[signature.user_outputs[0]])


def op_name(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def scope_of(node: Node) -> str:
    """The path of the innermost module that ran the op."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return str(paths[-1]).removeprefix("inner").lstrip(".") if paths else ""


def describe(node: Node) -> str:
    """The op as its author called it, and where."""
    sources = node.meta.get("from_node") or ()
    name = sources[0].target.removeprefix("aten.").partition(".")[0] if sources else op_name(node)
    layer = f" in {scope}" if (scope := scope_of(node)) else ""
    return f"{_authors_line(_FRAME.findall(node.meta.get('stack_trace') or ''))}{name}{layer}"
