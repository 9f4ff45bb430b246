"""Follows nextpnr's log, to show its progress and to notice a route that must be given up."""

import math
import re

from loopwire.model.progress import Progress

_STAGES = {
    "Packing IOs": "packing cells",
    "Creating initial analytic placement": "placing",
    "Running Static placer": "placing",
    "Running simulated annealing placer for refinement": "refining the placement",
    "Routing..": "routing",
}
_ARCS = re.compile(r"Routing (\d+) arcs")
_ARCS_LEFT = re.compile(r"Info: +\d+ \|[\d ]+\|[\d ]+\| +(\d+)\|")
_PLACER_STEP = re.compile(r"Info: iter=(\d+) ")
_MOST_PLACER_STEPS = 800
"""Where the static placer ends at all, it has taken 450 to 600 steps."""
_HOLD_VIOLATION = re.compile(r"Info: +hold +\S+ +\S+ Source (.+)")


class PlacerStuck(Exception):
    """The static placer waits for block RAMs to spread out. In some designs they never do."""


class BadRoute(Exception):
    """This seed gives no usable route. The text says why, and another seed may do better."""


class RouterLog:
    """The router reports how many arcs (connections) are left, once for each thousand it routes.

    It has stalled after more than `patience` reports with no new low. Counting reports rather
    than seconds gives the same bitstream on a slow computer as on a fast one.

    No clock is slow enough to cure a hold violation, so one is fatal too, except at the pins that
    match `false_holds`.
    """

    def __init__(self, progress: Progress, patience: int, false_holds: str | None) -> None:
        self._progress, self._patience, self._false_holds = progress, patience, false_holds
        self._arcs, self._fewest, self._idle = 0, math.inf, 0

    def __call__(self, line: str) -> None:
        for mark, stage in _STAGES.items():
            if mark in line:
                self._progress(stage, 0, None)
        if (found := _PLACER_STEP.match(line)) and int(found[1]) > _MOST_PLACER_STEPS:
            raise PlacerStuck
        if found := _ARCS.search(line):
            self._arcs = int(found[1])
        elif self._arcs and (found := _ARCS_LEFT.match(line)):
            left = int(found[1])
            self._idle = 0 if left < self._fewest else self._idle + 1
            self._fewest = min(self._fewest, left)
            if self._idle > self._patience:
                left_over = f"{self._fewest:,} of {self._arcs:,} connections left"
                raise BadRoute(f"the router stalled with {left_over}")
            self._progress("routing", max(self._arcs - int(self._fewest), 0), self._arcs)
        elif found := _HOLD_VIOLATION.match(line):
            pin = found[1].strip()
            if not (self._false_holds and re.fullmatch(self._false_holds, pin)):
                raise BadRoute(f"the route violates the hold time of {pin}")
