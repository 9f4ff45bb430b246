"""Cases that are the steps of random programs, for a machine on the PENCIL loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.pencil.machine import PencilMachine, Trial
from loopwire.machines.run import INTERPRETER
from loopwire.model.float_ops import Attention
from loopwire.model.graph import Graph, on_all_cores
from loopwire.model.op import Array
from loopwire.model.packed import Packed, answers
from loopwire.model.progress import Progress, silent
from loopwire.quantize.blame import Tracer
from loopwire.quantize.calibrate import Calibration, calibrate_packs
from loopwire.quantize.cases.base import SAMPLED_PASSES, Sample
from loopwire.quantize.cases.batches import CaseBatch, Decisions
from loopwire.quantize.cases.margins import MarginCases
from loopwire.quantize.keys import center_keys_within
from loopwire.quantize.prepare import prepare

STEPS = 3000
"""How many steps calibration, the search and the check each use."""

_STEPS_PER_LONG_PACK = 100
_TRACED_TOKENS = 768
_CENTERING_SHARE = 8
_MATCH_ROOM = 1.3
"""Extra range for attention's inputs and outputs. They are sums over a token's bits, so a rare
token can exceed the calibrated range, and once it saturates it is no longer matched or copied
exactly."""
_SCORE_ROOM = 1.5
"""Extra range for attention scores, because two scores that both saturate would tie."""


@dataclass(frozen=True)
class Runs(CaseBatch):
    """Each run is an item, and each of its steps a case."""

    trials: Sequence[Trial]

    first_chunk = 1

    @property
    def expected(self) -> Tokens:
        return np.concatenate([trial.pack.answers for trial in self.trials])

    @property
    def items(self) -> Tokens:
        return np.arange(len(self.trials)).repeat([len(trial.starts) for trial in self.trials])

    def take(self, items: Tokens) -> "Runs":
        return Runs([self.trials[item] for item in items])

    def decide(self, graph: Graph, activity: str = "", progress: Progress = silent) -> Decisions:
        progress(activity, 0, None)
        parts = on_all_cores(partial(answers, graph), [trial.pack for trial in self.trials])
        return Decisions(*map(np.concatenate, zip(*parts, strict=True)))

    def least(self, per_decision: Array) -> Array:
        parts = np.split(per_decision, np.cumsum([len(each.pack.asked) for each in self.trials]))
        return np.concatenate(list(map(Trial.least, self.trials, parts)))

    def tracer(self) -> Tracer:
        return partial(Packed, pack=self.trials[0].pack)


class RunCases(MarginCases[PencilMachine]):
    unit = "step"

    def draw(self, *, searched: bool) -> Runs:
        return Runs(list(self.machine.random_trials(self.rng, self.request.get("states") or STEPS)))

    def calibrate(self) -> Calibration:
        runs, graph = self.draw(searched=True), prepare(self.graph)
        packs = [trial.pack for trial in runs.trials]
        packs += self.machine.long_packs(self.rng, -(-len(runs.items) // _STEPS_PER_LONG_PACK))
        graph = center_keys_within(graph, calibrate_packs(graph, packs[::_CENTERING_SHARE]).ranges)
        calibration = calibrate_packs(graph, packs, self.progress)
        for op in graph.ops:
            if isinstance(op, Attention):
                calibration.top_scores[op.name].widen(_SCORE_ROOM)
                for name in (*op.inputs, op.name):
                    calibration.ranges[name].widen(_MATCH_ROOM)
        return replace(calibration, shared_angles=True)

    def sample(self, integers: Graph, rng: np.random.Generator) -> Sample:
        runs = Runs(list(self.machine.random_trials(rng, SAMPLED_PASSES // 8)))
        longest = max(runs.trials, key=lambda trial: min(len(trial.pack.asked), _TRACED_TOKENS))
        return Sample(
            what="tokens of random programs' runs",
            judge=INTERPRETER,
            margins=runs.decide(integers).margins,
            tracer=Runs([longest]).tracer(),
        )
