"""An encoder as a machine. It has no interpreter, and its programs are arrays of inputs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from loopwire.machines.encoder import arrays
from loopwire.machines.encoder.arrays import Array, Inputs
from loopwire.machines.encoder.loop import LAST, Batch, StreamLoop
from loopwire.machines.encoder.referee import EncoderReferee, EncoderRun, Scoring
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Machine
from loopwire.machines.networks import Networks
from loopwire.machines.referee import Referee
from loopwire.machines.run import FLOATS, INTEGERS, Run

MAX_INPUT_VALUES = 1 << 24
MAX_VOCABULARY = LAST

_TRIED_INPUTS = 3


def gather_order(axes: tuple[tuple[int, int], ...]) -> Tokens:
    """The indices that nested loops with these (count, stride) pairs visit, outermost first."""
    order = np.zeros(1, np.int64)
    for count, stride in axes:
        order = np.add.outer(order, stride * np.arange(count)).ravel()
    return order


@dataclass(frozen=True, kw_only=True)
class Encoder(Machine):
    """It cuts an input into the rows that the network reads, such as an image's patches, and
    scales each column so that its calibrated range lies within -1 to 1."""

    name = "encoder"
    gives_arrays = True
    steps_are = "inputs"

    positions: int
    """The network's rows: those of an input, and any class tokens."""
    vocabulary: int = 0
    """How many token ids there are; 0 if the inputs are real numbers."""
    input_shape: tuple[int, ...]
    axes: tuple[tuple[int, int], ...]
    """The order in which an input's numbers fill the rows, for `gather_order`."""
    center: tuple[float, ...] = (0.0,)
    spread: tuple[float, ...] = (1.0,)
    leading: int = 0
    padded: bool = False
    mask_marks_padding: bool = False
    """Whether a mask is true for padding, as in PyTorch, and not for the rows that count."""
    output_shape: tuple[int, ...]
    output_rows: int = 1

    def __post_init__(self) -> None:
        for name in ("input_shape", "center", "spread", "output_shape"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "axes", tuple(map(tuple, self.axes)))
        size, used = math.prod(self.input_shape), math.prod(count for count, _ in self.axes)
        if not 0 < used <= size <= MAX_INPUT_VALUES:
            raise LoopwireError(f"an input has 1 to {MAX_INPUT_VALUES:,} numbers, not {size:,}")
        if self.vocabulary > MAX_VOCABULARY:
            raise LoopwireError(
                f"an encoder has at most {MAX_VOCABULARY:,} token ids, not {self.vocabulary:,}; "
                "look up their embeddings first, and give it those"
            )
        scales = np.array([self.center, self.spread], np.float32)
        order, rows = self._order, self.leading + self.loop.rows
        if not (np.isfinite(scales).all() and scales[1].min() > 0 and order.min() >= 0):
            raise ValueError("bad scales or order of the inputs")
        if order.max() >= size or self.leading < 0 or rows > self.positions:
            raise ValueError("the inputs do not fit the network's rows")

    @cached_property
    def _order(self) -> Tokens:
        return gather_order(self.axes).reshape(-1, len(self.center))

    @cached_property
    def loop(self) -> StreamLoop:
        return StreamLoop(
            rows=len(self._order),
            features=len(self.center),
            output_rows=self.output_rows,
            outputs=math.prod(self.output_shape) // self.output_rows,
            leading=self.leading,
            padded=self.padded,
            takes_ids=self.vocabulary > 0,
            layout=self.options,
        )

    def read(self, source: Any) -> Batch:
        """The float network's inputs, from a file, an array, or a tuple of it and its mask."""
        inputs = arrays.read_inputs(source)
        with arrays.blaming(source):
            if inputs.mask is not None and not self.padded:
                raise LoopwireError("it has a mask, and the model was made without one")
            values = arrays.shaped(inputs.values, self.input_shape)
            lengths = Inputs(values, inputs.mask).lengths(self.loop.rows, self.mask_marks_padding)
            rows = values.reshape(len(values), -1)[:, self._order]
            real = (np.arange(self.loop.rows) < lengths[:, None])[..., None]
            if self.vocabulary:
                return Batch(arrays.require_ids(rows * real, self.vocabulary, "token ids"), lengths)
        scaled = (rows - np.array(self.center)) / np.array(self.spread)
        return Batch((scaled * real).astype(np.float32), lengths)

    def restore(self, batch: Batch) -> Array:
        """The inverse of `read`: the inputs in the module's own shape and units."""
        values = np.zeros((len(batch.rows), math.prod(self.input_shape)), batch.rows.dtype)
        values[:, self._order] = batch.rows * np.array(self.spread) + np.array(self.center)
        return values.reshape(-1, *self.input_shape)

    def sample(self, rng: np.random.Generator, count: int) -> Batch:
        """Random inputs within the calibrated range. The first one has no padding."""
        loop = self.loop
        size, lengths = (count, loop.rows, loop.features), np.full(count, loop.rows)
        if self.padded:
            lengths[1:] = rng.integers(1, loop.rows + 1, count - 1)
        real = (np.arange(loop.rows) < lengths[:, None])[..., None]
        if self.vocabulary:
            return Batch(rng.integers(self.vocabulary, size=size) * real, lengths)
        return Batch((rng.uniform(-1, 1, size) * real).astype(np.float32), lengths)

    def referee(self, program: Any, networks: Networks, *, labels: Any = None) -> EncoderReferee:
        """A program is what `read` takes. With `labels`, the run reports its accuracy."""
        batch = self.read(program)
        if labels is not None:
            labels = arrays.read_labels(labels, len(batch.rows), self.output_shape)
        return self._referee(batch, networks, EncoderRun(judge=FLOATS, labels=labels))

    def _referee(self, batch: Batch, networks: Networks, run: EncoderRun) -> EncoderReferee:
        floats = cast(Scoring, networks.float_graph)
        integers = cast(Scoring, networks.integer_graph)
        return EncoderReferee(run, self.loop, self.output_shape, batch, floats, integers)

    def trials(self, networks: Networks, length: int) -> list[tuple[Referee[Run], int]]:
        batch = self.sample(np.random.default_rng(0), _TRIED_INPUTS)
        return [(self._referee(batch, networks, EncoderRun(judge=INTEGERS)), _TRIED_INPUTS)]
