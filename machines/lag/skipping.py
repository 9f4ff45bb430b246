"""The lag loop on the CPU for windows of three tokens, which evaluates each different one once."""

from collections.abc import Callable

import numpy as np

from loopwire.machines.lag.kernel import EMPTY, FULL, HALTED, RUNNING, Spellings, circle, remember
from loopwire.machines.lag.loop import LagLoop, RuleTables
from loopwire.machines.lag.runner import QueueRunner
from loopwire.machines.loop import Outcome, Tokens, flagged

_BATCH = 1 << 16
_MEMO_SLOTS = 1 << 19, 1 << 24
_NO_GUESSES = RuleTables(*[np.zeros(0, np.uint16)] * 4)


def _spellings(loop: LagLoop, vocabulary: int) -> Spellings:
    answers, emissions = np.arange(vocabulary), loop.emissions
    longest = max(len(emission.tokens) for emission in emissions)
    table = Spellings(
        np.zeros(len(answers), np.uint8), np.zeros((len(answers), longest), np.uint16)
    )
    for emission in reversed(emissions):
        matching = answers[answers & emission.mask == emission.code]
        table.counts[matching] = len(emission.tokens)
        for index, token in enumerate(emission.tokens):
            table.tokens[matching, index] = matching & token.keep | token.constant
    return table


class SkippingRunner(QueueRunner):
    """Calls `step` once for each distinct window. Every token of an outcome still comes from it.

    One window at a time would be slow. So the run goes ahead on guessed answers, and `step` then
    takes all the new windows in one batch. If an answer differs from its guess, the run is repeated
    with the true answer. The guesses come from the machine's `rule`. Without one, a pass is guessed
    to change nothing.
    """

    def __init__(
        self,
        loop: LagLoop,
        vocabulary: int,
        step: Callable[[Tokens], Tokens],
        *,
        rule: RuleTables | None = None,
    ) -> None:
        super().__init__(loop, 3, step)
        self._rule, self._spellings = rule, _spellings(loop, vocabulary)
        self._memo, self._held = np.full(_MEMO_SLOTS[0], EMPTY), 0
        self._unknown = np.empty((_BATCH, 4), np.int64)
        self._evaluated = 0

    def _circle(self, queue: Tokens, max_passes: int) -> tuple[Tokens, int, int, Tokens]:
        guesses = self._rule or _NO_GUESSES
        after, passes, ending, missed = circle(
            queue, max_passes, self.capacity, self._memo, self._spellings, guesses, self._unknown
        )
        return after, passes, ending, self._unknown[:missed]

    def _learn(self, windows: Tokens) -> Tokens:
        answers = np.ascontiguousarray(self._step(windows)[:, -1])
        remember(self._memo, np.ascontiguousarray(windows), answers)
        self._held += len(windows)
        self._evaluated += len(windows)
        return answers

    def _make_room(self) -> None:
        if 2 * (self._held + _BATCH) > len(self._memo):
            self._memo, self._held = np.full(min(4 * len(self._memo), _MEMO_SLOTS[1]), EMPTY), 0

    def advance(self, queue: Tokens, max_passes: int) -> Outcome:
        return self._run(queue, max_passes, stop_if_wrong=False)

    def follow(self, queue: Tokens, max_passes: int) -> Outcome:
        return self._run(queue, max_passes, stop_if_wrong=True)

    def _run(self, queue: Tokens, max_passes: int, *, stop_if_wrong: bool) -> Outcome:
        queue, passes, ending, self._evaluated = np.array(queue, np.int64), 0, RUNNING, 0
        while passes < max_passes and ending == RUNNING:
            self._make_room()
            # Without guesses, a run is made again for each trip with a new window: keep it short.
            limit = max_passes - passes if self._rule else min(max_passes - passes, _BATCH)
            after, done, end, unknown = self._circle(queue, limit)
            if len(unknown) and not self._rule:
                self._learn(np.unique(unknown[:, :3], axis=0))
                continue
            if len(unknown) and self._rule:
                wrong = self._learn(unknown[:, :3]) != self._rule.step(unknown[:, :3])[:, -1]
                if wrong.any():
                    # Keep the passes up to the first wrong guess, which now gets the true answer.
                    after, done, end, _ = self._circle(queue, unknown.item(wrong.argmax(), 3) + 1)
                    max_passes = passes + done if stop_if_wrong else max_passes
            queue, passes, ending = after, passes + done, end
        flags = flagged(full=ending == FULL)
        return Outcome(queue, passes, ending == HALTED, flags=flags, evaluated=self._evaluated)
