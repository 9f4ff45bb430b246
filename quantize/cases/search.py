"""The search for the narrowest widths that pass a test."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import ClassVar

from loopwire.quantize.calibrate import Calibration
from loopwire.quantize.cases.base import AnyMachine, Cases, Quantized
from loopwire.quantize.convert import Conversion, convert
from loopwire.quantize.widths import Widths, choices_of

ADVICE = "Give --weight-bits and --activation-bits to write it all the same"


def _cost(pair: tuple[int, int]) -> int:
    """An activation bit widens the multipliers as a weight bit does, and doubles the tables."""
    weight, activation = pair
    return weight * activation**2


def cheapest_first(
    weights: Sequence[int], activations: Sequence[int], promising: Callable[[Widths], bool]
) -> list[Widths]:
    """The pairs of widths to try, in order of cost.

    A weight width that fails with the widest activations is taken to fail with all, and the same
    the other way round. Two binary searches rule those out.
    """
    first = bisect_left(weights, True, key=lambda w: promising(Widths.of(w, activations[-1])))
    if not (weights := weights[first:]):
        return []
    first = bisect_left(activations, True, key=lambda a: promising(Widths.of(weights[-1], a)))
    return [Widths.of(*pair) for pair in sorted(product(weights, activations[first:]), key=_cost)]


class SearchedCases(Cases[AnyMachine]):
    """Cases whose widths are found by a search. They come in three separate sets: one to calibrate
    on, one to search on, and one to check the result."""

    options: ClassVar[tuple[str, ...]] = ("weight_bits", "activation_bits")
    calibration: Calibration
    _latest: Conversion | None = None

    @abstractmethod
    def calibrate(self) -> Calibration:
        """Prepare the graph and calibrate it. This is called once, before the other methods."""

    @abstractmethod
    def passes(self, conversion: Conversion) -> bool:
        """Whether a conversion passes on the search's cases. This test is stricter than `check`, so
        that what passes it is likely to hold on new cases."""

    @abstractmethod
    def check(self, conversion: Conversion) -> Quantized | None:
        """The finished model, or None if it fails on cases that the search has not seen."""

    @abstractmethod
    def fallback(self) -> Quantized:
        """The model for when there was no search, or no widths passed it."""

    @cached_property
    def choices(self) -> tuple[Sequence[int], Sequence[int]]:
        """The widths that weights and activations may have."""
        return choices_of(self.request.get("weight_bits"), self.request.get("activation_bits"))

    @property
    def widest(self) -> Widths:
        weights, activations = self.choices
        return Widths.of(weights[-1], activations[-1])

    @property
    def given(self) -> int:
        """How many of the two widths the user gave."""
        return sum(len(each) == 1 for each in self.choices)

    def widths(self) -> Iterable[Widths]:
        """The widths that the search tries, in order."""
        return [] if self.given == 2 else cheapest_first(*self.choices, self.promising)

    def promising(self, widths: Widths) -> bool:
        """A quick test that rules out widths. It may accept widths that fail the full test, but
        never rejects any that pass."""
        return self._tried(widths)

    def convert(self, widths: Widths) -> Conversion:
        """Convert at these widths. The last result is cached, since it is checked if it passes."""
        if not self._latest or self._latest.widths != widths:
            self.progress(f"Trying {widths}", 0, None)
            self._latest = convert(self.calibration, widths)
        return self._latest

    def _tried(self, widths: Widths) -> bool:
        if widths not in self._verdicts:
            self._verdicts[widths] = self.passes(self.convert(widths))
        return self._verdicts[widths]

    def candidates(self) -> Iterator[Quantized]:
        self._verdicts: dict[Widths, bool] = {}
        self.choices  # noqa: B018 (bad widths are refused before any work)
        self.calibration = self.calibrate()
        passed: list[Widths] = []
        for widths in self.widths():
            worthwhile = not any(map(widths.covers, passed)) and self._tried(widths)
            if worthwhile and (found := self.check(self.convert(widths))):
                passed.append(widths)
                yield found
        if not passed:
            yield self.fallback()
