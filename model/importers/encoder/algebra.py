"""The symbolic arithmetic that only encoders need: real inputs, class tokens and pooling."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from loopwire.machines.encoder.arrays import Inputs
from loopwire.model.float_ops import Attention, Input, Linear
from loopwire.model.importers.encoder.pooling import Pooler
from loopwire.model.importers.exported.affine import NO_POSITION, Affine, Summand, Unsupported
from loopwire.model.importers.exported.algebra import Algebra, whole_rows
from loopwire.model.importers.exported.builder import Builder
from loopwire.model.importers.exported.probing import FoundNorm
from loopwire.model.op import TOKENS, Array, Op

RAW = "the input"
"""The name of the input until it is cut into rows. Its columns are indices into the flat input."""

_HEADROOM = 1.1
"""How far beyond the calibrated range an input can go before it saturates."""


class EncoderAlgebra(Algebra):
    """An encoder's input may have any shape. The first op that reads vectors from it decides what a
    row is, such as one sample of a sensor or one patch of an image. Until then, `positions` is
    1."""

    def __init__(self, examples: Inputs) -> None:
        super().__init__(Builder(), 1)
        self._examples, self._pooler = examples, Pooler(self.builder)
        self.order: Array = np.zeros((0, 1), np.int64)
        """Where in the flat input each column of each row lies."""
        self.center, self.spread, self.leading = np.zeros(1), np.ones(1), 0

    def cut_into_rows(self, tensor: Affine) -> Affine:
        """Rewrite a tensor that reads the raw input to read the graph's `Input` op instead. That
        op's rows are normalized to about -1 to 1 by `center` and `spread`."""
        if RAW not in tensor.values:
            return tensor
        (_, index, factor), *others = tensor.terms
        if not self.order.size:
            self._define_rows(index.reshape(-1, index.shape[-1]).numpy())
        places = torch.full((self._examples.values[0].size,), -1, dtype=torch.int32)
        places[self.order.ravel()] = torch.arange(self.order.size, dtype=torch.int32)
        place, width = places[index], self.order.shape[1]
        if others or (place < 0).any():
            raise Unsupported("combines parts of the input before its first layer")
        center, spread = (
            torch.tensor(x).float()[place % width] for x in (self.center, self.spread)
        )
        term = Summand(
            self.builder.emit(Input, width, TOKENS, size=width), place % width, factor * spread
        )
        return Affine(place // width, (term,), tensor.constant + factor * center)

    def _define_rows(self, order: Array) -> None:
        if len(np.unique(order)) < order.size:
            raise Unsupported("reads parts of the input twice; patches must not overlap")
        values, self.order, self.positions = self._examples.values, order, len(order)
        lengths = self._examples.lengths(len(order), self._examples.marks_padding)
        real = np.arange(len(order)) < lengths[:, None]
        rows = values.reshape(len(values), -1)[:, order][real].astype(np.float32)
        low, high = rows.min(0).astype(float), rows.max(0).astype(float)
        if (low == high).all():
            raise Unsupported("reads the same row from every calibration input")
        spread = _HEADROOM * (high - low) / 2
        self.center = (low + high) / 2
        self.spread = np.where(spread, spread, spread[spread > 0].min())

    def add(self, left: Any, right: Any) -> Any:
        if isinstance(left, Affine) and isinstance(right, Affine):
            left, right = self.cut_into_rows(left), self.cut_into_rows(right)
        return super().add(left, right)

    def _elementwise(self, kind: type[Op], *operands: Affine, **fields: Any) -> Affine:
        return super()._elementwise(kind, *map(self.cut_into_rows, operands), **fields)

    def norm(self, tensor: Affine, found: FoundNorm) -> Affine:
        return super().norm(self._as_vectors(tensor), found)

    def project(self, vectors: Affine, weights: Tensor) -> Affine:
        return super().project(self._as_vectors(vectors), weights)

    def _as_vectors(self, tensor: Affine) -> Affine:
        """Make the tensor's last axis lie within one position. A single vector that spans several,
        as after `flatten`, is rewritten to read a pooled value that holds all rows side by side."""
        tensor = self.cut_into_rows(tensor)
        if whole_rows(tensor) or tensor.shape[:-1].numel() > 1:
            return tensor
        terms = [
            Summand(
                self._pooler.flatten(value, self.positions),
                column + tensor.position * width,
                factor,
            )
            for value, column, factor in tensor.terms
            for width in [self.builder.widths[value]]
        ]
        return self._pooled(terms, tensor.constant)

    def _pooled(self, terms: list[Summand], constant: Tensor) -> Affine:
        last = torch.full(constant.shape, self.positions - 1, dtype=torch.int32)
        return Affine(last, tuple(terms), constant)

    def holds_values(self, tensor: Affine) -> bool:
        """Whether it is made of activations, and not of token ids or attention scores."""
        return all(value in self.builder.ops for value in tensor.values)

    def spans_positions(self, tensor: Affine) -> bool:
        return self.holds_values(tensor) and not whole_rows(tensor)

    def picked(self, tensor: Affine) -> Affine:
        """Move a tensor that was sliced from one position, such as a class token's, to the last
        position, where a graph keeps pooled values."""
        position = tensor.position.flatten()[:1]
        if not self.holds_values(tensor) or (tensor.position != position).any():
            return tensor
        if position.numel() == 0 or position == self.positions - 1:
            return tensor
        return self.mean(tensor.map(lambda plane: plane[..., None]))

    def mean(self, tensor: Affine) -> Affine:
        """Mean pooling over the last axis, whose elements may differ only in their position."""
        first = tensor.map(lambda plane: plane[..., :1])
        positions = tensor.position.reshape(-1, tensor.shape[-1])
        steady = all(
            (a == b).all() for a, b in zip(tensor.planes[2:], first.planes[2:], strict=True)
        )
        if (
            not steady
            or (positions != positions[0]).any()
            or len(np.unique(positions[0])) < tensor.shape[-1]
        ):
            raise Unsupported("is no plain mean over positions")
        chosen = np.isin(np.arange(self.positions), positions[0])
        terms = [
            Summand(self._pooler.mean(value, chosen), column[..., 0], factor[..., 0])
            for value, column, factor in tensor.terms
        ]
        return self._pooled(terms, tensor.constant.float().mean(-1))

    def maximum(self, tensor: Affine) -> Affine:
        """Max pooling over the last axis, which must run through all positions."""
        if (
            tensor.shape[-1] != self.positions
            or (tensor.position != torch.arange(self.positions)).any()
        ):
            raise Unsupported("is no maximum over all positions")
        columns = self.layout(tensor).columns()[..., 0]
        name = self._pooler.maximum(self.value(tensor))
        return Affine.of(name, torch.tensor(self.positions - 1), columns)

    def with_class_tokens(self, tensor: Affine, axis: int) -> Affine:
        """Turn constant rows that were concatenated to the input into positions of the graph.

        Such a position gets an input of zeros. Its bias is the class token, minus what the ops so
        far compute from those zeros.
        """
        rows, ops = tensor.map(lambda plane: plane.movedim(axis, 0)), self.builder.ops
        blank = (rows.position == NO_POSITION).flatten(1).all(1)
        before, count = int(blank.int().argmin()), len(blank)
        after = count - before - self.positions
        position = torch.arange(count, dtype=torch.int32).view(-1, *[1] * (rows.position.ndim - 1))
        in_order = (rows.position == position - before)[~blank].all()
        if after < 0 or not in_order or any(isinstance(op, Attention) for op in ops.values()):
            raise Unsupported("adds rows, and not as class tokens before the first attention")
        if after and self._examples.mask is not None:
            raise Unsupported("puts a class token after the padding; put it first")
        self.positions, self.leading = count, self.leading + before
        for name, op in ops.items():
            if isinstance(op, Linear) and op.bias is not None and op.bias.ndim == 2:
                ops[name] = replace(op, bias=np.pad(op.bias, [(before, after), (0, 0)], "edge"))
        blanks, constant = self._on_blanks(), rows.constant.float().clone()
        terms = []
        for value, column, factor in rows.terms:
            column, factor = (
                plane.where(~blank.view_as(position), plane[before]) for plane in (column, factor)
            )
            constant[blank] -= (factor * blanks[value][position, column])[blank]
            terms.append(Summand(value, column, factor))
        grown = Affine(position.expand(rows.shape), tuple(terms), constant)
        return grown.map(lambda plane: plane.movedim(0, axis))

    def _on_blanks(self) -> dict[str, Tensor]:
        """Each value so far, for an input of zeros."""
        takes_reals = any(isinstance(op, Input) for op in self.builder.ops.values())
        shape = (1, self.positions, *self.order.shape[1:] * takes_reals)
        values = {TOKENS: np.zeros(shape, np.float32 if takes_reals else np.int64)}
        for op in self.builder.ops.values():
            values[op.name] = op.compute(*(values[name] for name in op.inputs))
        return {name: torch.from_numpy(value[0]) for name, value in values.items()}
