"""Makes a module from the user's Python file, and loads its weights from another file."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.errors import LoopwireError
from loopwire.machines.source import within
from loopwire.machines.user_code import create
from loopwire.model.importers.checkpoint import plain_name, read_weights
from loopwire.model.importers.reader import listed
from loopwire.model.op import Array


def create_module(factory: str) -> nn.Module:
    return create(factory, nn.Module, "torch.nn.Module")


def load_weights(module: nn.Module, path: Path) -> list[str]:
    """Load every tensor of the file into the module, as float32. Returns notes for the user."""
    with within(path):
        return _assign(module.float().state_dict(keep_vars=True), read_weights(path))


def _assign(state: dict[str, Tensor], arrays: dict[str, Array]) -> list[str]:
    targets = {plain_name(name): tensor for name, tensor in state.items()}
    # A trainer, such as Lightning's, saves the module as its attribute `model`.
    if all(name.startswith("model.") and name not in targets for name in arrays):
        arrays = {name.removeprefix("model."): array for name, array in arrays.items()}
    masks = [name for name in arrays if name not in targets and _is_causal_mask(arrays[name])]
    arrays = {name: array for name, array in arrays.items() if name not in masks}
    # Tied weights are one tensor under several names, of which a file may hold only one.
    loaded: dict[int, str] = {}
    if extra := [name for name in arrays if name not in targets]:
        lacking = [name for name in targets if name not in arrays]
        hint = f", which wants {listed(lacking)}" if lacking else ""
        raise LoopwireError(f"tensor {listed(extra)} has no place in the module{hint}")
    for name, array in arrays.items():
        target = targets[name]
        if array.shape != target.shape:
            raise LoopwireError(
                f"tensor {name} has shape {list(array.shape)}; the module's is {list(target.shape)}"
            )
        if target.is_floating_point() and target.requires_grad and array.dtype.kind != "f":
            raise LoopwireError(f"tensor {name} cannot be of type {array.dtype}")
        twin = loaded.setdefault(id(target), name)
        if twin != name and not np.array_equal(array, arrays[twin]):
            raise LoopwireError(f"tensors {twin} and {name} differ, but the module ties them")
        target.detach().copy_(torch.from_numpy(array))
    unset = [name for name, target in targets.items() if id(target) not in loaded]
    if missing := [name for name in unset if isinstance(targets[name], nn.Parameter)]:
        raise LoopwireError(f"tensor {listed(missing)} is missing")
    notes = [f"The module has no place for the causal mask {listed(masks)}."] if masks else []
    if unset:
        notes.append(f"The file lacks the buffer {listed(unset)}, so the module's own is used.")
    return notes


def _is_causal_mask(array: Array) -> bool:
    """Whether it is square, with one value up to the diagonal and another above it, of which
    exactly one is zero."""
    if array.ndim < 2 or not array.size or not array.shape[-2] == array.shape[-1] > 1:
        return False
    seen, hidden = array.flat[:2]
    pattern = np.where(np.tri(array.shape[-1], dtype=bool), seen, hidden)
    return bool((seen == 0) != (hidden == 0) and (array == pattern).all())
