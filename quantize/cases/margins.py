"""The test for a machine that must be exact: each clear decision must keep part of its margin."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loopwire.machines.errors import CheckFailed
from loopwire.model.compiled import compiled
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.quantize.blame import worst_layer
from loopwire.quantize.cases.base import AnyMachine, Quantized
from loopwire.quantize.cases.batches import CaseBatch, Reference
from loopwire.quantize.cases.search import ADVICE, SearchedCases
from loopwire.quantize.convert import Conversion
from loopwire.quantize.report import NoWidthsSuffice, Report
from loopwire.quantize.widths import Widths

KEPT_SHARE = 1 / 3
"""The share of each case's float margin that must remain, as a reserve for untested cases."""

_LEAST_HELD_SHARE = 0.05
_DEFAULT_BITS = 8
"""The widths for a float model that is too seldom right to guide a search."""
_EXCUSED_SHARE = 0.01
"""Quantizing may add this share to the float model's own mistakes, and the model is still
written."""
_LAST_CHUNK = 4096


@dataclass(frozen=True)
class _Check:
    """The results of an integer graph on fresh cases. Each array has an entry per case."""

    conversion: Conversion
    reference: Reference
    changed: Array
    margins: Array

    @property
    def lost(self) -> Array:
        """The cases that only the integer model gets wrong."""
        return np.asarray(self.reference.held & (self.margins < 0))


class MarginCases(SearchedCases[AnyMachine]):
    unit: str
    """The word for one case."""

    @property
    def has_rule(self) -> bool:
        """Whether the machine has an interpreter. Without one, most sampled cases occur in no run
        and in no training, so mistakes on them are no reason to refuse a model."""
        return True

    @abstractmethod
    def draw(self, *, searched: bool) -> CaseBatch:
        """Draw fresh cases. If no widths were `searched`, the check is only for the report, and may
        use fewer."""

    def judged(self, batch: CaseBatch) -> Reference:
        return Reference(batch, batch.decide(self.graph, "Running the float model", self.progress))

    @cached_property
    def searched(self) -> Reference:
        return self.judged(self.draw(searched=True))

    @property
    def first_look(self) -> Reference:
        """The cases that tell whether the float model can guide a search."""
        return self.searched

    @property
    def _guided(self) -> bool:
        return self.given < 2 and self.first_look.held.mean() >= _LEAST_HELD_SHARE

    def widths(self) -> Iterable[Widths]:
        return super().widths() if self._guided else []

    @cached_property
    def _order(self) -> Array:
        """The items that the search runs, with those most likely to fail first."""
        held = np.flatnonzero(self.searched.held)
        items = self.searched.batch.items[held[self.searched.margins[held].argsort(kind="stable")]]
        return np.array(list(dict.fromkeys(items)))

    def passes(self, conversion: Conversion, share: float = 1) -> bool:
        """Test the hardest `share` of the items, and stop at the first margin that is too small."""
        reference, total = self.searched, int(np.ceil(share * len(self._order)))
        batch, graph, done = reference.batch, compiled(conversion.graph), 0
        while done < total:
            self.progress(f"Trying {conversion.widths}", done, total)
            end = min(done + min(max(done, batch.first_chunk), _LAST_CHUNK), total)
            chunk = self._order[done:end]
            part, cases = batch.take(np.sort(chunk)), np.isin(batch.items, chunk)
            margins = part.margins(part.decide(graph), conversion.logit_step)
            lost = reference.held[cases] & (margins < KEPT_SHARE * reference.margins[cases])
            if lost.any():
                # Items that fail at these widths are likely to fail at the next, so they move to
                # the front.
                failed = np.isin(self._order, batch.items[cases][lost])
                self._order = np.concatenate([self._order[failed], self._order[~failed]])
                return False
            done = end
        return True

    def _check(self, conversion: Conversion, *, searched: bool) -> _Check:
        reference = self.judged(batch := self.draw(searched=searched))
        activity = f"Checking on fresh {self.unit}s"
        found = batch.decide(compiled(conversion.graph), activity, self.progress)
        changed = batch.differ(found.tokens, reference.floats.tokens)
        return _Check(conversion, reference, changed, batch.margins(found, conversion.logit_step))

    def check(self, conversion: Conversion) -> Quantized | None:
        check = self._check(conversion, searched=True)
        return None if check.lost.any() else self._conclude(check)

    def fallback(self) -> Quantized:
        if self.given == 2:
            return self._conclude(self._check(self.convert(self.widest), searched=False))
        if not self._guided:
            bits = (each[0] if len(each) == 1 else _DEFAULT_BITS for each in self.choices)
            return self._conclude(
                self._check(self.convert(Widths.of(*bits)), searched=False),
                "The float model is almost never clearly right, so it cannot guide a search; "
                f"widths that were not given are {_DEFAULT_BITS} bits.",
            )
        check = self._check(self.convert(self.widest), searched=True)
        excused = _EXCUSED_SHARE * check.reference.wrong.sum()
        if check.lost.sum() > excused and not self.given and self.has_rule:
            sentence, layer = self._blame(check)
            raise NoWidthsSuffice(f"no widths suffice. {sentence}", layer)
        note = f"No widths kept a safe margin on every {self.unit}, so the widest were taken."
        return self._conclude(check, note)

    def _blame(self, check: _Check) -> tuple[str, str]:
        self.progress("Finding the layer that loses most", 0, None)
        batch, held = check.reference.batch, check.reference.held
        failures = batch.take(batch.items[check.lost]).tracer()
        layer = worst_layer(self.calibration.graph, check.conversion, failures)
        return (
            f"With {check.conversion.widths}, {check.lost.sum():,} of {held.sum():,} "
            f"{self.unit}s that the float model gets right go wrong; layer {layer} loses most."
        ), layer

    def _conclude(self, check: _Check, *remarks: str) -> Quantized:
        conversion, checked = check.conversion, len(check.margins)
        right, float_wrong = check.margins[check.margins >= 0], int(check.reference.wrong.sum())
        # The search looks only at cases that the float model gets right, so even a network that is
        # mostly wrong can pass it.
        if not self.given and 2 * len(right) < checked:
            raise CheckFailed(
                f"as a {self.machine.name} machine, the network is wrong on "
                f"{checked - len(right):,} of {checked:,} fresh {self.unit}s, and on "
                f"{float_wrong:,} before it is quantized. {ADVICE}"
            )
        float_tied = checked - float_wrong - int(check.reference.held.sum())
        notes = [*self.notes, *remarks] + [
            f"The float model is itself {what} on {count:,} of {checked:,} {self.unit}s; "
            "the integer model is not held to those."
            for count, what in ((float_wrong, "wrong"), (float_tied, "nearly tied"))
            if count
        ]
        if check.lost.any():
            notes.append(self._blame(check)[0])
        model = Model(machine=self.machine, float_graph=self.graph, integer_graph=conversion.graph)
        report = Report(
            parameters=model.parameters,
            checked=checked,
            wrong=checked - len(right),
            changed=int(check.changed.sum()),
            float_wrong=float_wrong,
            float_tied=float_tied,
            weight_bits=conversion.widths.weight,
            activation_bits=conversion.widths.activation,
            residual_bits=conversion.widths.residual,
            worst_margin=abs(float(right.min())) if right.size else None,
            notes=tuple(notes),
            counted=f"{self.unit}s",
        )
        return Quantized(model, report)
