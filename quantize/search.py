"""The narrowest widths at which the integer graph keeps the float graph's decisions."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from loopwire.model.progress import Progress, silent
from loopwire.quantize.calibrate import Calibration
from loopwire.quantize.convert import Conversion, convert
from loopwire.quantize.reference import Reference, decide, signed_margins
from loopwire.quantize.widths import Widths

KEPT_SHARE = 1 / 3
"""How much of each state's float margin must be left. The rest is for states not tried."""

_FIRST_CHUNK = 128
_LAST_CHUNK = 4096
_SCREENED_SHARE = 1 / 16


def _cost(pair: tuple[int, int]) -> int:
    """An activation bit widens the multipliers as a weight bit does, and doubles the tables."""
    weight, activation = pair
    return weight * activation**2


def cheapest_first(
    weights: Sequence[int], activations: Sequence[int], promising: Callable[[Widths], bool]
) -> list[Widths]:
    """The pairs to try. A width that fails beside the widest of the other kind fails beside all."""
    first = bisect_left(weights, True, key=lambda w: promising(Widths.of(w, activations[-1])))
    if not (weights := weights[first:]):
        return []
    first = bisect_left(activations, True, key=lambda a: promising(Widths.of(weights[-1], a)))
    return [Widths.of(*pair) for pair in sorted(product(weights, activations[first:]), key=_cost)]


class Search:
    """Tries widths on the states of a reference, the hardest known first."""

    def __init__(
        self, calibration: Calibration, reference: Reference, progress: Progress = silent
    ) -> None:
        self._calibration = calibration
        self._reference = reference
        self._progress = progress
        held = np.flatnonzero(reference.held)
        self._order = held[np.argsort(reference.margins[held], kind="stable")]

    def keeps_margins(self, conversion: Conversion, share: float = 1) -> bool:
        """On that share of the states. It stops at the first margin that is too small."""
        reference, total = self._reference, int(np.ceil(share * len(self._order)))
        done = 0
        while done < total:
            self._progress(f"Trying {conversion.widths}", done, total)
            end = min(done + min(max(done, _FIRST_CHUNK), _LAST_CHUNK), total)
            chunk = self._order[done:end]
            decisions = decide(conversion.graph, reference.states[chunk])
            margins = signed_margins(conversion, decisions, reference.decided[chunk])
            lost = margins < KEPT_SHARE * reference.margins[chunk]
            if lost.any():
                # What defeats one choice of widths is likely to defeat the next.
                rest = self._order[~np.isin(self._order, chunk[lost])]
                self._order = np.concatenate([chunk[lost], rest])
                return False
            done = end
        return True

    def _promising(self, widths: Widths) -> bool:
        return self.keeps_margins(convert(self._calibration, widths), _SCREENED_SHARE)

    def sufficient(
        self, weights: Sequence[int], activations: Sequence[int]
    ) -> Iterator[Conversion]:
        """The conversions that pass, cheapest first."""
        for widths in cheapest_first(weights, activations, self._promising):
            conversion = convert(self._calibration, widths)
            if self.keeps_margins(conversion):
                yield conversion
