"""An address for every tensor, reusing space once a tensor's last reader has run."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from loopwire.hdl.plan.jobs import LEFT_ROLES, Job, Role, Tensor
from loopwire.hdl.plan.layout import ArrayShape, Tiling


@dataclass(frozen=True, kw_only=True)
class Destination:
    """Where a job writes one of its results."""

    tensor: Tensor
    role: Role
    tiling: Tiling
    base: int
    first_group: int
    from_row_op: bool


class Placement:
    """Gives each tensor the first gap in its memory that is large enough.

    A tensor is stored once for each role in which it is read. The space of the roles that are
    `kept`, which are a decoder's KV cache, is never reused.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        shape: ArrayShape,
        tilings: Mapping[Role, Tiling],
        kept: Collection[Role],
    ) -> None:
        self.bases: dict[tuple[Role, Tensor], int] = {}
        self.tilings: dict[tuple[Role, Tensor], Tiling] = {}
        self.words: dict[str, int] = {}
        """The depth of each memory in use."""
        self.bits: dict[str, int] = {}
        """The width of each memory's elements."""
        self.destinations: list[dict[str, Destination]] = []
        """For each job, where it writes in each memory."""
        self._live: dict[str, dict[int, int]] = defaultdict(dict)

        last_reader = {read: job for job in jobs for read in job.reads()}
        for (role, read), job in last_reader.items():
            self.tilings[role, read] = tiling = tilings[role]
            if role in LEFT_ROLES and job.product is not None:
                # In a paired array, queries and attention weights fill only half of each word.
                groups = shape.depth_for(job.product) // shape.lanes
                self.tilings[role, read] = replace(tiling, groups=groups)
        for job in jobs:
            ending = [read for read in job.reads() if last_reader[read] is job]
            # Each element of the side operand is read just before the result's element is written,
            # so the result may overwrite it. First fit never puts the result past the start of the
            # freed space, where it would overwrite elements that are still unread.
            self._free([read for read in ending if read[0] is Role.SIDE])
            self.destinations.append({})
            for tensor in (job.result, job.row_result):
                for role in Role:
                    if tensor is not None and (role, tensor) in last_reader:
                        self._place(job, role, tensor, shape)
            self._free([read for read in ending if read[0] not in (Role.SIDE, *kept)])

    def _free(self, reads: list[tuple[Role, Tensor]]) -> None:
        for role, tensor in reads:
            del self._live[role.memory][self.bases[role, tensor]]

    def _place(self, job: Job, role: Role, tensor: Tensor, shape: ArrayShape) -> None:
        memory, tiling = role.memory, self.tilings[role, tensor]
        if (role, tensor) not in self.bases:
            size, base = tiling.words(shape.groups(tensor.segments)), 0
            for start, end in sorted(self._live[memory].items()):
                if base + size <= start:
                    break
                base = end
            self._live[memory][base] = base + size
            self.bases[role, tensor] = base
            self.words[memory] = max(self.words.get(memory, 0), base + size)
            self.bits[memory] = max(self.bits.get(memory, 0), tensor.bits)
        from_row_op = tensor is job.row_result
        self.destinations[-1][memory] = Destination(
            tensor=tensor,
            role=role,
            tiling=tiling,
            base=self.bases[role, tensor],
            first_group=0 if from_row_op else shape.groups(tensor.segments[: job.first_segment]),
            from_row_op=from_row_op,
        )
