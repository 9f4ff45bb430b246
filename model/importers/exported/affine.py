"""Symbolic tensors, which record where each element of a token-dependent tensor comes from.

Reshapes, splits and transposes are applied to the record itself, so any way of writing a layout
gives the same record.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

NO_POSITION = -1
"""The position of an element that is a constant."""


class Unsupported(Exception):
    """Raised for an op that a graph cannot express. Its message is a sentence without its subject,
    which will be the op's name."""


class Summand(NamedTuple):
    """`factor` times a column of the named value."""

    value: str
    column: Tensor
    factor: Tensor


def values_of(terms: Sequence[Summand]) -> list[str]:
    return list(dict.fromkeys(term.value for term in terms))


@dataclass(frozen=True)
class Affine:
    """A symbolic tensor. Each element is its `constant` plus its `terms`, each of which is a factor
    times one column of a graph's value, read at the element's `position`.

    The tensors that record this, called its *planes*, all have the shape of the tensor that they
    describe.
    """

    position: Tensor
    terms: tuple[Summand, ...]
    constant: Tensor

    @classmethod
    def of(cls, value: str, position: Tensor, column: Tensor) -> "Affine":
        shape = np.broadcast_shapes(position.shape, column.shape)
        term = Summand(value, column.int(), torch.ones(()))
        return cls(position.int(), (term,), torch.zeros(())).expand(shape)

    @property
    def shape(self) -> torch.Size:
        return self.position.shape

    @property
    def values(self) -> list[str]:
        return values_of(self.terms)

    @property
    def planes(self) -> list[Tensor]:
        return [self.position, self.constant, *(plane for t in self.terms for plane in t[1:])]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Affine":
        """Rearrange the elements, by applying the same change of layout to every plane."""
        terms = tuple(Summand(t.value, change(t.column), change(t.factor)) for t in self.terms)
        return Affine(change(self.position), terms, change(self.constant))

    def expand(self, shape: Sequence[int]) -> "Affine":
        return self.map(lambda plane: plane.expand(*shape))

    def map_numbers(self, change: Callable[[Tensor], Tensor]) -> "Affine":
        """Apply a linear function to each element, by applying it to factors and constant."""
        terms = tuple(term._replace(factor=change(term.factor)) for term in self.terms)
        constant = change(self.constant)
        return Affine(self.position, terms, constant).expand(constant.shape)

    def scaled(self, factor: Tensor | complex) -> "Affine":
        return self.map_numbers(lambda plane: plane * factor)

    def shifted(self, addend: Tensor | float) -> "Affine":
        constant = self.constant + addend
        return Affine(self.position, self.terms, constant).expand(constant.shape)

    def plus(self, other: "Affine") -> "Affine":
        constant = self.constant + other.constant
        if (self.position != other.position).any():
            raise Unsupported("mixes positions outside attention")
        return Affine(self.position, self.terms + other.terms, constant).expand(constant.shape)


def _slots(operand: Affine | Tensor) -> dict[tuple[str, int], Summand]:
    """An operand's terms, keyed by the value that they read and their rank among the terms that
    read it. When operands are joined, terms with the same key become one term."""
    seen: Counter[str] = Counter()
    slots = {}
    for term in operand.terms if isinstance(operand, Affine) else ():
        slots[term.value, seen[term.value]] = term
        seen[term.value] += 1
    return slots


def move(
    operands: Sequence[Affine | Tensor], arrange: Callable[[list[Tensor]], Sequence[Tensor]]
) -> list[Affine]:
    """The results of an op that only copies elements, such as a reshape or a concatenation.
    `arrange` does that op on plain tensors, and is applied to each plane."""

    def moved(planes: list[Tensor | None], filler: Tensor) -> Sequence[Tensor]:
        given = zip(operands, planes, strict=True)
        whole = (filler.expand(each.shape) if plane is None else plane for each, plane in given)
        return arrange([plane.contiguous() for plane in whole])

    nowhere = torch.tensor(NO_POSITION, dtype=torch.int32)
    positions = moved([x.position if isinstance(x, Affine) else None for x in operands], nowhere)
    constants = moved([x.constant if isinstance(x, Affine) else x for x in operands], nowhere)
    slots = [_slots(operand) for operand in operands]
    terms: list[list[Summand]] = [[] for _ in positions]
    for slot in dict.fromkeys(slot for each in slots for slot in each):
        found = [each.get(slot) for each in slots]
        columns = moved([term.column if term else None for term in found], nowhere * 0)
        factors = moved([term.factor if term else None for term in found], torch.zeros(()))
        for result, column, factor in zip(terms, columns, factors, strict=True):
            result.append(Summand(slot[0], column, factor))
    return [
        Affine(_filled(position), tuple([t for t in result if t.factor.any()] or result), constant)
        for position, result, constant in zip(positions, terms, constants, strict=True)
    ]


def _filled(position: Tensor) -> Tensor:
    """Give constant elements that were concatenated to a row the position of that row."""
    missing = position == NO_POSITION
    return position.where(~missing, position.amax(-1, True)) if missing.any() else position


def as_complex(pairs: Affine) -> Affine:
    real, imaginary = pairs.map(lambda p: p[..., 0]), pairs.map(lambda p: p[..., 1])
    return real.plus(imaginary.scaled(1j)).scaled(1 + 0j)


def as_real(numbers: Affine) -> Affine:
    parts = [numbers.map_numbers(torch.real), numbers.map_numbers(torch.imag)]
    return move(parts, lambda planes: [torch.stack(planes, -1)])[0]
