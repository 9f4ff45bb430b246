"""Finds the repeated columns in biases and scales that depend on the position.

All heads of a rotary embedding use the same angles, so each column need be stored only once.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from loopwire.hdl.plan.jobs import Job
from loopwire.model.op import Integers


class Columns(NamedTuple):
    """A `table` with a row for each position, in which no two columns are equal or opposite.

    `sources` has a dictionary for each job. It maps each column that the job computes to a column
    of the table, and to the sign with which to take it.
    """

    table: Integers
    sources: list[dict[int, tuple[int, int]]]


STEADY = -1, 0
"""Marks a column that is the same at every position. The ordinary feed of scales supplies it."""


def distinct_columns(
    jobs: Iterable[Job], arrays: Iterable[Integers | None], *, keeps_steady: bool
) -> Columns:
    """Merges the jobs' arrays. Constant columns enter the table only if it `keeps_steady` ones."""
    known: dict[bytes, tuple[int, int]] = {}
    table: list[Integers] = []

    def source(values: Integers) -> tuple[int, int]:
        if not keeps_steady and (values == values[0]).all():
            return STEADY
        if values.tobytes() not in known:
            known[(-values).tobytes()] = len(table), -1
            known[values.tobytes()] = len(table), 1
            table.append(values)
        return known[values.tobytes()]

    sources = [
        {}
        if array is None
        else {int(n): source(array[:, n].astype(np.int64)) for n in np.concatenate(job.segments)}
        for job, array in zip(jobs, arrays, strict=True)
    ]
    return Columns(np.stack(table, 1), sources)
