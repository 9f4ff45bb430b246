"""The ops of PyTorch that only encoders have: convolutions, batch norm and pooling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from loopwire.model.importers.encoder.algebra import EncoderAlgebra
from loopwire.model.importers.exported.affine import NO_POSITION, Affine, Unsupported
from loopwire.model.importers.exported.attention import Attender
from loopwire.model.importers.exported.rules import NotAlone, Rules

Axes = int | Sequence[int] | None


def _along(values: Tensor, tensor: Affine) -> Tensor:
    """Reshape per-channel values so that they broadcast over `[batch, channels, ...]`."""
    return values.view(-1, *[1] * (len(tensor.shape) - 2))


def _batch_norm(
    tensor: Affine,
    gain: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> list[Affine]:
    factor = (variance + epsilon).rsqrt() * (1 if gain is None else gain)
    addend = (0 if bias is None else bias) - mean * factor
    return [tensor.scaled(_along(factor, tensor)).shifted(_along(addend, tensor))]


class EncoderRules(Rules):
    algebra: EncoderAlgebra

    def __init__(self, algebra: EncoderAlgebra) -> None:
        super().__init__(algebra, Attender(algebra, causal=False))
        self._rules |= {
            "convolution": self._convolution,
            "_native_batch_norm_legit_no_training": _batch_norm,
            "unfold": lambda tensor, *rest: tensor.map(lambda plane: plane.unfold(*rest)),
            "mean": self._mean,
            "sum": self._sum,
            "amax": self._maximum,
            "max": lambda *args, **kwargs: [self._maximum(*args, **kwargs)],
            "adaptive_max_pool2d": self._adaptive_maximum,
            "avg_pool2d": lambda tensor, size, *_: self._mean(*self._whole(tensor, size)),
            "max_pool2d_with_indices": lambda tensor, size, *_: [
                self._maximum(*self._whole(tensor, size))
            ],
        }

    def _move(self, name: str, op: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        algebra = self.algebra
        if name == "cat" and any(isinstance(part, Tensor) and part.numel() for part in args[0]):
            parts = [algebra.cut_into_rows(x) if isinstance(x, Affine) else x for x in args[0]]
            joined = super()._move(name, op, (parts, *args[1:]), kwargs)
            if (joined.position == NO_POSITION).any():
                return algebra.with_class_tokens(joined, args[1] if args[1:] else 0)
            return joined
        moved = super()._move(name, op, args, kwargs)
        return algebra.picked(moved) if isinstance(moved, Affine) else moved

    def _convolution(
        self,
        tensor: Affine,
        weight: Tensor,
        bias: Tensor | None,
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int],
        transposed: bool,
        output_padding: Sequence[int],
        groups: int,
    ) -> Any:
        """A convolution whose patches do not overlap is a matrix, with each patch as a row."""
        kernel = list(weight.shape[2:])
        strides = list(stride) * (len(kernel) // len(stride))
        if strides != kernel or any(padding) or max(dilation) > 1 or transposed or groups > 1:
            raise Unsupported(
                "is no patch embedding: its stride must equal its kernel, "
                "with no padding, dilation or groups"
            )
        grid = [size // step for size, step in zip(tensor.shape[2:], kernel, strict=True)]

        def patches(plane: Tensor) -> Tensor:
            for axis, size in enumerate(kernel, 2):
                plane = plane.unfold(axis, size, size)
            return plane.movedim(1, len(kernel) + 1).reshape(1, -1, weight[0].numel())

        rows = self.algebra.project(tensor.map(patches), weight.flatten(1).T[None])
        result = rows.map(lambda plane: plane.reshape(-1, *grid, len(weight)).movedim(-1, 1))
        return result if bias is None else self.algebra.add(result, _along(bias, result))

    def _reduce(
        self, pool: Callable[[Affine], Affine], tensor: Affine, axes: Axes, keep: bool
    ) -> Affine:
        rank = len(tensor.shape)
        listed = [axes] if isinstance(axes, int) else axes or range(rank)
        if not all(isinstance(axis, int) for axis in listed):
            raise NotAlone
        reduced = sorted(axis % rank for axis in listed)
        last = list(range(rank - len(reduced), rank))
        runs = tensor.map(lambda plane: plane.movedim(reduced, last).flatten(last[0]))
        # A reduction within one position is no pooling, but may be part of a norm or a softmax.
        if not self.algebra.spans_positions(runs):
            raise NotAlone
        kept = [1 if axis in reduced else size for axis, size in enumerate(tensor.shape)]
        return pool(runs).map(lambda plane: plane.reshape(kept)) if keep else pool(runs)

    def _mean(self, tensor: Affine, axes: Axes = None, keep: bool = False, **_: Any) -> Affine:
        return self._reduce(self.algebra.mean, tensor, axes, keep)

    def _sum(self, tensor: Affine, axes: Axes = None, keep: bool = False, **_: Any) -> Affine:
        mean = self._mean(tensor, axes, keep)
        return mean.scaled(tensor.shape.numel() // mean.shape.numel())

    def _maximum(self, tensor: Affine, axes: Any = None, keep: bool = False) -> Affine:
        if isinstance(axes, Affine | Tensor):
            raise NotAlone
        return self._reduce(self.algebra.maximum, tensor, axes, keep)

    def _adaptive_maximum(self, tensor: Affine, sizes: Sequence[int]) -> list[Affine]:
        window = [whole // size for whole, size in zip(tensor.shape[-2:], sizes, strict=True)]
        return [self._maximum(*self._whole(tensor, window))]

    @staticmethod
    def _whole(tensor: Affine, window: Sequence[int]) -> tuple[Affine, Axes, bool]:
        """The arguments for `_mean` or `_maximum` that equal a pooling layer with a single
        window."""
        if math.prod(list(window) * (2 // len(window))) != math.prod(tensor.shape[-2:]):
            raise Unsupported("pools only some of the positions")
        return tensor, (-2, -1), True
