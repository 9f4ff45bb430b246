"""How tensors are cut to fit the array, and where each piece lies in memory."""

from dataclasses import dataclass

import numpy as np

from loopwire.hdl.plan.jobs import Job, Product, Role, Segments
from loopwire.model.op import Integers

PADDING = -1
"""The column number of a lane that holds no real column."""


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """How a tensor lies in memory. A word holds `rows` rows of `groups` groups, one to each bank.

    The words for all positions of those groups follow each other, and are called a *strip*. If
    `positions` is 1, only one row is stored, and each new row replaces it.
    """

    rows: int
    groups: int
    positions: int

    @property
    def banks(self) -> int:
        return self.rows * self.groups

    @property
    def stride(self) -> int:
        """The words in one strip."""
        return ceil_div(self.positions, self.rows)

    def words(self, groups: int) -> int:
        return ceil_div(groups, self.groups) * self.stride

    def locate(self, row: Integers, group: Integers) -> tuple[Integers, Integers]:
        """The word, counted from the tensor's first, and the bank that hold this group of this
        row."""
        row = row % self.positions
        word = group // self.groups * self.stride + row // self.rows
        return word, row % self.rows * self.groups + group % self.groups


@dataclass(frozen=True, kw_only=True)
class ArrayShape:
    """On each clock, the array adds `depth` products to each of `lanes` dot products.

    A *group* is `lanes` output columns, and a *chunk* is `depth` input columns. A `paired` array
    gets two products from each multiplier, but only if the weights are constants. In attention its
    chunks are therefore half as deep, which suits narrow heads.
    """

    lanes: int
    depth: int
    paired: bool = False

    def __post_init__(self) -> None:
        if self.lanes < 1 or self.depth < 1 or self.depth % (self.lanes << self.paired):
            raise ValueError(f"depth {self.depth} does not suit {self.lanes} lanes")

    @property
    def multiplier_columns(self) -> int:
        """The multipliers in each lane."""
        return self.depth >> self.paired

    def depth_for(self, product: Product) -> int:
        """The columns in each of the product's chunks."""
        return self.multiplier_columns if product.weight is None else self.depth

    def groups(self, segments: Segments) -> int:
        return sum(ceil_div(len(segment), self.lanes) for segment in segments)

    def chunks(self, job: Job) -> int:
        """How many clocks the job spends on each group of each row."""
        return 1 if job.product is None or job.product.picks else self.chunks_in(job.product)

    def chunks_in(self, product: Product) -> int:
        """How many chunks the product's input is cut into."""
        return ceil_div(self.groups(product.depth) * self.lanes, self.depth_for(product))

    def beats(self, job: Job) -> int:
        return job.rows * self.groups(job.segments) * self.chunks(job)

    def columns(self, segments: Segments, size: int | None = None) -> Integers:
        """The column numbers as `[group, lane]`, or as `[chunk, input]` if `size` is the depth."""

        def padded(columns: Integers, multiple: int) -> Integers:
            return np.concatenate([columns, np.full(-len(columns) % multiple, PADDING)])

        size = size or self.lanes
        grouped = np.concatenate([padded(segment, self.lanes) for segment in segments])
        return padded(grouped, size).reshape(-1, size)

    def real_lanes(self, segments: Segments, size: int | None = None) -> int:
        """A mask of the places in the last group, or chunk of `size`, that hold real columns."""
        last = self.columns(segments, size)[-1].tolist()
        return sum(1 << lane for lane, column in enumerate(last) if column != PADDING)

    def tiling(self, role: Role, positions: int) -> Tiling:
        """The layout in which one word is exactly what the array reads of this role on one
        clock."""
        per_chunk, attended = self.depth // self.lanes, self.multiplier_columns
        rows, groups = {
            Role.INPUTS: (1, per_chunk),
            Role.NORMALIZED: (1, per_chunk),
            Role.KEYS: (self.lanes, attended // self.lanes),
            Role.VALUES: (attended, 1),
            Role.SIDE: (1, 1),
        }[role]
        return Tiling(rows=rows, groups=groups, positions=positions)
