"""What the engine must write in a pass, by the integer model, and when, by the schedule."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loopwire.hdl.folded.sequencer import Sequencer
from loopwire.hdl.loops.folded import FoldedDesign
from loopwire.hdl.plan.layout import PADDING
from loopwire.hdl.plan.parameters import to_bits, to_words
from loopwire.machines.loop import Tokens
from loopwire.model.op import TOKENS, Array

TOKEN_MEMORY = "tokens"


class Write(NamedTuple):
    """`word` holds `columns` of one row of `value`. Only its bits in `mask` matter."""

    cycle: int
    address: int
    enable: int
    word: int
    mask: int
    value: str
    row: int
    columns: list[int]
    bits: int

    def explain(self, word: int) -> str:
        """The first element in which `word` differs."""
        wrong = (word ^ self.word) & self.mask
        lane = ((wrong & -wrong).bit_length() - 1) // self.bits

        def element(packed: int) -> int:
            field = packed >> lane * self.bits & (1 << self.bits) - 1
            return field - (field >> self.bits - 1 << self.bits)

        return (
            f"op {self.value}, element [{self.row}, {self.columns[lane]}]: "
            f"the RTL wrote {element(word)}, the integer model has {element(self.word)}"
        )

    @property
    def subject(self) -> str:
        return f"op {self.value}, element [{self.row}, {self.columns[0]}]"


def traced(design: FoldedDesign, tokens: Tokens) -> dict[str, Array]:
    return {name: value[0] for name, value in design.graph.trace(tokens[None]).items()}


def expected_writes(design: FoldedDesign, values: dict[str, Array]) -> dict[str, list[Write]]:
    """Each memory's writes, in order. Cycles count from the engine's `start`.

    `values` is the graph's trace, cut so that its last row is the last that this pass computes.
    """
    writes: dict[str, list[Write]] = defaultdict(list)
    for index, places in enumerate(design.plan.placement.destinations):
        for memory in places:
            writes[memory] += sorted(_job_writes(design, index, memory, values))
    head, bits = design.graph.head.name, design.plan.work.token_bits + 1
    schedule = design.schedule.at(len(values[TOKENS]) - 1)
    first = len(values[TOKENS]) - len(values[head])
    for index, token in enumerate(values[head].tolist()):
        cycle, row = Sequencer.LATENCY + int(schedule.decided(index)), first + index
        writes[TOKEN_MEMORY].append(Write(cycle, row, 1, token, -1, head, row, [0], bits))
    return writes


def _job_writes(
    design: FoldedDesign, index: int, memory: str, values: dict[str, Array]
) -> Iterator[Write]:
    plan, schedule = design.plan, design.schedule.at(len(values[TOKENS]) - 1)
    job, place = plan.jobs[index], plan.placement.destinations[index][memory]
    bits, name = plan.placement.bits[memory], place.tensor.value
    columns = plan.shape.columns(job.segments)[: schedule.groups[index]]
    rows, groups = (grid.ravel() for grid in np.indices((job.rows, len(columns))))
    cycles = schedule.written(index, memory, rows, groups)
    rows += len(values[TOKENS]) - job.rows - job.later_rows
    words, banks = place.tiling.locate(rows, place.first_group + groups)
    data = to_words(to_bits(values[name][-job.rows - job.later_rows :][: job.rows, columns], bits))
    masks = to_words(to_bits(np.where(columns == PADDING, 0, -1), bits))
    start, lanes = Sequencer.LATENCY + schedule.starts[index], columns.tolist()
    for cycle, word, bank, row, group, packed in zip(
        *(array.tolist() for array in (cycles, words, banks, rows, groups)), data, strict=True
    ):
        address, enable = place.base + word, 1 << bank
        yield Write(
            start + cycle, address, enable, packed, masks[group], name, row, lanes[group], bits
        )
