"""The check of every run: a back end and a referee advance a few steps at a time, and are
compared."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

from loopwire.machines.referee import Expected, Referee
from loopwire.machines.run import Mismatch, Run
from loopwire.model.progress import Progress, silent
from loopwire.sim.backend import Backend, HardwareMismatch
from loopwire.sim.observer import Observer

AnyRun = TypeVar("AnyRun", bound=Run)


class _Repeats:
    """Brent's cycle test: compare with one remembered state, renewed at doubling distances."""

    def __init__(self) -> None:
        self._remembered: Hashable = None
        self._count = 0

    def first(self, expected: Expected) -> int | None:
        """After how many of the stretch's steps the run is back in an earlier state."""
        for steps, place in enumerate(expected.places):
            if place is not None and place == self._remembered:
                return steps
            self._count = 0 if place is None else self._count + 1
            if self._count.bit_count() <= 1:
                self._remembered = place
        return None


class _Doubt(NamedTuple):
    """A stretch that was wrong as a whole, and is being run again in shorter ones.

    If all of those pass, the fault shows only when the back end runs without a pause, and the run
    still fails, at step `end`.
    """

    end: int
    halts: bool
    problem: str


def lockstep(
    referee: Referee[AnyRun],
    backend: Backend,
    *,
    max_steps: int | None = None,
    progress: Progress = silent,
    observer: Observer | None = None,
    advise: Callable[[str], object] = lambda advice: None,
) -> AnyRun:
    """Run until a halt, a difference, a limit or `max_steps`.

    Each stretch of steps starts from the tokens that the back end itself gave last. A stretch that
    differs is bisected to find the wrong step. Without `max_steps`, a run that returns to an
    earlier state is ended as endless. `advise` is told the run's `advice` as soon as it has any.
    """
    run, repeats, doubt = referee.run, _Repeats(), None
    run.on, run.cycles = backend.name, None if backend.kind == "cpu" else 0
    stride: int = min(getattr(referee.strides, backend.kind), backend.longest_stretch)
    backend.forget()
    _show(referee, observer)
    while not (run.mismatch or run.limit):
        steps = stride if max_steps is None else min(stride, max_steps - run.steps)
        if observer and not backend.batches:
            steps = observer.stretch(run.steps, steps)
        if (expected := referee.expect(steps)) is None:
            break
        if max_steps is None and not doubt and (left := repeats.first(expected)) is not None:
            max_steps, run.endless = run.steps + left, True
            continue
        advised = run.advice
        try:
            problem = _check(referee, backend, expected, is_last_try=steps <= 1)
        except HardwareMismatch as mismatch:
            run.mismatch = Mismatch(run.steps + 1, str(mismatch))
            break
        if problem:
            doubt = _Doubt(run.steps + expected.steps, expected.outcome.halted, problem)
            stride = max(1, expected.steps // 2)
            continue
        _show(referee, observer)
        if run.advice and not advised:
            advise(run.advice)
        progress("checking steps", run.steps, None)
        if doubt and run.steps >= doubt.end and expected.outcome.halted >= doubt.halts:
            break
    if doubt and not (run.mismatch or run.limit):
        problem = f"shorter stretches are right, but in a free run up to here {doubt.problem}"
        run.mismatch = Mismatch(run.steps, problem)
    run.endless &= not (run.mismatch or run.limit)
    return referee.result()


def _check(
    referee: Referee[Run], backend: Backend, expected: Expected, *, is_last_try: bool
) -> str | None:
    """Run one stretch, which the referee then accepts or, on the last try, rejects.

    Returns the problem with a wrong stretch that should be run again in halves.
    """
    # A spare pass leaves it to the back end's own stop test to end the run.
    outcome = backend.follow(expected, expected.outcome.passes + expected.outcome.halted)
    if (problem := referee.judge(expected, outcome)) is None:
        referee.accept(expected, outcome)
        return None
    backend.forget()
    referee.rewind()
    if not is_last_try:
        return problem
    referee.reject(expected, outcome, problem, backend.advance)
    return None


def _show(referee: Referee[Run], observer: Observer | None) -> None:
    if observer:
        for frame in referee.frames():
            observer.see(frame)
