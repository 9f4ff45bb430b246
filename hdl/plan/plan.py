"""A workload on an array of one shape, with the multipliers and memories that this takes."""

from dataclasses import dataclass
from functools import cached_property

from loopwire.hdl.plan.jobs import CACHED_ROLES, Job, Role
from loopwire.hdl.plan.layout import ArrayShape, Tiling, ceil_div
from loopwire.hdl.plan.placement import Placement
from loopwire.hdl.plan.tables import Tables
from loopwire.hdl.plan.workload import Workload
from loopwire.hdl.target import Family
from loopwire.hdl.units.memory import MemoryShape

MAX_SPANS = 16


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """The multipliers named `in_logic` are LUTs: any of the lanes' own, and "array". Of a paired
    array, that means only the lane which all the others share."""

    work: Workload
    shape: ArrayShape
    family: Family
    in_logic: tuple[str, ...] = ()
    spares_weights: bool = False
    """Whether the family's `block_cells` apply to the weights too, which are by far the widest."""

    def __post_init__(self) -> None:
        if self.shape.paired and not self.work.can_pair:
            raise ValueError("a paired array would get this workload's sums wrong")

    @property
    def jobs(self) -> tuple[Job, ...]:
        return self.work.jobs

    @cached_property
    def groups(self) -> list[int]:
        return [self.shape.groups(job.segments) for job in self.jobs]

    @cached_property
    def chunks(self) -> list[int]:
        return [self.shape.chunks(job) for job in self.jobs]

    @cached_property
    def spans(self) -> list[int]:
        """The lengths of context that a pass may attend to: a decoder's takes the first that holds
        its position. All but the last are whole chunks."""
        positions, chunk = self.work.positions, self.shape.multiplier_columns
        step = chunk * ceil_div(positions, chunk * MAX_SPANS) if self.work.appends else positions
        return [*range(step, positions, step), positions]

    def counts(self, span: int) -> tuple[list[int], list[int]]:
        """Each job's groups and chunks in a pass that attends to so many positions."""
        groups, chunks = self.groups.copy(), self.chunks.copy()
        for index, job in enumerate(self.jobs):
            if job.product is not None and job.product.right_role is Role.KEYS:
                groups[index] = ceil_div(span, self.shape.lanes)
            elif job.product is not None and job.product.right_role is Role.VALUES:
                chunks[index] = ceil_div(span, self.shape.multiplier_columns)
        return groups, chunks

    @cached_property
    def tilings(self) -> dict[Role, Tiling]:
        """A decoder stores one row of everything but its cache."""
        whole = CACHED_ROLES if self.work.appends else tuple(Role)
        positions = self.work.positions
        return {role: self.shape.tiling(role, positions if role in whole else 1) for role in Role}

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
        """In DSP blocks."""
        return self.all_multipliers - self.logic_multipliers

    @property
    def bias_bits(self) -> int:
        return max(self.work.bias_bits, self.work.sum_bits if self.shape.paired else 0)

    def store(self, memory: str) -> MemoryShape:
        """One of the memories that hold tensors. That of keys has a bank for each multiplier."""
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
