"""Cases for an encoder: the user's own inputs, of which a quarter is held out for the check."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loopwire.machines.encoder.arrays import read_labels
from loopwire.machines.encoder.loop import Batch
from loopwire.machines.encoder.machine import Encoder
from loopwire.machines.encoder.referee import choices, real_rows, relative_error, rounded
from loopwire.machines.errors import LoopwireError
from loopwire.machines.run import FLOATS
from loopwire.model.graph import Graph
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.quantize.blame import Tracer, tracer_of, worst_layer
from loopwire.quantize.calibrate import Calibration, calibrate_inputs
from loopwire.quantize.cases.base import Quantized, Sample, multiply_adds
from loopwire.quantize.cases.search import ADVICE, SearchedCases
from loopwire.quantize.convert import Conversion
from loopwire.quantize.keys import center_keys_within
from loopwire.quantize.prepare import prepare
from loopwire.quantize.report import NoWidthsSuffice, Summary

AGREEMENT = 0.99
"""The least share of held-out choices that must be the float model's."""
MAX_ERROR = 0.02
"""The relative error that is allowed, unless the user gives labels or another limit."""
MIN_INPUTS = 8

_SEARCH_MARGIN = 0.5, 0.9
"""The search allows only these shares of the limits on changed choices and on error, so that its
result also passes on the held-out inputs."""
_HELD_OUT_SHARE = 4
_MULTIPLY_ADDS = 1e10
_INPUT_COUNTS = 128, 8192
_CONFIDENT = 0.8
"""A network counts as a classifier if the median probability of its top class is above this."""
_MOST_CLASSES = 1000
_SAMPLED_INPUTS, _TRACED_INPUTS = 256, 8


@dataclass(frozen=True, kw_only=True)
class EncoderReport(Summary):
    """Its counts are of held-out inputs. Its accuracies are over all inputs, if there are
    labels."""

    passes = "inputs"

    agreement: float | None
    """The share of the choices that are the float model's, if there are classes."""
    relative_error: float
    """The root mean square of the outputs' error, over their standard deviation."""
    float_accuracy: float | None = None
    accuracy: float | None = None

    @property
    def quality(self) -> str:
        kept = "" if self.agreement is None else f"{self.agreement:.2%} of choices kept, "
        return f"{kept}a relative error of {self.relative_error:.2%}"

    @property
    def verdict(self) -> str:
        verdict = f"Against the float model, on {self.checked:,} held-out inputs: {self.quality}."
        if self.accuracy is None:
            return verdict
        return f"{verdict} Accuracy: {self.float_accuracy:.2%} in floats, {self.accuracy:.2%} now."


class Distance(NamedTuple):
    """How far an integer graph's outputs are from the float graph's."""

    changed: Array
    """For each output row, whether its highest score is in another column."""
    relative: float
    worst: float


class EncoderCases(SearchedCases[Encoder]):
    options = (*SearchedCases.options, "calibration", "labels", "max_error")

    def calibrate(self) -> Calibration:
        request, graph, loop = self.request, self.graph, self.machine.loop
        if (limit := request.get("max_error")) is not None and not 0 < limit <= 1:
            raise LoopwireError(f"--max-error is above 0 and at most 1, not {limit}")
        self.inputs = self.machine.read(request.get("calibration"))
        if (count := len(self.inputs.rows)) < MIN_INPUTS:
            raise LoopwireError(f"calibration needs at least {MIN_INPUTS} inputs, not {count}")
        self.labels = None
        if (labels := request.get("labels")) is not None:
            self.labels = read_labels(labels, count, self.machine.output_shape)
        affordable = _MULTIPLY_ADDS / (multiply_adds(graph) * graph.positions)
        wanted = request.get("states") or int(np.clip(affordable, *_INPUT_COUNTS))
        used = self.rng.permutation(count)[: max(wanted, MIN_INPUTS)]
        if len(used) < count:
            self.notes.append(f"{len(used):,} of the {count:,} inputs were used, drawn at random.")
        held_out, seen = np.split(used, [-(-len(used) // _HELD_OUT_SHARE)])
        self.held_out, self.seen = self.inputs.part(held_out), self.inputs.part(seen)
        first = calibrate_inputs(prepare(graph), loop, self.seen, self.progress)
        centered = center_keys_within(first.graph, first.ranges)
        return calibrate_inputs(centered, loop, self.seen, self.progress)

    @property
    def max_error(self) -> float | None:
        """The limit on the relative error. With labels there is none by default, since only the
        chosen class matters."""
        usual = MAX_ERROR if self.request.get("labels") is None else None
        return self.request.get("max_error") or usual

    def _real(self, scores: Array, batch: Batch) -> Array:
        """The output rows that are not padding, stacked into one matrix."""
        real = real_rows(self.machine.loop, batch.lengths)[..., 0]
        return np.asarray(scores[real])

    def floats(self, batch: Batch) -> Array:
        return self._real(self.graph.scores(self.machine.loop, batch), batch)

    def _integers(self, graph: Graph, batch: Batch) -> Array:
        return graph.scores(self.machine.loop, rounded(batch, graph.input_limit))

    @cached_property
    def _seen_floats(self) -> Array:
        return self.floats(self.seen)

    @cached_property
    def classifies(self) -> bool:
        """Whether the highest score is what matters. Labels say yes and `max_error` says no; with
        neither, it is guessed from the scores."""
        if self.labels is not None or self.request.get("max_error"):
            return self.labels is not None
        scores = self._seen_floats
        tops = 1 / np.exp(scores - scores.max(1, keepdims=True)).sum(1)
        varied = len(np.unique(choices(scores))) > 1 and 1 < scores.shape[1] <= _MOST_CLASSES
        return bool(varied and np.median(tops) > _CONFIDENT)

    def distance(self, graph: Graph, step: float, batch: Batch) -> Distance:
        wanted = self._seen_floats if batch is self.seen else self.floats(batch)
        found = self._real(self._integers(graph, batch), batch) * step
        changed = choices(found) != choices(wanted)
        return Distance(changed, relative_error(found, wanted), float(np.abs(found - wanted).max()))

    def _suffices(self, found: Distance, margin: tuple[float, float] = (1, 1)) -> bool:
        kept = not self.classifies or found.changed.mean() <= (1 - AGREEMENT) * margin[0]
        return bool(kept and found.relative <= (self.max_error or np.inf) * margin[1])

    def tolerates(self, found: Distance) -> bool:
        """Whether a pruned network passes. A pruned classifier need only keep its choices."""
        return self._suffices(found._replace(relative=0) if self.classifies else found)

    def passes(self, conversion: Conversion) -> bool:
        found = self.distance(conversion.graph, conversion.logit_step, self.seen)
        return self._suffices(found, _SEARCH_MARGIN)

    def check(self, conversion: Conversion) -> Quantized | None:
        found = self.distance(conversion.graph, conversion.logit_step, self.held_out)
        return self.conclude(conversion, found) if self._suffices(found) else None

    def fallback(self) -> Quantized:
        conversion = self.convert(self.widest)
        found = self.distance(conversion.graph, conversion.logit_step, self.held_out)
        if self._suffices(found):
            return self.conclude(conversion, found)
        wanted = [f"keep {AGREEMENT:.0%} of the choices"] * self.classifies
        wanted += [f"stay within {self.max_error:.2%}"] if self.max_error else []
        shortfall = f"With {conversion.widths}, the outputs do not {' and '.join(wanted)}"
        if self.given:
            return self.conclude(conversion, found, f"{shortfall}.")
        self.progress("Finding the layer that loses most", 0, None)
        layer = worst_layer(self.calibration.graph, conversion, self._tracer(self.held_out))
        message = f"no widths suffice. {shortfall}; layer {layer} loses most. {ADVICE}"
        raise NoWidthsSuffice(message, layer)

    def conclude(self, conversion: Conversion, found: Distance, *remarks: str) -> Quantized:
        """Make the model and its report, given the graph's distance on the held-out inputs."""
        graph, step = conversion.graph, float(conversion.logit_step)
        worst = max(found.worst, self.distance(graph, step, self.seen).worst, step)
        head = replace(graph.head, step=step, error=worst, classifies=self.classifies)  # type: ignore[call-arg]
        graph = replace(graph, ops=(*graph.ops[:-1], head))
        model = Model(machine=self.machine, float_graph=self.graph, integer_graph=graph)
        changed, widths = int(found.changed.sum()) * self.classifies, conversion.widths
        report = EncoderReport(
            parameters=model.parameters,
            checked=len(self.held_out.rows),
            wrong=changed,
            changed=changed,
            agreement=1 - float(found.changed.mean()) if self.classifies else None,
            relative_error=found.relative,
            float_accuracy=self._accuracy(self.graph),
            accuracy=self._accuracy(graph),
            weight_bits=graph.weight_bits,
            activation_bits=widths.activation,
            residual_bits=widths.residual,
            notes=(*self.notes, *remarks),
        )
        return Quantized(model, report)

    def _accuracy(self, graph: Graph) -> float | None:
        if self.labels is None:
            return None
        chosen = choices(self._real(self._integers(graph, self.inputs), self.inputs))
        labels = self._real(self.labels.reshape(len(self.labels), -1), self.inputs)
        return float((chosen == labels).mean())

    def _tracer(self, batch: Batch) -> Tracer:
        """A tracer for the first few inputs. It does not mask their padding, which is blank
        rows."""
        few = batch.part(slice(_TRACED_INPUTS))
        return lambda graph: tracer_of(
            graph.inputs(self.machine.loop, rounded(few, graph.input_limit))
        )(graph)

    def sample(self, integers: Graph, rng: np.random.Generator) -> Sample:
        """A model file holds none of the user's inputs, so the sample is of random ones."""
        affordable = _MULTIPLY_ADDS / (multiply_adds(self.graph) * self.graph.positions)
        batch = self.machine.sample(rng, int(np.clip(affordable, MIN_INPUTS, _SAMPLED_INPUTS)))
        scores = self._real(self._integers(integers, batch), batch).astype(np.float32)
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        rows, chosen = np.arange(len(scores)), choices(self.floats(batch))
        own = scores[rows, chosen]
        scores[rows, chosen] = -np.inf
        leads = own - scores.max(1)
        return Sample(
            what="highest scores of random inputs",
            judge=FLOATS,
            margins=np.where(leads, leads, np.where(chosen < scores.argmax(1), 0.5, -0.5)),
            tracer=self._tracer(batch),
        )
