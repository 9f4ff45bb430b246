"""The lag loop on the CPU, around any function from windows to answers."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loopwire.machines.lag.loop import MAX_QUEUE, LagLoop, spell
from loopwire.machines.loop import Outcome, Tokens, flagged


class QueueRunner:
    """The windows that a queue holds do not depend on each other, so `step` takes them together."""

    def __init__(self, loop: LagLoop, positions: int, step: Callable[[Tokens], Tokens]) -> None:
        self.positions, self.capacity, self._step = positions, MAX_QUEUE, step
        self._spell = cache(partial(spell, loop.emissions))

    def advance(self, queue: Tokens, max_passes: int) -> Outcome:
        """Run from `queue` until it halts or is full, or for `max_passes`."""
        passes, halted, full = 0, False, False
        while passes < max_passes and not (halted or full):
            windows = sliding_window_view(queue, self.positions)[: max_passes - passes]
            dropped, appended = 0, list[int]()
            for answer in self._step(windows)[:, -1].tolist():
                word = self._spell(answer)
                halted = not word
                full = len(queue) - dropped - 1 + len(appended) + len(word) > self.capacity
                if halted or full:
                    break
                dropped += 1
                appended += word
            queue = np.concatenate([queue[dropped:], np.array(appended, np.int64)])
            passes += dropped + halted
        return Outcome(queue, passes, halted, flags=flagged(full=full))

    def follow(self, queue: Tokens, max_passes: int) -> Outcome:
        """Like `advance`, but it may stop after a pass whose answer it knows to be wrong."""
        return self.advance(queue, max_passes)
