"""What every op has, whether float or integer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.errors import LoopwireError

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.signedinteger[Any]]

TOKENS = "tokens"
"""The name of a graph's input."""

MEMORY = "memory"
"""The name of the input that cross-attention reads: words as `[batch, cells]` or `[1, cells]`."""


class Shape(NamedTuple):
    """A value is `[batch, rows, width]`; its rows are the last of `positions`.

    `bits` is the signed width of an integer value, and 0 for floats and tokens.
    """

    positions: int
    width: int
    bits: int = 0


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def optional(default: Any) -> Any:
    """A field that a model file leaves out while it has this default. Files from before the
    field existed then still open, and keep their digests."""
    return field(default=default, metadata={"optional": True})


@dataclass(frozen=True, kw_only=True, eq=False)
class Op(ABC):
    """Computes the value called `name` from the values called `inputs`."""

    name: str
    inputs: tuple[str, ...]

    @property
    def wiring(self) -> dict[str, Any]:
        """The arguments with which another op takes this one's place in a graph."""
        return {"name": self.name, "inputs": self.inputs}

    @abstractmethod
    def shape(self, *inputs: Shape) -> Shape:
        """The result's shape. Raises ValueError if the op is malformed or does not fit."""

    @abstractmethod
    def compute(self, *inputs: Array) -> Array:
        """The op's meaning."""

    def trace(self, *inputs: Array) -> dict[str, Array]:
        """The result, and whatever an implementation stores on the way to it, by name."""
        return {self.name: self.compute(*inputs)}


@dataclass(frozen=True, kw_only=True, eq=False)
class Concatenation(Op):
    """Its inputs side by side. This is the same in floats and in integers."""

    def shape(self, *inputs: Shape) -> Shape:
        require(inputs, "has no inputs")
        positions, widths, bits = zip(*inputs, strict=True)
        return Shape(positions[0], sum(widths), max(bits))

    def compute(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, -1)


def unsupported(op: Op, by: str) -> LoopwireError:
    """The error for an op that `by`, such as "the folded engine", does not know."""
    return LoopwireError(f"layer {op.name}: {by} does not support {type(op).__name__} ops")


def common_shape(*inputs: Shape) -> Shape:
    """The shape of an elementwise result."""
    require(len(inputs) == 2, f"takes 2 inputs, not {len(inputs)}")
    require(inputs[0].width == inputs[1].width, "its inputs differ in width")
    return inputs[0]


def matrix_shape(weight: Array, source: Shape) -> Shape:
    """The shape of `source @ weight.T`."""
    require(
        weight.ndim == 2 and weight.size and weight.shape[1] == source.width,
        f"weight {weight.shape} does not take {source.width} inputs",
    )
    return source._replace(width=len(weight))


def require_per_column(array: Array, shape: Shape, what: str) -> None:
    """Biases and scales have one entry per column, or one per position and column."""
    require(
        array.shape in ((shape.width,), (shape.positions, shape.width)),
        f"{what} {array.shape} does not fit {shape.positions} rows of {shape.width}",
    )


def require_partners(partner: Integers, shape: Shape) -> None:
    require(
        partner.shape == (shape.width,) and ((partner >= 0) & (partner < shape.width)).all(),
        "each column needs a partner column",
    )


def for_rows(array: Array, values: Array) -> Array:
    """The part of a per-column array that applies to the rows that `values` holds."""
    return array[-values.shape[-2] :] if array.ndim == 2 else array


def matmul(rows: Array, weight: Array) -> Array:
    """`rows @ weight.T` as one BLAS call, however many batch axes there are.

    The result lies in memory column by column, and elementwise ops keep that order. NumPy's inner
    loops then run over a whole batch rather than one short row, which is several times faster.
    """
    product: Array = weight @ rows.reshape(-1, rows.shape[-1]).T
    return product.T.reshape(*rows.shape[:-1], -1)


def look_up(table: Array, indices: Array) -> Array:
    """`table[indices]` in the memory order of `indices`. Past its end, its last entry."""
    axes = np.argsort(indices.strides)[::-1]
    found: Array = table.take(indices.transpose(axes), mode="clip")
    return found.transpose(np.argsort(axes))
