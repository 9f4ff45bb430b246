"""Reorders the jobs so that the array spends less time waiting for earlier results."""

from dataclasses import replace
from itertools import groupby

from loopwire.hdl.plan.jobs import Job, Role, Tensor


def in_waves(jobs: list[Job]) -> list[Job]:
    """Groups a decoder's independent jobs into *waves*, each of which waits only once.

    A wave is the jobs that have equally long chains of jobs depending on them. The keys and queries
    of all heads are one wave. In the next, the scores go before the values, so that the values are
    computed while the softmaxes are under way.
    """
    needed: dict[Tensor | None, int] = {}
    trips: dict[Job, int] = {}
    for job in reversed(jobs):
        trips[job] = 1 + max(needed.get(tensor, 0) for tensor in (job.result, job.row_result))
        for _, tensor in job.reads():
            needed[tensor] = max(needed.get(tensor, 0), trips[job])
    *earlier, decision = jobs
    return [*sorted(earlier, key=lambda job: (-trips[job], job.row_op is None)), decision]


def in_halves(jobs: list[Job]) -> list[Job]:
    """Splits the jobs that read one norm: all do their first half of the rows, and then the rest.

    A norm delivers its rows late. If the first reader did all its rows at once, it would catch up
    with the norm, and the array would stand idle until the last row came.
    """

    def norm_read(job: Job) -> Tensor | None:
        product = job.product
        if product is None or product.weight is None or product.per_row or job.rows < 2:
            return None
        is_norm = isinstance(product.left, Tensor) and product.left.left_role is Role.NORMALIZED
        return next(job.reads())[1] if is_norm and not (job.row_op or job.side) else None

    ordered: list[Job] = []
    for norm, each in groupby(jobs, norm_read):
        run = list(each)
        if (
            norm is not None
            and len(run) > 1
            and any(job.row_result is norm for job in ordered[-1:])
        ):
            ordered += [replace(j, rows=j.rows - j.rows // 2, later_rows=j.rows // 2) for j in run]
            run = [replace(job, rows=job.rows // 2) for job in run]
        ordered += run
    return ordered
