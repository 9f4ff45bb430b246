"""A workload on an array of one shape, with the multipliers and memories that this takes."""

from dataclasses import dataclass, replace
from functools import cached_property

from loopwire.hdl.plan.jobs import CACHED_ROLES, Job, Role
from loopwire.hdl.plan.layout import ArrayShape, Tiling, ceil_div
from loopwire.hdl.plan.placement import Placement
from loopwire.hdl.plan.tables import Tables
from loopwire.hdl.plan.workload import Workload
from loopwire.hdl.target import Family
from loopwire.hdl.units.memory import MemoryShape

MAX_SPANS = 16
"""The most parts into which a decoder's context is cut. Each part has a schedule of its own."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """All the choices that make one folded engine. Its schedule and its circuit follow from
    them."""

    work: Workload
    shape: ArrayShape
    family: Family
    in_logic: tuple[str, ...] = ()
    """The multipliers that are made of LUTs: any of `Workload.lane_multipliers`, and "array". In a
    paired array, "array" means only the extra lane whose result all the others share."""
    spares_weights: bool = False
    """Whether LUTs may replace block RAM in the weights' ROM too, as `Family.block_cells` allows in
    the other memories. That ROM is by far the widest, so it costs the most logic."""

    def __post_init__(self) -> None:
        if self.shape.paired and not self.work.can_pair:
            raise ValueError("a paired array would get this workload's sums wrong")

    @property
    def jobs(self) -> tuple[Job, ...]:
        return self.work.jobs

    @cached_property
    def groups(self) -> list[int]:
        """For each job, the groups of outputs in one row."""
        return [self.shape.groups(job.segments) for job in self.jobs]

    @cached_property
    def chunks(self) -> list[int]:
        """For each job, the clocks that one group takes."""
        return [self.shape.chunks(job) for job in self.jobs]

    @cached_property
    def spans(self) -> list[int]:
        """The lengths of context that a pass may attend to. All but the last are whole chunks.

        A decoder takes the shortest that includes its position. Other engines have only one.
        """
        positions, chunk = self.work.positions, self.shape.multiplier_columns
        step = chunk * ceil_div(positions, chunk * MAX_SPANS) if self.work.appends else positions
        return [*range(step, positions, step), positions]

    def counts(self, span: int) -> tuple[list[int], list[int]]:
        """Each job's `groups` and `chunks`, in a pass that attends to `span` positions."""
        groups, chunks = self.groups.copy(), self.chunks.copy()
        for index, job in enumerate(self.jobs):
            if job.product is not None and job.product.right_role is Role.KEYS:
                groups[index] = ceil_div(span, self.shape.lanes)
            elif job.product is not None and job.product.right_role is Role.VALUES:
                chunks[index] = ceil_div(span, self.shape.multiplier_columns)
        return groups, chunks

    @cached_property
    def tilings(self) -> dict[Role, Tiling]:
        """Each role's layout in memory. A decoder stores only one row, except in its KV cache."""
        whole = CACHED_ROLES if self.work.appends else tuple(Role)
        positions = self.work.positions
        return {role: self.shape.tiling(role, positions if role in whole else 1) for role in Role}

    def with_memories(self, family: Family, *, spares_weights: bool) -> "Plan":
        """The same plan with other kinds of memory. No address changes, so those are kept."""
        other = replace(self, family=family, spares_weights=spares_weights)
        vars(other).update(placement=self.placement, groups=self.groups, chunks=self.chunks)
        return other

    @cached_property
    def placement(self) -> Placement:
        kept = CACHED_ROLES if self.work.appends else ()
        return Placement(self.jobs, self.shape, self.tilings, kept)

    @property
    def all_multipliers(self) -> int:
        shape = self.shape
        in_array = (shape.lanes + shape.paired) * shape.multiplier_columns
        return in_array + shape.lanes * len(self.work.lane_multipliers)

    @property
    def logic_multipliers(self) -> int:
        shape = self.shape
        in_array = (1 if shape.paired else shape.lanes) * shape.multiplier_columns
        return sum(in_array if name == "array" else shape.lanes for name in self.in_logic)

    @property
    def multipliers(self) -> int:
        """The DSP blocks that the engine takes."""
        return self.all_multipliers - self.logic_multipliers

    @property
    def bias_bits(self) -> int:
        """In a paired array the bias also corrects the sum, so it is at least as wide as the
        sum."""
        return max(self.work.bias_bits, self.work.sum_bits if self.shape.paired else 0)

    def store(self, memory: str) -> MemoryShape:
        """The shape of a memory of tensors. The keys' memory has a bank for each multiplier."""
        lanes, depth = self.shape.lanes, self.shape.depth
        banks, elements = {
            "inputs": (depth // lanes, lanes),
            "normalized": (depth // lanes, lanes),
            "keys": (lanes * self.shape.multiplier_columns, 1),
            "side": (1, lanes),
        }[memory]
        width = elements * self.placement.bits[memory]
        return MemoryShape(
            family=self.family, depth=self.placement.words[memory], width=width, banks=banks
        )

    def rom(self, depth: int, width: int) -> MemoryShape:
        return MemoryShape(family=self.family, depth=depth, width=width, writable=False)

    def ram(self, depth: int, width: int) -> MemoryShape:
        return MemoryShape(family=self.family, depth=depth, width=width)

    def table(self, tables: Tables) -> MemoryShape:
        return self.rom(len(tables.words), tables.bits)
