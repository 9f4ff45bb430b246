"""Cases that are sampled states of a machine. A state is all the tokens that one pass reads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from loopwire.machines.lag.machine import LagMachine
from loopwire.machines.loop import Tokens
from loopwire.machines.run import FLOATS, INTERPRETER
from loopwire.machines.sweep import StepMachine
from loopwire.machines.token_file import read_states
from loopwire.model.graph import Graph
from loopwire.model.op import Array
from loopwire.model.progress import Progress, silent
from loopwire.quantize.blame import Tracer, tracer_of
from loopwire.quantize.calibrate import Calibration, calibrate
from loopwire.quantize.cases.base import SAMPLED_PASSES, Sample, multiply_adds
from loopwire.quantize.cases.batches import CaseBatch, Decisions, Reference
from loopwire.quantize.cases.margins import MarginCases
from loopwire.quantize.factor import factor
from loopwire.quantize.grid import on_grid
from loopwire.quantize.keys import center_keys
from loopwire.quantize.prepare import prepare
from loopwire.quantize.widths import Widths

TRACED_ROWS = 4096

_MULTIPLY_ADDS = 2e11
"""The budget for running a graph once on all states of the search, or of the check."""
_SAMPLE_MULTIPLY_ADDS = 2e10
_STATE_COUNTS = 2048, 32768
_CALIBRATION_SHARE = 8
_UNSEARCHED_SHARE = 4
_SCREENED_SHARE = 1 / 16
_CHUNK = 2048
_BLAMED_STATES = 16
_FACTORED_STATES = 64


def sample_sizes(floats: Graph, integers: Graph) -> tuple[int, int]:
    """How many states a `Sample` has time for, and how many of those it can trace op by op."""
    affordable = _SAMPLE_MULTIPLY_ADDS / (floats.positions * multiply_adds(floats))
    # Measuring each op's error runs the rest of the graph again, so it costs half a pass per op.
    traced = min(TRACED_ROWS / floats.rows[floats.head.name], 2 * affordable / len(integers.ops))
    return int(np.clip(affordable, 1, SAMPLED_PASSES)), max(1, int(traced))


@dataclass(frozen=True)
class States(CaseBatch):
    """Each state is one item and one case. `successors` has the right token at each position that a
    pass decides."""

    states: Tokens
    successors: Tokens

    first_chunk = 128

    @property
    def expected(self) -> Tokens:
        return self.successors

    @property
    def items(self) -> Tokens:
        return np.arange(len(self.states))

    def take(self, items: Tokens) -> "States":
        return States(self.states[items], self.successors[items])

    def decide(self, graph: Graph, activity: str = "", progress: Progress = silent) -> Decisions:
        def work(batch: Tokens) -> Decisions:
            logits = graph.batch_logits(batch)
            tokens = graph.head.compute(logits)
            return Decisions(tokens, graph.head.margins(logits, tokens))

        parts = []
        for start in range(0, len(self.states), _CHUNK):
            progress(activity, start, len(self.states))
            parts += graph.batches(work, self.states[start : start + _CHUNK])
        return Decisions(*map(np.concatenate, zip(*parts, strict=True)))

    def least(self, per_decision: Array) -> Array:
        return np.asarray(per_decision.min(1))

    def tracer(self) -> Tracer:
        return tracer_of(self.states[:_BLAMED_STATES])


class StateCases(MarginCases[StepMachine | LagMachine]):
    """Cases for the state and lag loops. If a machine has no interpreter, its float model gives the
    right answers."""

    unit = "state"
    options = (*MarginCases.options, "calibration")

    @property
    def has_rule(self) -> bool:
        return self.machine.interpreter is not None

    @property
    def _count(self) -> int:
        affordable = _MULTIPLY_ADDS / (self.graph.positions * multiply_adds(self.graph))
        return self.request.get("states") or int(np.clip(affordable, *_STATE_COUNTS))

    def _batch(self, rng: np.random.Generator, count: int) -> States:
        states, step = self.machine.sample(rng, count), self.machine.interpreter or self.graph.step
        return States(states, step(states)[:, -self.graph.rows[self.graph.head.name] :])

    def draw(self, *, searched: bool) -> States:
        return self._batch(self.rng, -(-self._count // (1 if searched else _UNSEARCHED_SHARE)))

    @cached_property
    def _calibrated(self) -> States:
        return self._batch(self.rng, max(self._count // _CALIBRATION_SHARE, 256))

    @cached_property
    def first_look(self) -> Reference:
        return self.judged(self._calibrated)

    def calibrate(self) -> Calibration:
        graph, extra = self.graph, self.request.get("calibration")
        if isinstance(extra, str | Path):
            extra = read_states(Path(extra), graph.positions, graph.vocabulary)
        tokens, tied = self._calibrated.states, self.first_look.tied
        self.progress("Factoring", 0, None)
        if on_grid(graph):
            self.notes = ["The weights lie on a grid, so every scale is a shift."]
        else:
            graph, self.notes = factor(graph, tokens[~tied])
        if extra is not None:
            tokens = np.concatenate([tokens, extra])
        return calibrate(center_keys(prepare(graph), tokens), tokens, self.progress)

    def promising(self, widths: Widths) -> bool:
        return self.passes(self.convert(widths), _SCREENED_SHARE)

    def sample(self, integers: Graph, rng: np.random.Generator) -> Sample:
        count, traced = sample_sizes(self.graph, integers)
        states = self.machine.sample(rng, count)
        margins = integers.margins(states, (self.machine.interpreter or self.graph.step)(states))
        return Sample(
            what="random states",
            judge=INTERPRETER if self.has_rule else FLOATS,
            margins=margins,
            tracer=tracer_of(states[:traced]),
            factored=lambda graph: factor(graph, states[margins > 0][:_FACTORED_STATES])[0],
        )
