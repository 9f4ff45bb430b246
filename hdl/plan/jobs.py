"""Defines the job, which is the folded engine's unit of work, and the tensors that jobs
exchange."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np

from loopwire.model.arithmetic import Requantizer
from loopwire.model.fields import Argmax
from loopwire.model.integer_ops import Add, Attention, Linear, Multiply, Norm, Table
from loopwire.model.op import Integers

Segments = tuple[Integers, ...]
"""Some column numbers of a value, in runs. Each run is padded so that the next starts at lane 0."""


class Role(Enum):
    """How a job reads a tensor, which decides where and how the tensor is stored."""

    INPUTS = "inputs"
    NORMALIZED = "normalized"
    """The results of norms and softmaxes, if they have a memory of their own
    (`Options.overlap`)."""
    KEYS = "keys"
    VALUES = "values"
    SIDE = "side"
    """The second operand of a residual sum or of a gate, which bypasses the array."""

    @property
    def memory(self) -> str:
        """The name of the memory that holds tensors of this role. Keys and values share one."""
        return "keys" if self is Role.VALUES else self.value


LEFT_ROLES = Role.INPUTS, Role.NORMALIZED
"""The roles in which a tensor is the left operand of the array."""
CACHED_ROLES = Role.KEYS, Role.VALUES
"""The roles that make up a decoder's KV cache, and so are kept from pass to pass."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Tensor:
    """Some columns of the graph's value called `value`, held in the engine's memories."""

    value: str
    segments: Segments
    bits: int
    left_role: Role = Role.INPUTS


@dataclass(frozen=True, kw_only=True, eq=False)
class Product:
    """A matrix product, `requantizer(left @ right.T)`. Attention's values are not transposed.

    `right` is a tensor in attention, and otherwise the weights. `left` is a tensor too, except in
    the first layer: there it is the op itself, which reads the graph's input from the loop. The
    weights and the requantizer cover all columns of the value, though a job may compute only some.
    """

    left: Tensor | Linear
    right: Tensor | Integers
    right_role: Role | None = None
    requantizer: Requantizer
    picks: bool = False
    """Whether this is an embedding that looks up its token's weights in a memory of their own,
    instead of multiplying the whole matrix by a one-hot vector."""
    op: str = ""
    """The name of the op that this product computes. It is empty for a copy or a rotation."""

    @property
    def depth(self) -> Segments:
        """The columns that are summed over."""
        if isinstance(self.left, Tensor):
            return self.left.segments
        return (np.arange(self.left.weight.shape[1]),)

    @property
    def weight(self) -> Integers | None:
        return None if isinstance(self.right, Tensor) else self.right

    @property
    def per_row(self) -> bool:
        """Whether the bias or the scale differs from one position to the next."""
        return self.requantizer.bias.ndim == 2 or self.requantizer.scale.ndim == 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """One trip through the pipeline, which computes the columns `segments` of the last `rows` rows.

    Each of these stages is optional, and the *row op* is a norm, a softmax or an argmax:

        product -> combine with side -> table -> result -> row op -> row result

    A job without a product feeds its `side` tensor to the later stages unchanged.
    """

    value: str
    segments: Segments
    bits: int
    rows: int
    later_rows: int = 0
    """How many rows at the end are left to a later job. This job's `rows` come just before them."""
    product: Product | None = None
    side: Tensor | None = None
    combine: Add | Multiply | None = None
    table: Table | None = None
    result: Tensor | None = None
    first_segment: int = 0
    """The segment of `result` at which the job starts to write. Each head writes its own."""
    row_op: Norm | Attention | Argmax | None = None
    row_result: Tensor | None = None

    @property
    def op(self) -> str:
        """The op to which reports charge the job's cycles. Ops fused after a product cost none."""
        if self.product is None:
            return self.row_op.name if self.row_op else self.value
        return self.product.op or self.value

    def reads(self) -> Iterator[tuple[Role, Tensor]]:
        """Each stored tensor that the job reads, with the role in which it does."""
        if self.product is not None:
            if isinstance(self.product.left, Tensor):
                yield self.product.left.left_role, self.product.left
            if isinstance(self.product.right, Tensor):
                assert self.product.right_role is not None
                yield self.product.right_role, self.product.right
        if self.side is not None:
            yield Role.SIDE, self.side
