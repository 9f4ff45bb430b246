"""One quantization from start to finish: calibrate, choose widths, check and report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loopwire.machines.machine import Machine, Tokens
from loopwire.machines.named_lag import NamedLag
from loopwire.model.float_ops import Linear
from loopwire.model.graph import Graph
from loopwire.model.heads import Heads
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.model.progress import Progress
from loopwire.quantize.blame import worst_layer
from loopwire.quantize.calibrate import calibrate
from loopwire.quantize.convert import Conversion, convert
from loopwire.quantize.factor import factor
from loopwire.quantize.grid import on_grid
from loopwire.quantize.keys import center_keys
from loopwire.quantize.prepare import prepare
from loopwire.quantize.reference import Decisions, Reference, decide, signed_margins
from loopwire.quantize.report import NoWidthsSuffice, Report
from loopwire.quantize.search import Search
from loopwire.quantize.widths import Widths

DEFAULT_BITS = 8
"""For a float model that is too seldom right to guide a search."""
UNGUIDED = (
    "The float model is almost never clearly right, so it cannot guide a search; "
    f"widths that were not given are {DEFAULT_BITS} bits."
)

LEAST_HELD_SHARE = 0.05
EXCUSED_SHARE = 0.01
"""Beside the float model's own mistakes, this many more are no reason to refuse a model."""
_MULTIPLY_ADDS = 2e11
"""What one pass over the search's states, or over the final check's, may cost."""
_STATE_COUNTS = 2048, 32768
_CALIBRATION_SHARE = 8
_UNSEARCHED_SHARE = 4
"""Without a search, the check only informs, so it takes this many times fewer states."""


def multiply_adds(graph: Graph) -> int:
    """For one position."""
    return sum(op.weight.size for op in graph.ops if isinstance(op, Linear)) + sum(
        2 * graph.positions * graph.shapes[op.name].width
        for op in graph.ops
        if isinstance(op, Heads)
    )


def affordable_states(graph: Graph) -> int:
    return int(np.clip(_MULTIPLY_ADDS / (graph.positions * multiply_adds(graph)), *_STATE_COUNTS))


def default_widths(weights: Sequence[int], activations: Sequence[int]) -> Widths:
    bits = (each[0] if len(each) == 1 else DEFAULT_BITS for each in (weights, activations))
    return Widths.of(*bits)


def float_notes(wrong: int, tied: int, checked: str) -> list[str]:
    return [
        f"The float model is itself {what} on {count:,} of {checked}; "
        "the integer model is not held to those."
        for count, what in ((wrong, "wrong"), (tied, "nearly tied"))
        if count
    ]


@dataclass(frozen=True)
class Check:
    conversion: Conversion
    reference: Reference
    decisions: Decisions

    @property
    def lost(self) -> Array:
        """The states that only the integer model gets wrong."""
        return np.asarray(self.reference.held & self.decisions.differ(self.reference.decided))


class Job:
    def __init__(
        self, graph: Graph, machine: Machine, states: int, extra: Tokens | None, progress: Progress
    ) -> None:
        self.graph, self.machine, self.states, self.progress = graph, machine, states, progress
        self.rng = np.random.default_rng(0)
        tokens = machine.sample(self.rng, max(states // _CALIBRATION_SHARE, 256))
        self.first_look = Reference.of(graph, machine, tokens, progress)
        progress("Factoring", 0, None)
        if on_grid(graph):
            factored, self.notes = graph, ["The weights lie on a grid, so every scale is a shift."]
        else:
            factored, self.notes = factor(graph, tokens[~self.first_look.tied])
        if extra is not None:
            tokens = np.concatenate([tokens, extra])
        self.calibration = calibrate(center_keys(prepare(factored), tokens), tokens, progress)

    def fresh_reference(self, count: int) -> Reference:
        states = self.machine.sample(self.rng, count)
        return Reference.of(self.graph, self.machine, states, self.progress)

    def check(self, conversion: Conversion, count: int) -> Check:
        reference = self.fresh_reference(count)
        activity = "Checking on fresh states"
        decisions = decide(conversion.graph, reference.states, activity, self.progress)
        return Check(conversion, reference, decisions)

    def unsearched(self, widths: Widths) -> Check:
        count = -(-self.states // _UNSEARCHED_SHARE)
        return self.check(convert(self.calibration, widths), count)

    def run(self, weights: Sequence[int], activations: Sequence[int], widest: Widths) -> Check:
        given = [len(choices) == 1 for choices in (weights, activations)]
        if all(given):
            return self.unsearched(widest)
        if self.first_look.held.mean() < LEAST_HELD_SHARE:
            self.notes.append(UNGUIDED)
            return self.unsearched(default_widths(weights, activations))

        search = Search(self.calibration, self.fresh_reference(self.states), self.progress)
        for conversion in search.sufficient(weights, activations):
            if not (check := self.check(conversion, self.states)).lost.any():
                return check
        check = self.check(convert(self.calibration, widest), self.states)
        excused = EXCUSED_SHARE * check.reference.wrong.sum()
        # Without a rule, most sampled windows are ones that no run meets and no training saw.
        if check.lost.sum() > excused and not any(given) and not isinstance(self.machine, NamedLag):
            sentence, layer = self.blame(check)
            raise NoWidthsSuffice(f"no widths suffice. {sentence}", layer)
        self.notes.append("No widths kept a safe margin on every state, so the widest were taken.")
        return check

    def blame(self, check: Check) -> tuple[str, str]:
        self.progress("Finding the layer that loses most", 0, None)
        failures = check.reference.states[check.lost]
        layer = worst_layer(self.calibration.graph, check.conversion, failures)
        return (
            f"With {check.conversion.widths}, {len(failures):,} of "
            f"{check.reference.held.sum():,} states that the float model gets right go wrong; "
            f"layer {layer} loses most."
        ), layer

    def conclude(self, check: Check) -> tuple[Model, Report]:
        conversion, reference, decisions = check.conversion, check.reference, check.decisions
        checked = len(reference.states)
        float_wrong = int(reference.wrong.sum())
        float_tied = int((reference.tied & ~reference.wrong).sum())
        self.notes += float_notes(float_wrong, float_tied, f"{checked:,} states")
        if check.lost.any():
            self.notes.append(self.blame(check)[0])
        wrong = decisions.differ(reference.expected)
        margins = signed_margins(conversion, decisions, reference.expected)[~wrong]
        model = Model(machine=self.machine, float_graph=self.graph, integer_graph=conversion.graph)
        return model, Report(
            parameters=model.parameters,
            checked=checked,
            wrong=int(wrong.sum()),
            changed=int(decisions.differ(reference.decided).sum()),
            float_wrong=float_wrong,
            float_tied=float_tied,
            weight_bits=conversion.widths.weight,
            activation_bits=conversion.widths.activation,
            residual_bits=conversion.widths.residual,
            worst_margin=abs(float(margins.min())) if margins.size else None,
            notes=tuple(self.notes),
        )
