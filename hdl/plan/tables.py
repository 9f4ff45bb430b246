"""Packs the look-up tables of many jobs into one ROM."""

from collections.abc import Callable, Sequence

import numpy as np

from loopwire.model.arithmetic import signed_bits
from loopwire.model.op import Integers


class Tables:
    """The `words` of a ROM of equally long tables, in which equal tables are stored once.

    `stretch` extends a table to the length of the longest. `numbers` says which of the ROM's tables
    each job uses, and has None for a job that uses none.
    """

    def __init__(
        self, per_job: Sequence[Integers | None], stretch: Callable[[Integers, int], Integers]
    ) -> None:
        size = max((len(table) for table in per_job if table is not None), default=1)
        found: dict[bytes, int] = {}
        self.numbers = [
            None
            if table is None
            else found.setdefault(stretch(table, size).astype(np.int64).tobytes(), len(found))
            for table in per_job
        ]
        self.words = np.frombuffer(b"".join(found), np.int64)
        self.index_bits = size.bit_length() - 1
        self.bits = signed_bits(self.words) if found else 0

    def __bool__(self) -> bool:
        return bool(self.words.size)
