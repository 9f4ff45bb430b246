"""A user's inputs and labels, from arrays or from `.npy`, `.npz` and CSV files."""

import math
import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.source import (
    SourceError,
    excerpt,
    numbered_lines,
    read_text,
    refuse_failed_cell,
    require_size,
    within,
)

MAX_TEXT_BYTES, MAX_ARRAY_BYTES = 1 << 28, 1 << 32

_MAGIC = (b"\x93NUMPY", b"PK\x03\x04")
_INPUT_NAMES, _LABEL_NAMES = ("x", "inputs", "input_ids"), ("y", "labels")
_MASK_NAMES = ("mask", "attention_mask")
_DELIMITER = re.compile(r"[;\t]|,(?!.*[;\t])")

Array = NDArray[Any]


class Inputs(NamedTuple):
    """`values` has an input along its first axis. `mask` marks each one's trailing padding."""

    values: Array
    mask: Array | None = None

    @property
    def marks_padding(self) -> bool:
        """Whether the mask is true for padding. An input's first row is never padding."""
        return self.mask is not None and not self.mask.flat[0]

    def lengths(self, rows: int, marks_padding: bool) -> Tokens:
        """How many of each input's rows are not padding."""
        if self.mask is None:
            return np.full(len(self.values), rows)
        if self.mask.shape != (len(self.values), rows):
            wanted = [len(self.values), rows]
            raise LoopwireError(f"the mask has shape {list(self.mask.shape)}, not {wanted}")
        real = (self.mask == 0) == marks_padding
        lengths: Tokens = real.sum(1)
        wrong = (real != (np.arange(rows) < lengths[:, None])).any(1) | (lengths == 0)
        if wrong.any():
            raise LoopwireError(
                f"row {wrong.argmax()}: a mask may hide only the end of an input, and is "
                f"{'true' if marks_padding else 'false'} there, as it was in calibration"
            )
        return lengths


def _is_number(cell: str) -> bool:
    try:
        float(cell.strip().strip('"'))
    except ValueError:
        return False
    return True


def _read_table(path: Path) -> Array:
    """An input per line. A first line with no number in it is taken for the columns' names."""
    lines = {}
    text = read_text(path, MAX_TEXT_BYTES, what="CSV", if_large="; save it as .npy")
    with within(path):
        for number, line in numbered_lines(text):
            refuse_failed_cell(line, number)
            if (content := line.partition("#")[0].strip()).strip(",; \t"):
                lines[number] = content
        found = _DELIMITER.search(next(reversed(lines.values()), ""))
        delimiter = found[0] if found and found[0] != "\t" else None

        def cells(line: str) -> list[str]:
            return [cell.strip() for cell in line.removesuffix(delimiter or "").split(delimiter)]

        if lines and not any(map(_is_number, cells(lines[min(lines)]))):
            del lines[min(lines)]
        if not lines:
            raise LoopwireError("it holds no numbers")
        try:
            joined = ("\t".join(cells(line)) for line in lines.values())
            table = np.loadtxt(joined, delimiter="\t", quotechar='"', ndmin=2)
        except ValueError as error:
            rows = zip(lines, map(cells, lines.values()), strict=True)
            raise _faulty_line(rows) or LoopwireError(str(error)) from None
        if not (finite := np.isfinite(table).all(1)).all():
            raise SourceError([*lines][finite.argmin()], "a value is NaN or infinite")
    return table


def _faulty_line(rows: Iterable[tuple[int, list[str]]]) -> SourceError | None:
    """`rows` has each line's number and its cells."""
    first = width = 0
    for number, row in rows:
        first, width = (first, width) if first else (number, len(row))
        if wrong := [cell for cell in row if not _is_number(cell)]:
            return SourceError(number, f"{excerpt(wrong[0])} is not a number")
        if len(row) != width:
            return SourceError(number, f"{len(row)} values; line {first} has {width}")
    return None


def _read_arrays(path: Path) -> dict[str, Array]:
    """A file is recognized by its content. Only an `.npz` has more than one array."""
    try:
        with path.open("rb") as file:
            is_numpy = file.read(len(_MAGIC[0])).startswith(_MAGIC)
    except OSError:
        is_numpy = False
    if not is_numpy:
        return {"": _read_table(path)}
    with within(path):
        try:
            loaded = np.load(path, mmap_mode="r")
            if isinstance(loaded, np.ndarray):
                require_size(loaded.nbytes, MAX_ARRAY_BYTES, ".npy")
                return {"": np.array(loaded)}
            with loaded:
                size = sum(member.file_size for member in loaded.zip.infolist())
                require_size(size, MAX_ARRAY_BYTES, ".npz", " when unpacked")
                return {name.lower(): np.asarray(array) for name, array in loaded.items()}
        except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile) as error:
            raise LoopwireError(f"NumPy cannot read it as plain numbers: {error}") from None


def _pick(arrays: dict[str, Array], names: Sequence[str], others: Sequence[str]) -> Array:
    candidates = [n for n in names if n in arrays] or [n for n in arrays if n not in others]
    if len(candidates) != 1:
        raise LoopwireError(f"it holds {', '.join(arrays) or 'nothing'}; name one array {names[0]}")
    return arrays[candidates[0]]


def _numbers(given: Any) -> Array:
    try:
        array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except (ValueError, TypeError) as error:
        raise LoopwireError(f"this is no array of numbers: {error}") from None
    if array.dtype.kind not in "biuf" or not array.ndim or not array.size:
        raise LoopwireError(f"an array of {array.dtype} of shape {list(array.shape)} has no rows")
    with np.errstate(over="ignore"):
        finite = np.isfinite(array.astype(np.float32)).reshape(len(array), -1).all(1)
    if not finite.all():
        raise LoopwireError(f"row {finite.argmin()} holds NaN or infinity")
    return array


def blaming(source: Any) -> Any:
    """A context in which errors start with the file's name, if the source is a file."""
    return within(source) if isinstance(source, str | Path) else nullcontext()


def read_inputs(source: Any) -> Inputs:
    """From a file, an array, or a tuple of an array and its mask."""
    arrays = _read_arrays(Path(source)) if isinstance(source, str | Path) else None
    with blaming(source):
        if arrays is not None:
            mask = next((arrays[name] for name in _MASK_NAMES if name in arrays), None)
            source = _pick(arrays, _INPUT_NAMES, _MASK_NAMES + _LABEL_NAMES), mask
        values, mask = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
        return Inputs(_numbers(values), None if mask is None else _numbers(mask))


def shaped(values: Array, shape: Sequence[int]) -> Array:
    """As `[count, *shape]`. Each input may be flat, as in CSV, and a single one may stand alone."""
    if values.shape[1:] not in (tuple(shape), (math.prod(shape),)) and values.shape != tuple(shape):
        raise LoopwireError(
            f"row 0 has shape {list(values.shape[1:])}, but the model takes {list(shape)}"
        )
    return values.reshape(-1, *shape)


def require_ids(values: Array, limit: int, what: str) -> Tokens:
    wrong = ((values < 0) | (values >= limit) | (values % 1 != 0)).reshape(len(values), -1).any(1)
    if wrong.any():
        raise LoopwireError(f"row {wrong.argmax()}: {what} are whole numbers from 0 to {limit - 1}")
    return values.astype(np.int64)


def read_labels(source: Any, count: int, shape: Sequence[int]) -> Tokens:
    """The right class for each of `count` outputs of this shape, whose last axis is the class."""
    arrays = _read_arrays(Path(source)) if isinstance(source, str | Path) else None
    with blaming(source):
        if arrays is not None:
            source = _pick(arrays, _LABEL_NAMES, _MASK_NAMES + _INPUT_NAMES)
        labels, wanted = _numbers(source), (count, *shape[:-1])
        if labels.size != math.prod(wanted):
            raise LoopwireError(f"{labels.size:,} labels do not go with {count:,} inputs")
        classes = max(2, shape[-1]) if shape else 2
        return require_ids(labels.reshape(wanted), classes, "labels")
