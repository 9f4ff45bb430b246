"""Sorts a symbolic tensor's elements into one row per position, which is how a graph holds
values."""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

from loopwire.model.importers.exported.affine import Affine, Summand, Unsupported, values_of

_MIXES = "reads a tensor whose positions were shifted, pooled or picked outside attention"


@dataclass(frozen=True)
class Rows:
    """An affine function of a graph's values, with a row for each position. Each term's columns are
    `[width]`. Factors and the constant are `[width]` or `[positions, width]`."""

    terms: tuple[Summand, ...]
    constant: Tensor

    @property
    def width(self) -> int:
        return self.constant.shape[-1]

    @property
    def values(self) -> list[str]:
        return values_of(self.terms)

    @property
    def turns(self) -> bool:
        """Whether a factor depends on the position, as it does in a rotary embedding."""
        return any(term.factor.ndim == 2 for term in self.terms)

    def copies(self, width: int) -> bool:
        """Whether its terms are just the columns of a value of that width, in order."""
        (_, column, factor), *others = self.terms
        in_order = torch.equal(column, torch.arange(width, dtype=column.dtype))
        return not others and in_order and bool((factor == 1).all())

    def part(self, columns: slice) -> "Rows":
        terms = (Summand(t.value, t.column[columns], t.factor[..., columns]) for t in self.terms)
        return Rows(tuple(terms), self.constant[..., columns])

    def digest(self) -> bytes:
        planes = [self.constant, *(plane for term in self.terms for plane in term[1:])]
        names = repr([term.value for term in self.terms]).encode()
        return hashlib.sha256(b"".join([names, *(p.numpy().tobytes() for p in planes)])).digest()


def _steady(plane: Tensor) -> Tensor:
    """One row if all rows are equal, and otherwise all of them."""
    return plane[0].clone() if (plane == plane[0]).all() else plane


class RowLayout:
    """Maps between a tensor's own layout and a graph's rows. The tensor must hold equally many
    elements of every position, or elements of the last position only."""

    def __init__(self, position: Tensor, positions: int) -> None:
        self._position = position
        self.count = 1 if position.min() == positions - 1 else positions
        if position.numel() % self.count:
            raise Unsupported(_MIXES)
        self.width = position.numel() // self.count
        wanted = torch.arange(positions - self.count, positions, dtype=torch.int32)[:, None]
        self._order: Tensor | None = None
        if (self.sort(position) != wanted).any():
            self._order = position.flatten().argsort(stable=True)
            if (self.sort(position) != wanted).any():
                raise Unsupported(_MIXES)

    def sort(self, plane: Tensor) -> Tensor:
        if self._order is not None:
            plane = plane.flatten()[self._order]
        return plane.reshape(self.count, self.width)

    def rows(self, tensor: Affine) -> Rows:
        ordered = tensor.map(lambda plane: _steady(self.sort(plane)))
        if any(term.column.ndim == 2 for term in ordered.terms):
            raise Unsupported("reads other columns at each position")
        if any(plane.is_complex() or not plane.isfinite().all() for plane in ordered.planes):
            raise Unsupported("reads numbers that are not real and finite")
        terms = tuple(term._replace(factor=term.factor.float()) for term in ordered.terms)
        return Rows(terms, ordered.constant.float())

    def columns(self) -> Tensor:
        """The column that each element has in its row."""
        ranks = torch.arange(self.width, dtype=torch.int32).repeat(self.count)
        if self._order is not None:
            ranks = torch.empty_like(ranks).scatter_(0, self._order, ranks)
        return ranks.view(self._position.shape)

    def view(self, value: str) -> Affine:
        """The named value of the graph, as a symbolic tensor in this layout."""
        return Affine.of(value, self._position, self.columns())
