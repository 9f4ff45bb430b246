"""A PyTorch module as a decoder's graph, checked against the module's own logits."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from loopwire.machines.errors import CheckFailed, LoopwireError
from loopwire.machines.text import Text, require_context
from loopwire.model.graph import Graph
from loopwire.model.importers.checkpoint import require_size
from loopwire.model.importers.exported.program import Logits, blamed, export, plain_layers
from loopwire.model.importers.exported.translate import Translation, translate

TOLERANCE = 1e-3
"""How far a logit may be from the module's, as a share of the largest."""

_CHECKED_POSITIONS = 256
_PREFIXES = 8


class Imported(NamedTuple):
    graph: Graph
    error: float
    """The largest difference from the module's logits, on random tokens."""


def import_module(module: nn.Module, context: int) -> Imported:
    """`module` maps token ids `[batch, positions]` to logits. It is left as it is."""
    require_context(context)
    if not isinstance(module, nn.Module):
        raise LoopwireError(f"a {type(module).__name__} is not a torch.nn.Module")
    require_size(sum(parameter.numel() for parameter in module.parameters()))
    for name, parameter in module.named_parameters():
        if not parameter.isfinite().all():
            raise LoopwireError(f"tensor {name} holds NaN or infinity")
    tokens = torch.zeros(1, context, dtype=torch.long)
    with plain_layers():
        with blamed(f"running the module on {context:,} tokens"):
            source = Logits(copy.deepcopy(module)).cpu().float().eval()
            Text(context, source(tokens).shape[-1])
        translation = translate(export(source, tokens), context)
        return Imported(translation.graph, _compare(source, translation))


def _compare(source: Logits, translation: Translation) -> float:
    graph, rng = translation.graph, np.random.default_rng(0)
    count = -(-_CHECKED_POSITIONS // graph.positions) if not translation.last_only else 2
    worst = 0.0
    for tokens in rng.integers(graph.vocabulary, size=(count, 1, graph.positions)):
        found, ids = torch.from_numpy(graph.batch_logits(tokens)[0]), torch.from_numpy(tokens)
        with blamed("running the module"):
            if translation.last_only:
                ends = np.unique(np.linspace(1, graph.positions, _PREFIXES).astype(int))
                found = found[ends - 1]
                wanted = torch.stack([source(ids[:, :end]).flatten() for end in ends])
            else:
                wanted = source(ids).reshape(found.shape)
        if translation.normalized:
            found = found.log_softmax(-1)
        error, largest = float((found - wanted).abs().max()), float(wanted.abs().max())
        if not error <= TOLERANCE * largest:
            raise CheckFailed(
                f"the imported graph's logits differ from the module's by {error:.3g}, where the "
                f"largest is {largest:.3g}; the module must be a fixed function of its tokens, "
                "in float32"
            )
        worst = max(worst, error)
    return worst
