"""Multiplies by a constant matrix with shifts and adds, sharing the sums that outputs have in
common."""

import heapq
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from loopwire.hdl.unrolled.node import Node
from loopwire.hdl.unrolled.sums import Addend, add, digits
from loopwire.model.op import Integers

_COLUMNS_TOGETHER = 48
"""The search is quadratic in the columns, so a wider matrix is cut into strips of this many."""
_KEPT_GRAPHS = 64

Place = tuple[int, int]
"""A term of a sum: the number of its source, and how far that is shifted left."""


class Pair(NamedTuple):
    """`first + sign * second * 2**distance`."""

    first: int
    second: int
    distance: int
    sign: int


class AdderGraph:
    """Greedy common subexpression elimination on a matrix's shifted and signed terms.

    The *sources* are the matrix's inputs, followed by the `pairs`. Each output is a dictionary from
    the shifted sources that it adds up to their signs. The pair of terms that occurs most often
    becomes a new source, and this repeats until no pair occurs twice.
    """

    def __init__(self, weight: Integers) -> None:
        self.columns = weight.shape[1]
        self.pairs: list[Pair] = []
        self.outputs: list[dict[Place, int]] = [{} for _ in weight]
        for start in range(0, self.columns, _COLUMNS_TOGETHER):
            strip = [
                {
                    (column, power): sign
                    for column, factor in enumerate(row, start)
                    for sign, power in digits(factor)
                }
                for row in weight[:, start : start + _COLUMNS_TOGETHER].tolist()
            ]
            self._share(strip)
            for output, part in zip(self.outputs, strip, strict=True):
                output |= part

    def apply(self, inputs: Sequence[Node]) -> list[list[Addend]]:
        """Builds the shared adders for these inputs, and returns the terms that each output must
        add."""
        sources = [Addend(node) for node in inputs]

        def term(source: int, shift: int, sign: int) -> Addend:
            node, own_shift, own_sign = sources[source]
            return Addend(node, own_shift + shift, own_sign * sign)

        for first, second, distance, sign in self.pairs:
            sources.append(
                add(term(first, max(0, -distance), 1), term(second, max(0, distance), sign))
            )
        return [[term(*place, sign) for place, sign in output.items()] for output in self.outputs]

    def _share(self, outputs: list[dict[Place, int]]) -> None:
        counts: Counter[Pair] = Counter()
        for output in outputs:
            seen: dict[Place, int] = {}
            for place, sign in output.items():
                counts.update(_pairs_with(place, sign, seen))
                seen[place] = sign
        waiting = [_ranked(pair, count) for pair, count in counts.items() if count > 1]
        heapq.heapify(waiting)
        while waiting:
            rank = heapq.heappop(waiting)
            pair = rank[-1]
            if counts[pair] < 2:
                continue
            if rank != _ranked(pair, counts[pair]):
                heapq.heappush(waiting, _ranked(pair, counts[pair]))
                continue
            source = self.columns + len(self.pairs)
            self.pairs.append(pair)
            formed = {new for output in outputs for new in _replace(output, pair, source, counts)}
            for new in formed:
                if counts[new] > 1:  # From now on, its count can only fall.
                    heapq.heappush(waiting, _ranked(new, counts[new]))


def adder_graph(weight: Integers) -> AdderGraph:
    """The search takes seconds, and a model is sized once for each board, so graphs are kept."""
    return _kept_graph(weight.shape, weight.astype(np.int64).tobytes())


@lru_cache(_KEPT_GRAPHS)
def _kept_graph(shape: tuple[int, ...], entries: bytes) -> AdderGraph:
    return AdderGraph(np.frombuffer(entries, np.int64).reshape(shape))


def _ranked(pair: Pair, count: int) -> tuple[int, int, Pair]:
    """The commonest pair ranks first. Ties go to older sources, which keeps the graph shallow."""
    return -count, pair.second, pair


def _pairs_with(place: Place, sign: int, others: dict[Place, int]) -> list[Pair]:
    """The pairs that this term forms with each of the others."""
    found = []
    for other, other_sign in others.items():
        first, second = (place, other) if place < other else (other, place)
        found.append(Pair(first[0], second[0], second[1] - first[1], sign * other_sign))
    return found


def _replace(
    output: dict[Place, int], pair: Pair, source: int, counts: Counter[Pair]
) -> list[Pair]:
    """Puts `source` wherever the output has `pair`. Returns the new pairs that this forms."""
    formed = []
    for first in [place for place in output if place[0] == pair.first]:
        second = pair.second, first[1] + pair.distance
        if first in output and output.get(second) == output[first] * pair.sign:
            sign = output[first]
            for place in (first, second):
                counts.subtract(_pairs_with(place, output.pop(place), output))
            place = source, min(first[1], second[1])
            new = _pairs_with(place, sign, output)
            counts.update(new)
            formed += new
            output[place] = sign
    return formed
