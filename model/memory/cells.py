"""Memory as attention sees it: a row for each cell, made of its address bits and its word's bits.

This is the structure of cross-attention, which its float and integer meanings share.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.model.fields import MAX_WIDE_TOKEN_BITS
from loopwire.model.op import MEMORY, Array, Integers, Op, Shape, require

MAX_ADDRESS_BITS = 20
_PART_BITS = 10


def bits_of(values: Integers, count: int) -> Integers:
    """The lowest `count` bits of each value along a new last axis, the lowest first."""
    return np.asarray(values[..., None].astype(np.int64) >> np.arange(count) & 1)


def _sums(weights: Array) -> Array:
    """For each number with a bit for each of the last axis's weights, the sum of those it sets."""
    sums = np.zeros((*weights.shape[:-1], 1 << weights.shape[-1]), weights.dtype)
    for bit in range(weights.shape[-1]):
        np.add(sums[..., : 1 << bit], weights[..., bit, None], out=sums[..., 1 << bit : 2 << bit])
    return sums


def _bit_totals(amounts: Array) -> Array:
    """For each bit of the last axis's index, the total of the amounts at which it is set."""
    totals = []
    while half := amounts.shape[-1] // 2:
        totals.append(amounts[..., half:].sum(-1))
        amounts = amounts[..., :half] + amounts[..., half:]
    return np.stack(totals[::-1], -1)


class _Cells:
    """The matrix of all cells' rows, and its two products. Spelling out its bits for each pass
    would take far longer than the products do."""

    def __init__(self, words: Array, address_bits: int, word_bits: int) -> None:
        self._address_bits, self._word_bits = address_bits, word_bits
        self._used = np.flatnonzero(words)
        self._words = words[self._used]

    def _parts(self) -> Iterator[tuple[slice, Integers]]:
        """A few bits at a time of the words that are not zero: their columns, and their values."""
        for low in range(0, self._word_bits, _PART_BITS):
            count, column = min(_PART_BITS, self._word_bits - low), self._address_bits + low
            yield slice(column, column + count), self._words >> low & (1 << count) - 1

    def scores(self, weights: Array) -> Array:
        """`weights @ rows.T`."""
        scores = _sums(weights[..., : self._address_bits])
        for columns, values in self._parts():
            if weights[..., columns].any():
                scores[..., self._used] += _sums(weights[..., columns])[..., values]
        return scores

    def mean_rows(self, shares: Array) -> Array:
        """`shares @ rows`."""
        used = shares[..., self._used].reshape(shares[..., 0].size, len(self._used))
        totals = [_bit_totals(shares)]
        for columns, values in self._parts():
            size = 1 << columns.stop - columns.start
            by_value = np.array([np.bincount(values, head, size) for head in used])
            totals.append(_bit_totals(by_value).reshape(*shares.shape[:-1], -1))
        return np.concatenate(totals, -1)


@dataclass(frozen=True, kw_only=True, eq=False)
class MemoryOp(Op):
    """An op whose inputs are a query and `MEMORY`, which has `2**address_bits` cells."""

    heads: int
    address_bits: int
    word_bits: int

    @property
    def row_bits(self) -> int:
        return self.address_bits + self.word_bits

    def shape(self, *inputs: Shape) -> Shape:
        require(self.inputs[1:] == (MEMORY,), "its inputs must be a query and the memory")
        require(self.heads > 0, "it has no heads")
        require(
            0 < self.address_bits <= MAX_ADDRESS_BITS and 0 < self.word_bits <= MAX_WIDE_TOKEN_BITS,
            f"an address has 1 to {MAX_ADDRESS_BITS} bits and a word 1 to {MAX_WIDE_TOKEN_BITS}, "
            f"not {self.address_bits} and {self.word_bits}",
        )
        return inputs[0]

    def rows(self, addresses: Integers, words: Integers) -> Integers:
        """The rows of the cells that have these addresses and hold these words."""
        parts = bits_of(addresses, self.address_bits), bits_of(words, self.word_bits)
        return np.concatenate(parts, -1)

    def require_memory(self, memory: Array, batch: int) -> None:
        cells = 1 << self.address_bits
        if memory.shape not in ((batch, cells), (1, cells)):
            raise LoopwireError(
                f"layer {self.name} reads {cells:,} cells for each of {batch:,} states, and the "
                f"memory's shape is {memory.shape}"
            )


@dataclass(frozen=True, kw_only=True, eq=False)
class CellHeads(MemoryOp):
    """Attention from each row of the query to every cell.

    A cell's keys are `key @ row` and its values `value @ row`. The heads divide the query's
    columns, and the rows of both matrices, equally among them.
    """

    key: Array
    value: Array

    def shape(self, *inputs: Shape) -> Shape:
        query = super().shape(*inputs)
        for what, matrix in (("key", self.key), ("value", self.value)):
            require(
                matrix.ndim == 2 and matrix.size and matrix.shape[1] == self.row_bits,
                f"{what} {matrix.shape} does not take a cell's {self.row_bits} bits",
            )
            require(len(matrix) % self.heads == 0, f"its {what} does not split into its heads")
        require(len(self.key) == query.width, f"its keys are not {query.width} wide, as its query")
        return query._replace(width=len(self.value))

    def by_head(self, matrix: Array) -> Array:
        """`key` or `value` as `[heads, head width, row bits]`."""
        return matrix.reshape(self.heads, -1, self.row_bits)

    @abstractmethod
    def shares(self, scores: Array) -> Array:
        """The softmax of the products of queries and keys, whose last axis is the cell."""

    def attend(self, query: Array, memory: Array, number: type[np.floating]) -> Array:
        """Each head's `shares @ values`, side by side, computed in the type `number`."""
        self.require_memory(memory, len(query))
        key, value = (self.by_head(matrix).astype(number) for matrix in (self.key, self.value))
        queries = query.reshape(*query.shape[:2], self.heads, -1).astype(number)
        mixed = np.empty((*queries.shape[:3], value.shape[1]), number)
        for state, heads in enumerate(queries):
            if state < len(memory):
                cells = _Cells(memory[state], self.address_bits, self.word_bits)
            shares = self.shares(cells.scores(np.einsum("rhk,hkb->rhb", heads, key)))
            mixed[state] = np.einsum("rhb,hvb->rhv", cells.mean_rows(shares), value)
        return mixed.reshape(*query.shape[:2], len(self.value))
