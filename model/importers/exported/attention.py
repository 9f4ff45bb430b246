"""Recognizes attention, written as one call or as separate scores, mask, softmax and product."""

from typing import NamedTuple

import torch
from torch import Tensor

from loopwire.model.float_ops import Attention
from loopwire.model.importers.exported.affine import Affine, Unsupported
from loopwire.model.importers.exported.algebra import Algebra

_MASKED = -50
"""A mask hides a key if it adds this much or less to its score."""
_NOT_ATTENTION = "multiplies two activations, and not as attention over all positions does"


class _Pairing(NamedTuple):
    """The queries and keys, as `[heads, positions, width]`, behind a symbolic tensor of scores or
    attention weights. In that tensor, a key's column is `head * positions + key`."""

    query: Affine
    key: Affine
    scale: float = 1.0
    causal: bool = True


def _require_causal(bias: Tensor, query: Tensor, key: Tensor) -> None:
    """Refuse any mask but a causal one. `bias` is what the mask adds to each score, and `query` and
    `key` are that score's positions. Keys run along the last axis."""
    later = key > query
    bias = bias - torch.where(later, -torch.inf, bias).amax(-1, keepdim=True)
    if (later & ~(bias <= _MASKED)).any():
        raise Unsupported("attends to later tokens; a text model needs a causal mask")
    if (~later & (bias != 0)).any():
        raise Unsupported("biases or hides earlier tokens; only a causal mask is supported")


def _sharing(heads: int, *operands: Affine) -> int:
    """How many neighbouring heads have the same keys and values, as in grouped-query attention."""
    planes = [plane for operand in operands for plane in operand.planes]
    return next(
        group
        for group in range(heads, 0, -1)
        if heads % group == 0
        and all((p.reshape(-1, group, *p.shape[1:]) == p[::group, None]).all() for p in planes)
    )


class Attender:
    """Makes attention ops. Scores and attention weights stay symbolic until they multiply the
    values. If `causal` is false, attention without a mask is accepted too."""

    def __init__(self, algebra: Algebra, *, causal: bool = True) -> None:
        self._algebra, self._causal = algebra, causal
        self._scores: dict[str, _Pairing] = {}
        self._shares: dict[str, _Pairing] = {}

    @property
    def _positions(self) -> int:
        return self._algebra.positions

    @property
    def _order(self) -> Tensor:
        return torch.arange(self._positions, dtype=torch.int32)

    def _is_causal(self, bias: Tensor, query: Tensor, key: Tensor) -> bool:
        """True for a causal mask, and false for none. Any other mask raises `Unsupported`."""
        if not self._causal and (bias == bias.flatten()[0]).all():
            return False
        if not self._causal and (bias.where(key > query, -torch.inf) > _MASKED).any():
            raise Unsupported("biases or hides some keys; only a causal mask and padding may")
        _require_causal(bias, query, key)
        return True

    def _require_in_order(self, heads: Affine) -> None:
        if heads.shape[-2] != self._positions or (heads.position != self._order[:, None]).any():
            raise Unsupported(_NOT_ATTENTION)

    def _attend(self, pairing: _Pairing, value: Affine) -> str:
        query, key, scale, causal = pairing
        for operand in (query, key, value):
            self._require_in_order(operand)
        heads = query.shape[0]
        group = _sharing(heads, key, value)
        key, value = (operand.map(lambda plane: plane[::group]) for operand in (key, value))
        inputs = [
            self._algebra.value(x.map(lambda p: p.transpose(0, 1))) for x in (query, key, value)
        ]
        sizes = {"heads": heads, "kv_heads": heads // group}
        width = heads * value.shape[-1]
        return self._algebra.builder.emit(
            Attention, width, *inputs, **sizes, causal=causal, scale=scale
        )

    def fused(
        self,
        query: Affine,
        key: Affine,
        value: Affine,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        *,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Affine:
        """The rule for `scaled_dot_product_attention`, with the same arguments."""
        if dropout_p:
            raise Unsupported("drops out in eval mode too; give dropout_p=0 unless training")
        if not all(isinstance(operand, Affine) for operand in (query, key, value)):
            raise Unsupported("has queries, keys or values that do not depend on the tokens")
        if isinstance(attn_mask, Affine):
            raise Unsupported("has a mask that depends on the tokens")
        for operand in (query, key, value):
            self._require_in_order(operand)
        bias = torch.zeros(()) if attn_mask is None else attn_mask
        if bias.dtype == torch.bool:
            bias = torch.where(bias, 0.0, -torch.inf)
        if is_causal:
            bias = bias.where(self._order <= self._order[:, None], -torch.inf)
        causal = self._is_causal(bias, self._order[:, None], self._order)
        outer = query.shape[:-2]

        def per_head(plane: Tensor) -> Tensor:
            if enable_gqa:
                plane = plane.repeat_interleave(outer[-1] // plane.shape[-3], -3)
            return plane.expand(*outer, -1, -1).reshape(-1, *plane.shape[-2:])

        scale = query.shape[-1] ** -0.5 if scale is None else float(scale)
        pairing = _Pairing(query.map(per_head), key.map(per_head), scale, causal)
        name = self._attend(pairing, value.map(per_head))
        columns = torch.arange(outer.numel() * value.shape[-1]).view(*outer, 1, -1)
        return Affine.of(name, self._order[:, None], columns)

    def multiply(self, left: Affine, right: Affine) -> Affine:
        """A batched product of two symbolic tensors: attention weights times values, or else
        queries times keys."""
        if left.values[0] in self._shares:
            return self._mix(left, right)
        if right.values[0] in self._shares:
            return self._mix(right.map(_flip), left.map(_flip)).map(_flip)
        return self._score(left, right.map(_flip))

    def _by_head(self, vectors: Affine) -> tuple[Affine, Tensor]:
        """The vectors as `[batch, heads, positions, width]`, and the head of each vector."""
        position = vectors.position[0, :, 0]
        if len(position) % self._positions:
            raise Unsupported(_NOT_ATTENTION)
        order = position.argsort(stable=True)
        index = order.view(self._positions, -1).T
        heads = vectors.map(lambda plane: plane[:, index])
        self._require_in_order(heads)
        return heads, order.argsort() % len(index)

    def _score(self, left: Affine, right: Affine) -> Affine:
        (lefts, left_head), (rights, right_head) = self._by_head(left), self._by_head(right)
        shape = (*lefts.shape[:2], *rights.shape[1:])
        name = f"scores {len(self._scores)}"
        self._scores[name] = _Pairing(
            lefts.map(lambda plane: plane[:, :, None].expand(shape).flatten(0, 2)),
            rights.map(lambda plane: plane[:, None].expand(shape).flatten(0, 2)),
        )
        numbers = torch.arange(shape[0] * shape[1] * shape[2], dtype=torch.int32).view(shape[:3])
        head = numbers[:, left_head][:, :, right_head]
        column = head * self._positions + right.position[:, None, :, 0]
        return Affine.of(name, left.position[..., :1], column)

    def _single(self, tensor: Affine, known: dict[str, _Pairing]) -> tuple[Tensor, Tensor, Tensor]:
        """For a tensor of scores or attention weights, the head, key and factor of each element."""
        (name, column, factor), *others = tensor.terms
        if others or name not in known:
            raise Unsupported("is supported only on the scores and weights of attention")
        return column // self._positions, column % self._positions, factor

    def softmax(self, scores: Affine, axis: int) -> Affine:
        rows = scores.map(lambda plane: plane.movedim(axis, -1))
        head, key, factor = self._single(rows, self._scores)
        queries, keys, *_ = self._scores[rows.values[0]]
        query = rows.position
        if (query != query[..., :1]).any():
            query, key, queries, keys = key, query, keys, queries
        if key.shape[-1] != self._positions or (key != self._order).any():
            raise Unsupported("does not run over all the keys of one query")
        if (head != head[..., :1]).any():
            raise Unsupported("runs across heads")
        causal = self._is_causal(rows.constant, query, key)
        scales = factor[key <= query]
        if scales.min() != scales.max() or scales[0] <= 0:
            raise Unsupported("has scores that are not all scaled by one positive number")
        name = f"shares {len(self._shares)}"
        self._shares[name] = _Pairing(queries, keys, float(scales[0]), causal)
        shares = Affine.of(name, query, head * self._positions + key)
        return shares.map(lambda plane: plane.movedim(-1, axis))

    def _mix(self, shares: Affine, values: Affine) -> Affine:
        head, key, factor = self._single(shares, self._shares)
        if (factor[key <= shares.position] != 1).any() or shares.constant.any():
            raise Unsupported("mixes by attention weights that were changed after the softmax")
        pairing, query = self._shares[shares.values[0]], shares.position[..., :1]
        self._require_in_order(values)
        batch = torch.arange(len(head))[:, None].expand(head.shape[:2])
        batch_of = torch.zeros(pairing.query.shape[0], dtype=torch.long)
        batch_of[head[..., 0]] = batch
        strays = (
            (key != self._order) | (shares.position != query) | (batch_of[head] != batch[..., None])
        )
        if strays.any():
            raise Unsupported(_NOT_ATTENTION)
        name = self._attend(pairing, values.map(lambda plane: plane[batch_of]))
        width = values.shape[-1]
        return Affine.of(name, query, head[..., :1] * width + torch.arange(width))


def _flip(plane: Tensor) -> Tensor:
    return plane.mT
