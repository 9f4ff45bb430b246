"""The order of a decoder's jobs, which are far shorter than their trip through the pipeline."""

from loopwire.hdl.plan.jobs import Job, Tensor


def in_waves(jobs: list[Job]) -> list[Job]:
    """Jobs that are equally many trips from the end go back to back, and so share one wait.

    All heads' keys and queries are one wave. In the next, the scores go before the values, which
    are then computed while the softmaxes are under way.
    """
    needed: dict[Tensor | None, int] = {}
    trips: dict[Job, int] = {}
    for job in reversed(jobs):
        trips[job] = 1 + max(needed.get(tensor, 0) for tensor in (job.result, job.row_result))
        for _, tensor in job.reads():
            needed[tensor] = max(needed.get(tensor, 0), trips[job])
    *earlier, decision = jobs
    return [*sorted(earlier, key=lambda job: (-trips[job], job.row_op is None)), decision]
