"""LayerNorm and RMSNorm, without a gain or a bias."""

from dataclasses import dataclass

import numpy as np

from loopwire.model.arithmetic import Divider, round_shift
from loopwire.model.op import Array, Op, Shape, require

MAX_EPSILON_BITS = 40


@dataclass(frozen=True, kw_only=True, eq=False)
class Norm(Op):
    """Each row, less its mean if `center`, over the root of its sum of squares plus `epsilon`.

    The mean is `round_shift(sum * mean_factor(width), mean_shift(width))`.
    """

    center: bool
    epsilon: int
    divider: Divider

    @staticmethod
    def mean_shift(width: int) -> int:
        return 13 + width.bit_length()

    @classmethod
    def mean_factor(cls, width: int) -> int:
        """Rounded down, so that a mean stays within the range of its row."""
        return (1 << cls.mean_shift(width)) // width

    def shape(self, *inputs: Shape) -> Shape:
        (source,) = inputs
        require(0 < self.epsilon < 1 << MAX_EPSILON_BITS, f"bad epsilon {self.epsilon}")
        require(self.divider.root, "its divider takes no root")
        self.divider.check()
        return source._replace(bits=self.divider.bits)

    def compute(self, *inputs: Array) -> Array:
        rows = inputs[0].astype(np.int32)
        if self.center:
            width = rows.shape[-1]
            sums = rows.sum(-1, dtype=np.int32).astype(np.int64)
            mean = round_shift(sums * self.mean_factor(width), self.mean_shift(width))
            rows -= mean.astype(np.int32)[..., None]
        exact = rows.astype(np.float64)
        return self.divider.compute(rows, np.einsum("...i,...i->...", exact, exact) + self.epsilon)
