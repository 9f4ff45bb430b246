"""A graph's jobs, and the widths and tables that they need on an array of any shape."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loopwire.hdl.plan.columns import Columns, distinct_columns
from loopwire.hdl.plan.jobs import Job, Product, Tensor
from loopwire.hdl.plan.lowering import lower
from loopwire.hdl.plan.tables import Tables
from loopwire.model.arithmetic import OPERAND_BITS, Divider, signed_bits
from loopwire.model.fields import Argmax
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Attention, Embed, Multiply, Norm, Table
from loopwire.model.op import Integers
from loopwire.model.scores import Scores


def _widest(arrays: Iterable[Integers]) -> int:
    return max(2, *(signed_bits(array) for array in {id(a): a for a in arrays}.values()))


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """The variants of the engine. The loop sets the first three, and sizing chooses the others."""

    appends: bool = False
    """The engine is a decoder: a pass computes one row, and adds its keys and values to a cache.
    Otherwise a pass computes all rows."""
    samples: bool = False
    """Noise is added to the logits, so that their argmax is a sample from their softmax."""
    padded: bool = False
    """An input may be short. Attention then ignores the keys past a position that the loop
    gives."""
    streamed: bool = False
    """Weights, biases and scales arrive from outside the core."""
    overlap: bool = False
    """The results of norms and softmaxes get a memory of their own, so that the next job need not
    wait for a write port. A head's values are then stored beside its keys."""
    compact: bool = False
    """Logic is spent to save block RAM: equal rotary angles are stored once, and memories that
    would leave a block mostly empty are made of LUTs."""


class ByPosition(NamedTuple):
    """For each job, its biases or its scales if they differ by position, and otherwise None."""

    arrays: list[Integers | None]
    bits: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Workload(Options):
    """A graph's jobs, with everything about them that does not depend on the array's shape.

    All jobs share one pipeline, so each of its widths is the largest that any job needs.
    """

    jobs: tuple[Job, ...]
    positions: int
    token_bits: int

    @cached_property
    def compacted(self) -> "Workload":
        return replace(self, compact=True)

    @cached_property
    def products(self) -> list[Product]:
        return [job.product for job in self.jobs if job.product is not None]

    @cached_property
    def picks(self) -> bool:
        """Whether an embedding reads only its token's weights. If one does, all do."""
        return any(product.picks for product in self.products)

    @cached_property
    def reads_rows(self) -> bool:
        """Whether the graph's input is rows of numbers, and not tokens."""
        return not any(isinstance(product.left, Embed) for product in self.products)

    @property
    def gives_scores(self) -> bool:
        return isinstance(self.jobs[-1].row_op, Scores)

    @cached_property
    def weight_owners(self) -> list[int]:
        """For each job, the first job with equal weights, whose copy in the ROM it reads.

        This matters for rotary embeddings, in which all heads use the same two matrices.
        """

        def identity(job: Job) -> object:
            if (
                self.streamed
                or not (product := job.product)
                or product.weight is None
                or product.picks
            ):
                return job
            sides = job.segments, product.depth
            used = product.weight[np.ix_(*map(np.concatenate, sides))]
            return used.astype(np.int64).tobytes(), *(tuple(map(len, side)) for side in sides)

        first: dict[object, int] = {}
        return [first.setdefault(identity(job), index) for index, job in enumerate(self.jobs)]

    @cached_property
    def weight_bits(self) -> int:
        return _widest(p.weight for p in self.products if p.weight is not None)

    @cached_property
    def bias_bits(self) -> int:
        return _widest(product.requantizer.bias for product in self.products)

    @cached_property
    def scale_bits(self) -> int:
        return _widest(product.requantizer.scale for product in self.products)

    @cached_property
    def positional(self) -> dict[str, ByPosition]:
        """The constants that a decoder looks up by position, under the keys "bias" and "scale"."""

        def varying(job: Job, kind: str) -> Integers | None:
            if not (self.appends and job.product):
                return None
            array: Integers = getattr(job.product.requantizer, kind)
            return array if array.ndim == 2 and (array != array[0]).any() else None

        found = {}
        for kind in ("bias", "scale"):
            arrays = [varying(job, kind) for job in self.jobs]
            if used := [array for array in arrays if array is not None]:
                found[kind] = ByPosition(arrays, _widest(used))
        return found

    @cached_property
    def positional_columns(self) -> dict[str, Columns]:
        """The same constants, with each distinct column stored once.

        Scales that never change are all one or zero, so they add little to the table. Biases that
        never change would each add a column, so they are left out.
        """
        return {
            kind: distinct_columns(self.jobs, each.arrays, keeps_steady=kind == "scale")
            for kind, each in self.positional.items()
        }

    @cached_property
    def left_bits(self) -> int:
        lefts = [product.left for product in self.products]
        return max(left.bits if isinstance(left, Tensor) else left.input_bits for left in lefts)

    @cached_property
    def sum_bits(self) -> int:
        return max(product.requantizer.sum_bits for product in self.products)

    @cached_property
    def saturates_sums(self) -> bool:
        """Whether some sum can be too wide for the requantizer's multiplier, and must be
        clamped."""
        return any(product.requantizer.guard_bits for product in self.products)

    @cached_property
    def value_bits(self) -> int:
        """The width of the data path after the requantizer."""
        return max(
            *(product.requantizer.bits for product in self.products),
            *(job.bits for job in self.jobs),
            *(job.combine.bits for job in self.jobs if job.combine is not None),
        )

    @cached_property
    def dividers(self) -> list[Divider | None]:
        """For each job, the divider of its norm or its softmax, or None if it has neither."""
        ops = [job.row_op for job in self.jobs]
        return [op.divider if isinstance(op, Norm | Attention) else None for op in ops]

    @cached_property
    def slope_bits(self) -> int:
        """The width of the slopes in activation tables, or 0 if no table interpolates."""
        slopes = [job.table.slopes for job in self.jobs if job.table]
        return max((_widest([each]) for each in slopes if each is not None), default=0)

    @cached_property
    def activations(self) -> Tables:
        """The activation tables. A word has an entry in its high bits, and its slope in the low."""

        def words(op: Table) -> Integers:
            slopes = 0 if op.slopes is None else op.slopes.astype(np.int64)
            return op.table.astype(np.int64) << self.slope_bits | slopes % (1 << self.slope_bits)

        return Tables([words(job.table) if job.table else None for job in self.jobs], np.resize)

    @cached_property
    def exps(self) -> Tables:
        """The softmax tables, indexed by the low bits of `score - maximum` in two's complement."""

        def stretch(table: Integers, size: int) -> Integers:
            return table.take(-np.arange(size) % size, mode="clip")

        ops = [job.row_op for job in self.jobs]
        return Tables([op.exp if isinstance(op, Attention) else None for op in ops], stretch)

    @cached_property
    def reciprocals(self) -> Tables:
        """The dividers' tables. Each job has two, as a square root depends on whether the place of
        the total's leading bit is even or odd."""
        halves: list[Integers | None] = []
        for divider in self.dividers:
            if divider is None:
                halves += [None, None]
            else:
                halves += np.split(divider.table, 2) if divider.root else [divider.table] * 2
        return Tables(halves, lambda table, size: table.repeat(size // len(table)))

    @cached_property
    def lane_multipliers(self) -> tuple[str, ...]:
        """The multiplications that each lane does after the array, the costliest first."""
        needed = {
            "square": any(isinstance(job.row_op, Norm) for job in self.jobs),
            "requantize": True,
            "divide": any(self.dividers),
            "gate": any(isinstance(job.combine, Multiply) for job in self.jobs),
        }
        return tuple(name for name, used in needed.items() if used)

    @cached_property
    def right_bits(self) -> int:
        cached = [p.right.bits for p in self.products if isinstance(p.right, Tensor)]
        return max([self.weight_bits, *cached])

    @cached_property
    def can_pair(self) -> bool:
        """Whether a paired array can run these jobs.

        It adds two operands before it multiplies, so their sum must still fit a multiplier. It also
        needs a correction in each bias, which a bias that is looked up by position lacks.
        """
        by_position = self.positional["bias"].arrays if "bias" in self.positional else []
        return max(self.left_bits, self.right_bits) < OPERAND_BITS and all(
            array is None or (job.product and job.product.picks)
            for job, array in zip(self.jobs, by_position, strict=False)
        )

    def by_group(self, job: Job) -> bool:
        """Whether the job takes each group of outputs through all rows before it starts the next.

        Streamed weights need that order, because each arrives only once in a pass.
        """
        in_any_order = job.row_op is None or isinstance(job.row_op, Argmax)
        return self.streamed and job.product is not None and in_any_order


def workload(graph: Graph, options: Options) -> Workload:
    jobs = lower(
        graph, fuse_products=not options.streamed, overlap=options.overlap, appends=options.appends
    )
    return Workload(
        jobs=tuple(jobs),
        positions=graph.positions,
        token_bits=graph.token_bits,
        **{field.name: getattr(options, field.name) for field in fields(Options)},
    )
