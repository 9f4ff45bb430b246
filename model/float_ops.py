"""The ops that importers produce, and their meaning in float32."""

from dataclasses import dataclass

import numpy as np

from loopwire.model.activations import ACTIVATIONS, CURVE, through_points
from loopwire.model.fields import Field, column_count, embed
from loopwire.model.heads import Heads, head_matmul, merge_heads
from loopwire.model.memory.cells import CellHeads
from loopwire.model.op import (
    Array,
    Concatenation,
    Floats,
    Integers,
    Op,
    Shape,
    common_shape,
    for_rows,
    matmul,
    matrix_shape,
    optional,
    require,
    require_partners,
    require_per_column,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Input(Op):
    """The graph takes a row of `size` real numbers at each position, and no token."""

    size: int

    def shape(self, *inputs: Shape) -> Shape:
        require(self.size > 0, "its rows are empty")
        return inputs[0]._replace(width=self.size)

    def compute(self, *inputs: Array) -> Array:
        return inputs[0].astype(np.float32)


@dataclass(frozen=True, kw_only=True, eq=False)
class Linear(Op):
    """`x @ weight.T + bias`. The bias may differ by position."""

    weight: Floats
    bias: Floats | None = None

    def shape(self, *inputs: Shape) -> Shape:
        (source,) = inputs
        shape = matrix_shape(self.weight, source)
        if self.bias is not None:
            require_per_column(self.bias, shape, "bias")
        return shape

    def compute(self, *inputs: Array) -> Array:
        return self._biased(matmul(inputs[0], self.weight))

    def _biased(self, result: Array) -> Array:
        if self.bias is not None:
            result += for_rows(self.bias, result)
        return result


@dataclass(frozen=True, kw_only=True, eq=False)
class Embed(Linear):
    """A linear map of the tokens' fields. Position embeddings are its bias."""

    fields: tuple[Field, ...]

    def shape(self, *inputs: Shape) -> Shape:
        (tokens,) = inputs
        return super().shape(tokens._replace(width=column_count(self.fields)))

    def compute(self, *inputs: Array) -> Array:
        return self._biased(embed(self.fields, inputs[0], self.weight, self.weight.dtype.type))


@dataclass(frozen=True, kw_only=True, eq=False)
class Norm(Op):
    """LayerNorm if `center`, else RMSNorm."""

    center: bool
    epsilon: float = 1e-5
    gain: Floats | None = None
    bias: Floats | None = None

    def shape(self, *inputs: Shape) -> Shape:
        (source,) = inputs
        require(0 < self.epsilon < np.inf, f"epsilon {self.epsilon} is not a positive number")
        for array in (self.gain, self.bias):
            require(array is None or array.shape == (source.width,), "gain or bias does not fit")
        return source

    def compute(self, *inputs: Array) -> Array:
        (x,) = inputs
        if self.center:
            x = x - x.mean(-1, keepdims=True)
        power = np.einsum("...i,...i->...", x, x)[..., None] / x.shape[-1]
        result: Array = x / np.sqrt(power + self.epsilon)
        if self.gain is not None:
            result *= self.gain
        if self.bias is not None:
            result += self.bias
        return result


@dataclass(frozen=True, kw_only=True, eq=False)
class Attention(Heads):
    """Softmax attention over queries, keys and values, with scores multiplied by `scale`."""

    scale: float

    def shape(self, *inputs: Shape) -> Shape:
        require(0 < self.scale < np.inf, f"scale {self.scale} is not a positive number")
        return super().shape(*inputs)

    def scores(self, query: Array, key: Array) -> Array:
        """From queries and keys that are split by head. A masked key scores minus infinity."""
        scores = head_matmul(query, key.swapaxes(2, 3))
        scores *= self.scale
        if (mask := self.mask(scores)) is not None:
            scores[..., mask] = -np.inf
        return scores

    def compute(self, *inputs: Array) -> Array:
        query, key, value = self.split(*inputs)
        weights = _softmax_weights(self.scores(query, key))
        return merge_heads(head_matmul(weights, value) / weights.sum(-1, keepdims=True))


@dataclass(frozen=True, kw_only=True, eq=False)
class CrossAttention(CellHeads):
    """Softmax attention over all cells of the memory, with scores multiplied by `scale`."""

    key: Floats
    value: Floats
    scale: float

    def shape(self, *inputs: Shape) -> Shape:
        require(0 < self.scale < np.inf, f"scale {self.scale} is not a positive number")
        return super().shape(*inputs)

    def shares(self, scores: Array) -> Array:
        weights = _softmax_weights(scores * self.scale)
        return np.asarray(weights / weights.sum(-1, keepdims=True))

    def compute(self, *inputs: Array) -> Array:
        query, memory = inputs
        return self.attend(query, memory, np.float32)


def _softmax_weights(scores: Array) -> Array:
    """`exp(scores - row maximum)`, in place."""
    scores -= scores.max(-1, keepdims=True)
    # Subnormal floats are slow, and weigh nothing.
    return np.asarray(np.exp(np.maximum(scores, -60, out=scores), out=scores))


class Concat(Concatenation):
    """Its inputs side by side."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Table(Op):
    """An activation function, by its name in `ACTIVATIONS`. Any other is a `CURVE`."""

    function: str
    points: Floats | None = optional(None)
    """Of a curve, as `[2, count]`: rising inputs, and their results."""

    def shape(self, *inputs: Shape) -> Shape:
        (source,) = inputs
        if (points := self.points) is None:
            require(self.function in ACTIVATIONS, f"unknown function {self.function!r}")
        else:
            require(self.function == CURVE, f"only a {CURVE} has points")
            paired = points.ndim == 2 and len(points) == 2 and points.size >= 4
            require(paired and (np.diff(points[0]) > 0).all(), "its points make no curve")
        return source

    def compute(self, *inputs: Array) -> Array:
        if self.points is not None:
            return through_points(self.points, inputs[0])
        return ACTIVATIONS[self.function](inputs[0])


@dataclass(frozen=True, kw_only=True, eq=False)
class Add(Op):
    def shape(self, *inputs: Shape) -> Shape:
        return common_shape(*inputs)

    def compute(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0] + inputs[1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Multiply(Op):
    def shape(self, *inputs: Shape) -> Shape:
        return common_shape(*inputs)

    def compute(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0] * inputs[1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Rotate(Op):
    """Rotary positions: `x * cos + x[partner] * sin`. The sign of each pair is in `sin`."""

    partner: Integers
    cos: Floats
    sin: Floats

    def shape(self, *inputs: Shape) -> Shape:
        (source,) = inputs
        require_partners(self.partner, source)
        require_per_column(self.cos, source, "cos")
        require_per_column(self.sin, source, "sin")
        return source

    def compute(self, *inputs: Array) -> Array:
        (x,) = inputs
        return np.asarray(x * for_rows(self.cos, x) + x[..., self.partner] * for_rows(self.sin, x))
