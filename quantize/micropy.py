"""Quantizing MicroPy's decoder on runs of random programs. Every count is of steps."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

import numpy as np

from loopwire.machines.micropy.machine import USUAL_SIZES, MicroPy
from loopwire.machines.micropy.trials import Trial, trials
from loopwire.model.float_ops import Attention
from loopwire.model.graph import Graph, on_one_core
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.model.packed import Answers, Packed, answers
from loopwire.model.progress import Progress
from loopwire.quantize.blame import packed_logit_errors
from loopwire.quantize.calibrate import Calibration, calibrate_packs
from loopwire.quantize.convert import Conversion, convert
from loopwire.quantize.job import (
    EXCUSED_SHARE,
    LEAST_HELD_SHARE,
    UNGUIDED,
    default_widths,
    float_notes,
)
from loopwire.quantize.keys import center_keys_within
from loopwire.quantize.prepare import prepare
from loopwire.quantize.reference import TIE_SHARE
from loopwire.quantize.report import NoWidthsSuffice, Report
from loopwire.quantize.search import KEPT_SHARE, cheapest_first
from loopwire.quantize.widths import Widths

STEPS = 3000
"""Calibration, the search and the check each use so many."""

_STEPS_PER_LONG_PACK = 100
_LONG_PACK_TOKENS = 192
_CENTERING_SHARE = 8
_MATCH_ROOM = 1.15
"""Room beyond the usual, as a query or key that saturates no longer matches exactly."""
_SCORE_ROOM = 1.5
"""Two scores that both saturate would tie."""


def calibrate_on_runs(
    graph: Graph, machine: MicroPy, rng: np.random.Generator, steps: int, progress: Progress
) -> Calibration:
    """Few random runs fill the context, so pieces of the largest programs are added."""
    packs = [trial.pack for trial in trials(machine, rng, steps)]
    scalar_rng = random.Random(int(rng.integers(2**63)))
    for _ in range(-(-steps // _STEPS_PER_LONG_PACK)):
        large = machine.random_program(scalar_rng, USUAL_SIZES[-2:])
        packs += islice(machine.packs(large, scalar_rng, _LONG_PACK_TOKENS), 1)
    graph = prepare(graph)
    graph = center_keys_within(graph, calibrate_packs(graph, packs[::_CENTERING_SHARE]).ranges)
    calibration = calibrate_packs(graph, packs, progress)
    for op in graph.ops:
        if isinstance(op, Attention):
            calibration.top_scores[op.name].widen(_SCORE_ROOM)
            for name in op.inputs[:2]:
                calibration.ranges[name].widen(_MATCH_ROOM)
    return replace(calibration, shared_angles=True)


@dataclass(frozen=True, eq=False)
class _Case:
    """A trial, the float model's answers, and per step its margin and whether that is clear."""

    trial: Trial
    floats: Answers
    margins: Array
    held: Array


@dataclass(frozen=True)
class _Check:
    """Per step of the cases: the integer model's margin in float logits, and if it differs."""

    conversion: Conversion
    cases: list[_Case]
    margins: Array
    changed: Array

    @property
    def lost(self) -> Array:
        return np.asarray(_held(self.cases) & (self.margins < 0))


def _held(cases: list[_Case]) -> Array:
    return np.concatenate([case.held for case in cases])


def _judge(conversion: Conversion, case: _Case) -> tuple[Array, Array]:
    found, trial = answers(conversion.graph, case.trial.pack), case.trial
    step = conversion.formats[conversion.graph.head.inputs[0]].step[0]
    return step * trial.least(found.margins), ~trial.least(found.tokens == case.floats.tokens)


class _Job:
    def __init__(self, graph: Graph, machine: MicroPy, steps: int, progress: Progress) -> None:
        self.graph, self.machine, self.steps, self.progress = graph, machine, steps, progress
        self.rng = np.random.default_rng(0)
        calibration = calibrate_on_runs(graph, machine, self.rng, steps, progress)
        self.convert = cache(partial(convert, calibration))
        self.prepared = calibration.graph
        self.notes: list[str] = []

    def fresh_cases(self) -> list[_Case]:
        self.progress("Running the float model", 0, None)
        runs = list(trials(self.machine, self.rng, self.steps))
        found = [answers(self.graph, trial.pack) for trial in runs]
        tie = TIE_SHARE * np.median(np.abs(np.concatenate([each.margins for each in found])))
        return [
            _Case(trial, floats, margins := trial.least(floats.margins), margins > tie)
            for trial, floats in zip(runs, found, strict=True)
        ]

    def check(self, widths: Widths) -> _Check:
        cases = self.fresh_cases()
        self.progress("Checking on fresh programs", 0, None)
        conversion = self.convert(widths)
        parts = zip(*(_judge(conversion, case) for case in cases), strict=True)
        return _Check(conversion, cases, *map(np.concatenate, parts))

    def _sufficient(
        self, cases: list[_Case], weights: Sequence[int], activations: Sequence[int]
    ) -> Iterator[Widths]:
        @cache
        def keeps_margins(widths: Widths) -> bool:
            for done, case in enumerate(cases):
                self.progress(f"Trying {widths}", done, len(cases))
                margins, _ = _judge(self.convert(widths), case)
                if (case.held & (margins < KEPT_SHARE * case.margins)).any():
                    # What defeats one choice of widths is likely to defeat the next.
                    cases.insert(0, cases.pop(done))
                    return False
            return True

        return filter(keeps_margins, cheapest_first(weights, activations, keeps_margins))

    def search(self, weights: Sequence[int], activations: Sequence[int]) -> _Check:
        cases = self.fresh_cases()
        if _held(cases).mean() < LEAST_HELD_SHARE:
            self.notes.append(UNGUIDED)
            return self.check(default_widths(weights, activations))
        for widths in self._sufficient(cases, weights, activations):
            if not (check := self.check(widths)).lost.any():
                return check
        self.notes.append("No widths kept a safe margin on every step, so the widest were taken.")
        return self.check(Widths.of(weights[-1], activations[-1]))

    def blame(self, check: _Check) -> tuple[str, str]:
        self.progress("Finding the layer that loses most", 0, None)
        owners = [case for case in check.cases for _ in case.held]
        pack = owners[check.lost.argmax()].trial.pack
        errors = packed_logit_errors(Packed(self.prepared, pack), check.conversion)
        layer = max(errors, key=errors.__getitem__)
        return (
            f"With {check.conversion.widths}, {check.lost.sum():,} of {_held(check.cases).sum():,} "
            f"steps that the float model gets right go wrong; layer {layer} loses most."
        ), layer


def quantize_micropy(
    graph: Graph,
    machine: MicroPy,
    weights: Sequence[int],
    activations: Sequence[int],
    steps: int,
    progress: Progress,
) -> tuple[Model, Report]:
    """At the cheapest of these widths that suffice. See `quantize_graph`."""
    with on_one_core():
        job, given = (
            _Job(graph, machine, steps, progress),
            (len(weights), len(activations)).count(1),
        )
        widest = Widths.of(weights[-1], activations[-1])
        check = job.check(widest) if given == 2 else job.search(weights, activations)
        wrong = np.concatenate([case.margins < 0 for case in check.cases])
        float_wrong, float_tied = int(wrong.sum()), int((~wrong & ~_held(check.cases)).sum())
        job.notes += float_notes(float_wrong, float_tied, f"{steps:,} steps")
        widths = check.conversion.widths
        if check.lost.any():
            sentence, layer = job.blame(check)
            if not given and widths == widest and check.lost.sum() > EXCUSED_SHARE * float_wrong:
                raise NoWidthsSuffice(f"no widths suffice. {sentence}", layer)
            job.notes.append(sentence)
    model = Model(machine=machine, float_graph=graph, integer_graph=check.conversion.graph)
    right = check.margins[check.margins > 0]
    return model, Report(
        parameters=model.parameters,
        checked=steps,
        wrong=steps - len(right),
        changed=int(check.changed.sum()),
        float_wrong=float_wrong,
        float_tied=float_tied,
        weight_bits=widths.weight,
        activation_bits=widths.activation,
        residual_bits=widths.residual,
        worst_margin=float(right.min()) if right.size else None,
        notes=tuple(job.notes),
        counted="steps",
    )
