"""What each of PyTorch's core ops means when its operands depend on the tokens."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from loopwire.model.importers.exported.affine import Affine, Unsupported, as_complex, as_real, move
from loopwire.model.importers.exported.algebra import Algebra, Operand
from loopwire.model.importers.exported.attention import Attender
from loopwire.model.op import TOKENS

MATRIX_OPS = {"mm", "addmm", "bmm", "embedding", "scaled_dot_product_attention"}
"""No norm or activation contains one of these, so the search for one never looks past them."""

SHAPE_ONLY_OPS = {"empty_like", "full_like", "ones_like", "zeros_like", "isnan"}
"""Ops whose results are constants. `isnan` is one, because a graph's values are never NaN."""

_MOVES = {
    **dict.fromkeys(("view", "_unsafe_view", "permute", "expand", "squeeze", "unsqueeze"), 1),
    **dict.fromkeys(("slice", "select", "split_with_sizes", "flip", "repeat", "cat"), 1),
    **dict.fromkeys(("index", "index_select", "gather"), 1),
    **dict.fromkeys(("slice_scatter", "select_scatter"), 2),
}
"""Ops that only copy elements, and how many of their first arguments they copy from."""


class NotAlone(Exception):
    """Raised for an op that has no counterpart by itself, but may be part of a norm, an activation
    or a softmax."""


class Rules:
    """A table of rules by op name. A rule takes its op's arguments, of which some are symbolic."""

    def __init__(self, algebra: Algebra, attender: Attender | None = None) -> None:
        self.algebra, self.attender = algebra, attender or Attender(algebra)
        self._rules: dict[str, Callable[..., Any]] = {
            **dict.fromkeys(("alias", "clone", "detach"), lambda tensor, **_: tensor),
            "_to_copy": self._cast,
            "copy": lambda target, source, *_: source.expand(target.shape),
            "neg": lambda tensor: tensor.scaled(-1),
            "add": self._add,
            "sub": lambda left, right, alpha=1: self._add(left, right, -alpha),
            "mul": algebra.multiply,
            "div": self._divide,
            "pow": self._power,
            "where": self._where,
            "eq": self._equal,
            "view_as_complex": as_complex,
            "view_as_real": as_real,
            "embedding": lambda table, ids, *_: self._embed(table, ids),
            "mm": self._matmul,
            "bmm": self._batched_matmul,
            "addmm": self._add_matmul,
            "_softmax": lambda scores, axis, _: self.attender.softmax(scores, axis),
            "scaled_dot_product_attention": self.attender.fused,
        }

    def apply(self, name: str, op: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if name in _MOVES:
            return self._move(name, op, args, kwargs)
        if name not in self._rules:
            raise NotAlone
        return self._rules[name](*args, **kwargs)

    def _move(self, name: str, op: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        operands, rest = list(args[: _MOVES[name]]), args[_MOVES[name] :]
        if name == "index" and any(isinstance(index, Affine) for index in rest[0]):
            ids, *others = rest[0]
            return self._embed(args[0], None if others else ids)
        if any(isinstance(argument, Affine) for argument in rest):
            return self._embed(args[0], rest[1] if (name, rest[0]) == ("index_select", 0) else None)
        if name == "cat":
            joined = [operand for operand in args[0] if operand.shape.numel()]
            return move(joined, lambda planes: [op(planes, *rest, **kwargs)])[0]
        if name == "split_with_sizes":
            return move(operands, lambda planes: op(*planes, *rest, **kwargs))
        return move(operands, lambda planes: [op(*planes, *rest, **kwargs)])[0]

    def _embed(self, table: Any, ids: Any) -> Affine:
        if isinstance(table, Affine) or not isinstance(ids, Affine):
            raise Unsupported("picks elements by the tokens, and is no embedding")
        return self.algebra.embed(table, ids)

    def _cast(self, tensor: Affine, dtype: torch.dtype | None = None, **_: Any) -> Affine:
        are_ids = not self.algebra.builder.ops.keys() & tensor.values
        if dtype is None or dtype.is_floating_point or (are_ids and dtype.itemsize >= 4):
            return tensor
        raise NotAlone

    def _add(self, left: Operand, right: Operand, alpha: float = 1) -> Operand:
        return self.algebra.add(left, self._times(right, alpha))

    def _times(self, operand: Operand, factor: float) -> Operand:
        return operand if factor == 1 else self.algebra.multiply(operand, factor)

    def _divide(self, left: Affine, right: Operand, rounding_mode: str | None = None) -> Affine:
        if isinstance(right, Affine) or rounding_mode:
            raise NotAlone
        return left.map_numbers(lambda plane: plane / right)

    def _power(self, base: Operand, exponent: Operand) -> Operand:
        if not isinstance(exponent, int | float) or exponent != 2:
            raise NotAlone
        return self.algebra.multiply(base, base)

    def _where(self, condition: Any, chosen: Affine | Tensor, other: Affine | Tensor) -> Operand:
        if isinstance(condition, Affine):
            raise NotAlone
        return self.algebra.where(condition, chosen, other)

    def _equal(self, left: Operand, right: Operand) -> Affine:
        """`F.one_hot` compares each token id with 0, 1, 2 and so on."""
        ids, choices = (left, right) if isinstance(left, Affine) else (right, left)
        if not (isinstance(ids, Affine) and ids.values == [TOKENS] and isinstance(choices, Tensor)):
            raise NotAlone
        return self.algebra.one_hot(ids, choices)

    def _batched_matmul(self, left: Any, right: Any) -> Affine:
        if not isinstance(right, Affine):
            return self.algebra.project(left, right)
        if isinstance(left, Affine):
            return self.attender.multiply(left, right)
        return self.algebra.project(right.map(lambda p: p.mT), left.mT).map(lambda p: p.mT)

    def _matmul(self, left: Affine | Tensor, right: Affine | Tensor) -> Operand:
        if isinstance(left, Tensor) and isinstance(right, Tensor):
            return left @ right
        batches = (
            x.map(lambda p: p[None]) if isinstance(x, Affine) else x[None] for x in (left, right)
        )
        return self._batched_matmul(*batches).map(lambda plane: plane[0])

    def _add_matmul(
        self, addend: Operand, left: Any, right: Any, beta: float = 1, alpha: float = 1
    ) -> Operand:
        return self._add(self._times(addend, beta), self._matmul(left, right), alpha)
