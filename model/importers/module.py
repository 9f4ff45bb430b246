"""Imports a PyTorch module as a decoder, and checks the graph against the module's own logits."""

import copy
import warnings
from collections.abc import Callable
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from loopwire.machines.errors import LoopwireError
from loopwire.machines.text.machine import Text, require_context
from loopwire.machines.user_code import blamed
from loopwire.model.float_ops import Attention
from loopwire.model.graph import Graph
from loopwire.model.importers.checkpoint import require_parameter_count
from loopwire.model.importers.comparison import compare
from loopwire.model.importers.exported.program import Logits, export, plain_layers
from loopwire.model.importers.exported.translate import Translation, translate


class ImportedModule(NamedTuple):
    graph: Graph
    error: float
    """The largest difference from the module's logits, on random tokens."""


def import_module(
    module: nn.Module, context: int, *, warn: Callable[[str], None] = warnings.warn
) -> ImportedModule:
    """`module` maps token ids `[batch, positions]` to logits. It is left as it is.

    `warn` is told if the module fails on inputs that are shorter than the context.
    """
    require_context(context)
    require_module(module)
    with plain_layers():
        translation, positions_first = _translate_either_layout(module, context)
        error, note = compare(Logits(working_copy(module), positions_first), translation)
    if note:
        warn(note)
    return ImportedModule(translation.graph, error)


def require_module(module: nn.Module) -> None:
    if not isinstance(module, nn.Module):
        raise LoopwireError(f"a {type(module).__name__} is not a torch.nn.Module")
    require_parameter_count(sum(parameter.numel() for parameter in module.parameters()))
    for name, parameter in module.named_parameters():
        if not parameter.isfinite().all():
            raise LoopwireError(f"tensor {name} holds NaN or infinity")


def _translate_either_layout(module: nn.Module, context: int) -> tuple[Translation, bool]:
    """Translate the module, and say whether it takes `[positions, batch]`, as `nn.Transformer` does
    by default, instead of `[batch, positions]`."""
    try:
        return _translate(Logits(working_copy(module)), context), False
    except LoopwireError:
        with suppress(LoopwireError):
            found = _translate(Logits(working_copy(module), positions_first=True), context)
            # Without attention across them, the positions may have been taken for a batch.
            if any(isinstance(op, Attention) for op in found.graph.ops):
                return found, True
        raise


def _translate(source: Logits, context: int) -> Translation:
    tokens = torch.zeros(1, context, dtype=torch.long)
    with blamed(f"running the module on {context:,} tokens"):
        Text(context, source(tokens).shape[-1])
    return translate(export(source, tokens), context)


def working_copy(module: nn.Module) -> nn.Module:
    """A copy of the module in eval mode, in float32 and on the CPU."""
    # `torch.nn.utils.prune` leaves a weight that is computed from others, which `deepcopy` refuses.
    copies: dict[int, Any] = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    with blamed("copying the module"):
        twin = copy.deepcopy(module, copies)
        for part in twin.modules():
            for name, value in vars(part).items():
                if isinstance(value, FunctionType) and value.__closure__:
                    vars(part)[name] = _rebound(value, copies)
        return twin.cpu().float().eval()


def _rebound(function: FunctionType, copies: dict[int, Any]) -> FunctionType:
    """A copy of a closure that refers to the copied layers. `deepcopy` does not copy functions, so
    a lambda would otherwise go on calling the original's layers."""
    contents = (cell.cell_contents for cell in function.__closure__ or ())
    cells = tuple(CellType(copies.get(id(each), each)) for each in contents)
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin
