"""The last op of an encoder's graph."""

from dataclasses import dataclass

import numpy as np

from loopwire.model.fields import Argmax, Field
from loopwire.model.op import Array, Shape, require


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores(Argmax):
    """Takes the place of the argmax in an encoder, and returns the logits unchanged."""

    fields: tuple[Field, ...] = ()
    step: float = 1.0
    """The real number that a score of 1 stands for."""
    error: float = 0.0
    """The largest difference from the float graph's scores on held-out inputs."""
    classifies: bool = False
    """Whether what counts is the highest score, rather than each score's value."""

    def shape(self, *inputs: Shape) -> Shape:
        (logits,) = inputs
        require(not self.fields, "scores have no fields")
        require(0 < self.step < np.inf and 0 <= self.error < np.inf, "bad step or error")
        return logits

    def compute(self, *inputs: Array) -> Array:
        return inputs[0]
