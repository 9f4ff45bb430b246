"""A run of a lag machine: its queue, and the windows that the network reads.

Where the queue is a ring that holds a tape, a step is many *trips* of a head round that ring.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from loopwire.machines.lag.referee import QueueFrame, QueueReferee, QueueRun
from loopwire.machines.loop import Tokens
from loopwire.model.graph import Graph
from loopwire.model.model import Model
from loopwire.report.packing import Palette, clipped, packed
from loopwire.report.views.tape import Tapes

_ALL_TRIPS, _LAST_TRIPS = 1 << 15, 1 << 12
"""The most trips that a page holds, and the most for the step at which the run halts or fails."""
_ALL_PASSES = 1 << 27
"""The most passes that are replayed to find those trips, so a long ring gets fewer."""

_Trip = tuple[int, list[int], int, int, list[int]]
"""The head's place and the windows at it. Then, to make the next trip's ring: from where and how
many tokens to take out, and what to put in."""


def queue_bytes(graph: Graph, frame: QueueFrame) -> int:
    """About what a frame takes in a page, with the tape that its ring holds."""
    return 2 * len(frame.tokens) + 1000


class _Rings:
    """Describes the ring of each frame, and numbers the tokens and windows that it meets."""

    def __init__(self, referee: QueueReferee[QueueRun]) -> None:
        self._referee, self._width = referee, referee.exact.positions
        self.tokens: Palette[int] = Palette()
        self.windows: Palette[tuple[int, ...]] = Palette()

    def _window(self, tokens: Tokens, start: int = 0) -> int:
        return self.windows[tuple(tokens[start : start + self._width].tolist())]

    def _turn(self, frame: QueueFrame) -> int:
        """How far to rotate the ring back to the start of a trip, if a halt cut one short."""
        return int((frame.tokens[1:] == self._referee.boundary).argmax()) + 1 if frame.halted else 0

    def _ring(self, frame: QueueFrame) -> str:
        distinct, places = np.unique(frame.tokens[1:], return_inverse=True)
        numbers = np.array(self.tokens.numbers(distinct.tolist()))
        return packed(np.roll(numbers[places], -self._turn(frame)))

    def _change(self, ring: Tokens, after: Tokens) -> tuple[int, int, list[int]]:
        """The splice that turns `ring` into `after`: its start, its length, the new tokens."""
        start = int(np.append(ring != after[: len(ring)], True).argmax())
        same = ring[start:][::-1] == after[::-1][: len(ring) - start]
        end = int(np.append(same, False).argmin())
        added = after[start : len(after) - end].tolist()
        return start, len(ring) - start - end, self.tokens.numbers(added)

    def _tour(self, frame: QueueFrame, most: int) -> tuple[list[_Trip], bool]:
        """The first trips of the step after this frame, and whether there are more."""
        queue, referee, trips = frame.tokens, self._referee, list[_Trip]()
        if frame.halted:
            return [(-self._turn(frame) % (len(queue) - 1), [self._window(queue)], 0, 0, [])], False
        left = referee.steps_from(queue, 1)[1].passes
        while left > 0 and len(trips) < most:
            ring, trip = queue[1:], referee.exact.advance(queue, len(queue) - 1)
            # The trip's last window reaches the first token that the trip wrote.
            transcript = np.append(queue, trip.tokens[min(len(ring) - trip.passes + 1, len(ring))])
            head = referee.find_head(ring)
            places = range(max(head - 1, 0), min(head + 2, trip.passes))
            windows = [self._window(transcript, place) for place in places]
            if trip.halted or trip.full:
                return [*trips, (head, windows, 0, 0, [])], False
            trips.append((head, windows, *self._change(ring, trip.tokens[1:])))
            queue, left = trip.tokens, left - trip.passes
        return trips, left > 0

    def frame(self, frame: QueueFrame, most_trips: int) -> dict[str, Any]:
        """A queue that is no ring has one trip, which holds its one window."""
        if self._referee.boundary is None:
            return {"tour": [(0, [self._window(frame.tokens)], 0, 0, [])]}
        tour, cut = self._tour(frame, most_trips)
        return {"ring": self._ring(frame), "tour": tour, "cut": cut}

    def predictions(self, model: Model, graph: Graph) -> Iterator[list[Any]]:
        """Per window: its tokens, the graph's answer and margin, and any correction to it."""
        windows, spell = np.array(list(self.windows)), self._referee.spell_answer
        logits = graph.logits(windows)[:, -1]
        answers = graph.head.compute(logits)
        margins = graph.head.margins(logits, answers).astype(float).round(1)
        right = (model.machine.interpreter or model.float_graph.step)(windows)[:, -1]
        columns = (each.tolist() for each in (windows, answers, margins, right))
        for window, answer, margin, wanted in zip(*columns, strict=True):
            correction = None if answer == wanted else clipped(spell(wanted))
            yield [self.tokens.numbers(window), clipped(spell(answer)), margin, correction]

    def describe(self, token: int) -> tuple[str, str, bool]:
        """Its name, its kind, and whether it is marked."""
        return clipped(self._referee.spell(np.array([token]))), *self._referee.kind_of(token)


def queue_view(
    model: Model, graph: Graph, run: QueueRun, frames: Sequence[QueueFrame]
) -> dict[str, Any]:
    """The back end gives the ring after each step. The referee replays the trips in between."""
    last, referee = frames[-1], frames[-1].referee
    rings, tapes = _Rings(referee), Tapes(referee.blank)
    affordable = _ALL_PASSES // len(last.tokens)
    spare = min(_ALL_TRIPS, affordable)

    def describe(index: int, frame: QueueFrame) -> dict[str, Any]:
        nonlocal spare
        most, passes = max(1, spare // (len(frames) - index)), frame.passes
        if frame is last:
            # The passes that find the halt belong to no step, so the last one takes them.
            passes = run.passes
            most = min(_LAST_TRIPS, affordable) if run.halted or run.mismatch else 1
        state, tape, head = referee.read(frame.tokens, halted=frame is last and run.halted)
        position = head if frame.position is None else frame.position
        ring = rings.frame(frame, most)
        spare -= len(ring["tour"])
        shown = tapes.frame(state, referee.cells(tape), position - head, position)
        return {"step": frame.step, "passes": passes, **shown, **ring}

    return {
        "frames": [describe(*each) for each in enumerate(frames)],
        "ring": referee.boundary is not None,
        "windows": list(rings.predictions(model, graph)),
        "tokens": list(map(rings.describe, rings.tokens)),
        **tapes.legend(),
    }
