"""A file of weights as NumPy arrays, read without running any of it."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.model.op import Array

MAX_PARAMETERS = 1 << 28
TEXT_LAYOUTS = (
    "a llama2.c .bin file, a Hugging Face folder, or any weights with --module FILE.py:FACTORY"
)
LAYOUTS = (
    "Loopwire reads what `loopwire train` writes, the checkpoints of anadim/subleq-transformer and "
    f"jaredef/universal-machine-transformer, and as text {TEXT_LAYOUTS}"
)

_WRAPPERS = re.compile(r"(?:^|(?<=\.))(?:module\.|_orig_mod\.)+")
"""What `DataParallel` and `torch.compile` put into tensor names."""
_STATE_KEYS = ("model_state", "model_state_dict", "state_dict", "model")
_WIDEST_NUMBER_BYTES = 8


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A file's tensors, with floats as float32, and its `config`, which a bare state dict lacks."""

    tensors: dict[str, Array]
    config: dict[str, Any]


def require_parameter_count(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise LoopwireError(f"it has {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}")


def require_finite(tensors: Mapping[str, Array]) -> None:
    for name, array in tensors.items():
        if not np.isfinite(array).all():
            raise LoopwireError(f"tensor {name} holds NaN or infinity")


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise LoopwireError(f"cannot read it: {error.strerror}") from error


def plain_name(name: str) -> str:
    return _WRAPPERS.sub("", name)


def read_checkpoint(path: Path) -> Checkpoint:
    """A checkpoint whose numbers are all finite."""
    saved = _load(path)
    tensors, config = _arrays(saved), saved.get("config", {}) if "model_state" in saved else {}
    if not isinstance(config, dict):
        raise LoopwireError("its model_state and config must be dicts")
    require_finite(tensors)
    return Checkpoint(tensors=tensors, config=config)


def read_weights(path: Path) -> dict[str, Array]:
    """The tensors of a `torch.save`, safetensors or `.npz` file. A mask may hold infinities."""
    return _arrays(_load(path))


def _state_of(saved: dict[Any, Any]) -> dict[Any, Any]:
    """Find the state dict: under a usual key, else the only dict of tensors, else `saved`
    itself."""
    import torch

    if not isinstance(saved.get("model_state", {}), dict):
        raise LoopwireError("its model_state and config must be dicts")
    named = [saved[key] for key in _STATE_KEYS if isinstance(saved.get(key), dict)]
    inner = [
        entry
        for entry in saved.values()
        if isinstance(entry, dict) and entry and all(map(torch.is_tensor, entry.values()))
    ]
    state: dict[Any, Any] = named[0] if named else inner[0] if len(inner) == 1 else saved
    return state


def _arrays(saved: dict[Any, Any]) -> dict[str, Array]:
    import torch

    state = _state_of(saved)
    for name, tensor in state.items():
        if not isinstance(name, str) or not isinstance(tensor, torch.Tensor):
            raise LoopwireError(
                f"its entry {name!r} is not a named tensor; "
                "expected a state dict, bare or under 'model_state'"
            )
    # A view can claim far more elements than the file holds.
    require_parameter_count(sum(tensor.numel() for tensor in state.values()))
    tensors = {plain_name(name): _array(name, tensor) for name, tensor in state.items()}
    if len(tensors) < len(state):
        raise LoopwireError("it holds a tensor twice, with and without a wrapper's prefix")
    return tensors


def _load(path: Path) -> dict[Any, Any]:
    if not (start := first_bytes(path, 64)):
        raise LoopwireError("the file is empty")
    saved: object
    if start[8:9] == b"{":
        saved = _read_safetensors(path)
    elif start.startswith(b"PK") and _first_member(path).endswith(".npy"):
        saved = _read_npz(path)
    else:
        saved = _unpickle(path)
    if not isinstance(saved, dict):
        raise LoopwireError(f"it holds a {type(saved).__name__}, not a dict of weights")
    return saved


def _first_member(path: Path) -> str:
    """The name of a zip file's first member. It is read from the file's start, so that a truncated
    archive is still recognized."""
    with path.open("rb") as file:
        header = file.read(30)
        return file.read(int.from_bytes(header[26:28], "little")).decode(errors="replace")


def _read_safetensors(path: Path) -> Mapping[str, Any]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "torch") as file:
            if "loopwire" in (file.metadata() or {}):
                raise LoopwireError("it is a model file, which is quantized already")
            names = file.keys()
            require_parameter_count(
                sum(int(np.prod(file.get_slice(name).get_shape())) for name in names)
            )
            return {name: file.get_tensor(name) for name in names}
    except SafetensorError as error:
        raise LoopwireError(f"not a whole safetensors file: {error}") from error


def _read_npz(path: Path) -> Mapping[str, Any]:
    import torch

    try:
        with zipfile.ZipFile(path) as archive:
            require_parameter_count(
                sum(each.file_size for each in archive.filelist) // _WIDEST_NUMBER_BYTES
            )
        with np.load(path, allow_pickle=False) as arrays:
            return {
                name: torch.from_numpy(x.astype(np.float32) if x.dtype.kind == "f" else x)
                for name, x in arrays.items()
            }
    except LoopwireError:
        raise
    except Exception as error:  # Damaged bytes surface as almost any exception.
        raise LoopwireError(f"not a whole .npz file of plain numbers: {error}") from error


def _unpickle(path: Path) -> object:
    from argparse import Namespace

    import torch

    # Training scripts often save their arguments, or a NumPy scalar, beside the weights.
    numbers = np.float32(), np.float64(), np.int64()
    plain: list[Any] = [numbers[0].__reduce__()[0], np.dtype, *(type(n.dtype) for n in numbers)]
    allowed = torch.serialization.safe_globals([*plain, Namespace])
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"), allowed:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # Damaged bytes surface as almost any exception.
            found = re.search(r"GLOBAL ([\w.]+)", str(error))
            if found and isinstance(error, pickle.UnpicklingError):
                raise LoopwireError(
                    f"loading it would run code ({found[1]}), so it was not loaded; "
                    "save only the state dict and plain values"
                ) from error
            raise LoopwireError(
                "not a whole PyTorch checkpoint: it is truncated, damaged or another kind of file. "
                f"{LAYOUTS}"
            ) from error


def _array(name: str, tensor: Any) -> Array:
    try:
        array: Array = (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)
    except (TypeError, RuntimeError) as error:
        raise LoopwireError(f"tensor {name} is not a dense array of numbers") from error
    return array
