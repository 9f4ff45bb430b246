"""The referee of an encoder. Hardware must give exactly the integer model's outputs, and those must
lie about as near to the float model's as they did when the model was made."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from loopwire.machines.encoder.arrays import Array
from loopwire.machines.encoder.loop import Batch, StreamLoop
from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.referee import Expected, Referee, Strides
from loopwire.machines.run import FLOATS, INTEGERS, Frame, Mismatch, Run
from loopwire.machines.wording import counted

_FAR = 4
"""An output is far from the float model's if it is off by this many times the recorded error."""
_STRETCH_WORDS = 1 << 22
_LISTED = 10


class Recorded(Protocol):
    """What a graph's last op records of its scores."""

    @property
    def step(self) -> float: ...

    @property
    def error(self) -> float: ...

    @property
    def classifies(self) -> bool: ...


class Scoring(Protocol):
    """What the referee asks of an encoder's float or integer graph."""

    @property
    def head(self) -> Recorded: ...

    @property
    def input_limit(self) -> int: ...

    def scores(self, loop: StreamLoop, batch: Batch) -> Array: ...


def choices(outputs: Array) -> Tokens:
    """The class with the highest score. A single score chooses class 1 if it is above zero."""
    if outputs.ndim == 1 or outputs.shape[-1] == 1:
        return (outputs > 0).astype(np.int64).reshape(outputs.shape[: max(1, outputs.ndim - 1)])
    return np.asarray(outputs.argmax(-1))


def rounded(batch: Batch, limit: int) -> Batch:
    """Scaled inputs as integers, of which `limit` stands for 1. Token ids have a limit of 0."""
    if not limit:
        return batch
    return batch._replace(rows=np.rint(batch.rows.clip(-1, 1) * limit).astype(np.int64))


def real_rows(loop: StreamLoop, lengths: Tokens) -> Array:
    """Which output rows do not belong to padding, as `[count, rows, 1]`."""
    ends = loop.leading + lengths if loop.padded else np.full_like(lengths, loop.output_rows)
    return np.arange(loop.output_rows)[:, None] < ends[:, None, None]


def relative_error(found: Array, wanted: Array) -> float:
    """The root mean square of the difference, over the spread of what is wanted."""
    spread = np.square(wanted - wanted.mean(0)).mean() or np.square(wanted).mean() or 1.0
    return float(np.sqrt(np.square(found - wanted).mean() / spread))


@dataclass(kw_only=True)
class EncoderRun(Run):
    """`output` has the scores of each input, as real numbers in the module's own shape."""

    page = "encoder"
    unit = "input"

    output: Array = field(default_factory=lambda: np.zeros(0), repr=False)
    labels: Tokens | None = field(default=None, repr=False)
    classifies: bool = False
    saturated: int = 0
    """How many inputs had a value beyond the calibrated range."""
    changed: int = 0
    """How many choices differ from the float model's."""
    far: int = 0
    """How many outputs differ from the float model's by far more than the model file records."""
    error: float = 0.0
    """The largest difference from the float model's outputs."""

    @property
    def correct(self) -> int | None:
        if self.labels is None:
            return None
        return int((choices(self.output) == self.labels[: self.steps]).sum())

    def ending(self) -> str:
        return "Stopped" if self.mismatch else "Finished"

    def caveat(self) -> str | None:
        if not self.changed:
            return self._far() or super().caveat()
        verb = "differs" if self.changed == 1 else "differ"
        return f"{counted(self.changed, 'choice')} {verb} from the float model's."

    def _far(self) -> str | None:
        if not self.far or self.mismatch:
            return None
        outputs = counted(self.far, "output is", "outputs are")
        return f"{outputs} far from the float model's, by up to {self.error:.3g}."

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"saturated": self.saturated, "changed": self.changed}
        fields |= {"far": self.far, "float_error": self.error}
        if self.classifies:
            fields["choices"] = choices(self.output).tolist()
        if self.labels is not None and self.correct is not None:
            accuracy = self.correct / max(1, self.labels[: self.steps].size)
            fields |= {"correct": self.correct, "accuracy": accuracy}
        return fields

    def lines(self) -> list[str]:
        shown = self.output[:_LISTED]
        texts = [_describe(scores, self.classifies) for scores in shown]
        lines = [f"{row}: {text}" for row, text in enumerate(texts)]
        if self.steps > len(shown):
            lines.append(f"... and {self.steps - len(shown):,} more; -o OUT.npy writes them all.")
        if self.on not in (FLOATS, INTEGERS) and self.steps and not self.mismatch:
            lines.append(f"Every output equals that of {INTEGERS}, bit for bit.")
        if self.labels is not None and (count := self.labels[: self.steps].size):
            lines.append(f"{self.correct:,} of {count:,} choices match the labels.")
        return lines

    def notes(self) -> list[str]:
        beyond = (
            f"{counted(self.saturated, 'input')} went beyond the calibrated range and saturated."
        )
        return [beyond] * bool(self.saturated) + [*filter(None, [self._far()])]


def _describe(scores: Array, classifies: bool) -> str:
    numbers = " ".join(f"{score:.4g}" for score in scores.flat[:_LISTED])
    numbers += " ..." * (scores.size > _LISTED)
    return f"class {choices(scores[None])[0]} ({numbers})" if classifies else numbers


@dataclass(frozen=True, kw_only=True, eq=False)
class EncoderFrame(Frame):
    """The `step`-th input as the float network reads it, and the back end's scores for it."""

    tokens: Array
    length: int
    scores: Array
    classifies: bool

    def lines(self, width: int) -> list[str]:
        return [f"input {self.step:,}", _describe(self.scores, self.classifies)[:width]]


class EncoderReferee(Referee[EncoderRun]):
    """A step is one input, and a stretch is a batch of them."""

    strides = Strides(simulator=1024)

    def __init__(
        self,
        run: EncoderRun,
        loop: StreamLoop,
        shape: tuple[int, ...],
        batch: Batch,
        floats: Scoring,
        integers: Scoring,
    ) -> None:
        self._loop, self._shape, self._batch = loop, shape, batch
        self._floats, self._integers = floats, integers
        self._outputs = [np.zeros((0, loop.output_rows, loop.outputs), np.float32)]
        run.classifies = integers.head.classifies or run.labels is not None
        super().__init__(loop.pack_inputs(self._rounded(batch.part(slice(1)))), run)

    def _rounded(self, batch: Batch) -> Batch:
        return rounded(batch, self._integers.input_limit)

    def _next(self, steps: int) -> Batch:
        return self._batch.part(slice(self.run.steps, self.run.steps + steps))

    def expect(self, steps: int) -> Expected | None:
        loop = self._loop
        batch = self._next(min(steps, max(1, _STRETCH_WORDS // loop.input_words)))
        if not (count := len(batch.rows)):
            return None
        words, right = loop.pack_inputs(self._rounded(batch)), np.zeros(0, np.int64)
        if self.run.on not in (FLOATS, INTEGERS):
            right = loop.pack_outputs(self._integers.scores(loop, self._rounded(batch)))
        return Expected(
            start=words, steps=count, outcome=Outcome(right, count), guide=lambda: batch
        )

    def judge(self, expected: Expected, outcome: Outcome) -> str | None:
        """On the CPU nothing is expected here; `result` compares integers with floats instead."""
        return super().judge(expected, outcome) if expected.outcome.tokens.size else None

    def describe(self, expected: Expected, outcome: Outcome) -> str:
        found, right = outcome.tokens, expected.outcome.tokens
        if len(found) != len(right):
            return f"the core gave {len(found):,} words of output, not {len(right):,}"
        found, right = (self._loop.unpack_outputs(each).ravel() for each in (found, right))
        if (found == right).all():
            return "the core marked the wrong word as its output's last"
        index = (found != right).argmax()
        return f"score {index} is {found[index]}, where {INTEGERS} has {right[index]}"

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        scores: Any = outcome.trail
        if self.run.on != FLOATS:
            scores = self._loop.unpack_outputs(outcome.tokens) * self._integers.head.step
        real = real_rows(self._loop, self._next(expected.steps).lengths)
        self._outputs.append((scores * real).astype(np.float32))
        super().accept(expected, outcome)

    def frames(self) -> Iterator[EncoderFrame]:
        latest, nothing = self._outputs[-1], np.zeros(0)
        if not self.run.steps:
            yield EncoderFrame(step=0, tokens=nothing, length=0, scores=nothing, classifies=False)
        for row, scores in enumerate(latest, self.run.steps - len(latest)):
            yield EncoderFrame(
                step=row + 1,
                tokens=self._batch.rows[row].ravel(),
                length=int(self._batch.lengths[row]),
                scores=scores.reshape(self._shape),
                classifies=self.run.classifies,
            )

    def result(self) -> EncoderRun:
        run, batch = self.run, self._batch.part(slice(self.run.steps))
        run.output = np.concatenate(self._outputs).reshape(run.steps, *self._shape)
        if run.steps and run.on != FLOATS and run.judge == FLOATS:
            self._hold_to_floats(batch)
        return run

    def _hold_to_floats(self, batch: Batch) -> None:
        run, loop, recorded = self.run, self._loop, self._integers.head.error
        floats = self._floats.scores(loop, batch) * real_rows(loop, batch.lengths)
        floats = floats.reshape(run.output.shape)
        errors = np.abs(run.output - floats).reshape(run.steps, -1).max(1)
        run.error = float(errors.max())
        run.saturated = 0 if loop.takes_ids else int((np.abs(batch.rows) > 1).any((1, 2)).sum())
        if run.classifies:
            run.changed = int((choices(run.output) != choices(floats)).sum())
        far = ~(errors <= _FAR * recorded)
        run.far = int(far.sum())
        if 2 * run.far > run.steps and not run.mismatch:
            run.mismatch = Mismatch(
                int(far.argmax()) + 1,
                f"{run.far:,} of {run.steps:,} outputs are off from the float model's by up to "
                f"{run.error:.3g}, where the worst on held-out inputs was {recorded:.3g}; "
                "calibrate the model on inputs like these",
            )
