"""Arithmetic on symbolic tensors. What is affine stays symbolic, and the rest becomes graph ops."""

from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from loopwire.model.activations import CURVE
from loopwire.model.fields import Field
from loopwire.model.float_ops import Add, Embed, Linear, Multiply, Norm, Table
from loopwire.model.importers.exported.affine import Affine, Unsupported
from loopwire.model.importers.exported.builder import Builder
from loopwire.model.importers.exported.probing import FoundNorm
from loopwire.model.importers.exported.rows import RowLayout
from loopwire.model.op import TOKENS, Array, Op

Operand = Affine | Tensor | float

_ONE_HOT = "one-hot tokens"
"""The name of the result of `F.one_hot`. It gets no op, since a matrix times it is an embedding."""


def whole_rows(tensor: Affine) -> bool:
    """Whether each vector along the last axis lies within one position."""
    return bool((tensor.position == tensor.position[..., :1]).all())


class Algebra:
    def __init__(self, builder: Builder, positions: int) -> None:
        self.builder, self.positions = builder, positions

    def layout(self, tensor: Affine) -> RowLayout:
        return RowLayout(tensor.position, self.positions)

    def value(self, tensor: Affine) -> str:
        """The name of a value of the graph that equals the tensor. Ops are added as needed."""
        return self.builder.value(self.layout(tensor).rows(tensor))

    def _elementwise(self, kind: type[Op], *operands: Affine, **fields: Any) -> Affine:
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        first, *others = (operand.expand(shape) for operand in operands)
        if any((other.position != first.position).any() for other in others):
            raise Unsupported("mixes positions outside attention")
        layout = self.layout(first)
        inputs = (self.builder.value(layout.rows(operand)) for operand in (first, *others))
        return layout.view(self.builder.emit(kind, layout.width, *inputs, **fields))

    def add(self, left: Operand, right: Operand) -> Operand:
        if not isinstance(left, Affine):
            return self.add(right, left) if isinstance(right, Affine) else left + right
        if isinstance(right, Affine):
            # A sum of parts of the same value stays symbolic, because it may be a rotation.
            same = left.values == right.values
            return left.plus(right) if same else self._elementwise(Add, left, right)
        total = left.shifted(right)
        if len(left.terms) > 1 or not isinstance(self.builder.ops.get(left.values[0]), Linear):
            return total
        # Fold a bias into its matrix at once, so that all readers of the sum share one op.
        return self.layout(total).view(self.value(total))

    def multiply(self, left: Operand, right: Operand) -> Operand:
        if not isinstance(left, Affine):
            return self.multiply(right, left) if isinstance(right, Affine) else left * right
        if isinstance(right, Affine):
            return self._elementwise(Multiply, left, right)
        return left.scaled(right)

    def where(self, condition: Tensor, chosen: Affine | Tensor, other: Affine | Tensor) -> Operand:
        def only(operand: Affine | Tensor, kept: Tensor) -> Operand:
            if isinstance(operand, Affine):
                return operand.map_numbers(lambda plane: plane.where(kept, 0))
            return operand.where(kept, 0)

        return self.add(only(chosen, condition), only(other, ~condition))

    def activation(self, tensor: Affine, function: str) -> Affine:
        return self._elementwise(Table, tensor, function=function)

    def curve(self, tensor: Affine, points: Array) -> Affine:
        return self._elementwise(Table, tensor, function=CURVE, points=points)

    def norm(self, tensor: Affine, found: FoundNorm) -> Affine:
        """Normalize over the last axis. A position may hold several such vectors, as when each head
        has its own norm."""
        if not whole_rows(tensor):
            raise Unsupported("normalizes across positions")
        fields = {"center": found.center, "epsilon": found.epsilon}
        layout, width = self.layout(tensor), tensor.shape[-1]
        if layout.width == width:
            return self._elementwise(Norm, tensor, **fields).scaled(found.gain).shifted(found.bias)
        # Each head is normalized as a value of its own, and then a matrix puts it in its place.
        rows, parts = layout.rows(tensor), []
        for start in range(0, layout.width, width):
            columns = slice(start, start + width)
            head = self.builder.value(rows.part(columns))
            weight = np.zeros((layout.width, width), np.float32)
            bias = np.zeros(layout.width, np.float32)
            weight[columns], bias[columns] = found.gain.diag().numpy(), found.bias.numpy()
            head = self.builder.emit(Norm, width, head, **fields)
            parts.append(self.builder.emit(Linear, layout.width, head, weight=weight, bias=bias))
        return layout.view(reduce(partial(self.builder.emit, Add, layout.width), parts))

    def _is_just(self, tensor: Affine, value: str, width: int) -> bool:
        """Whether the tensor is exactly the named value, with no factor, constant or reordering."""
        rows = self.layout(tensor).rows(tensor)
        return rows.values == [value] and rows.copies(width) and not rows.constant.any()

    def one_hot(self, ids: Affine, choices: Tensor) -> Affine:
        in_order = torch.equal(choices, torch.arange(choices.numel()))
        if not (in_order and ids.shape[-1] == 1 and self._is_just(ids, TOKENS, 1)):
            raise Unsupported("compares token ids, and is no one-hot encoding")
        return Affine.of(_ONE_HOT, ids.position, choices)

    def embed(self, table: Tensor, ids: Affine) -> Affine:
        if not self._is_just(ids, TOKENS, 1) or table.ndim != 2:
            raise Unsupported("looks up something other than one row for each token id")
        vocabulary, width = table.shape
        fields, weight = (Field(size=vocabulary),), table.float().T.numpy()
        name = self.builder.emit(Embed, width, TOKENS, fields=fields, weight=weight)
        return Affine.of(name, ids.position[..., None], torch.arange(width))

    def project(self, vectors: Affine, weights: Tensor) -> Affine:
        """`[batch, rows, inputs] @ [batch, inputs, outputs]`. If a position holds several rows, the
        op's matrix is block-diagonal."""
        if not whole_rows(vectors):
            raise Unsupported("mixes positions with fixed weights, which only attention may do")
        position = vectors.position[..., 0]
        one_table = vectors.values == [_ONE_HOT] and (weights == weights[0]).all()
        if one_table and self._is_just(vectors, _ONE_HOT, weights.shape[1]):
            return self.embed(weights[0], Affine.of(TOKENS, position, torch.tensor(0)))
        each = RowLayout(position, self.positions)
        batches = each.sort(torch.arange(len(weights))[:, None].expand(position.shape))
        if (batches != batches[0]).any() and (weights != weights[0]).any():
            raise Unsupported("has other weights at each position")
        matrix = torch.block_diag(*weights[batches[0]].float().mT)  # type: ignore[no-untyped-call]
        name = self.builder.product(self.layout(vectors).rows(vectors), matrix)
        outputs = weights.shape[-1]
        column = each.columns()[..., None] * outputs + torch.arange(outputs, dtype=torch.int32)
        return Affine.of(name, position[..., None], column)
