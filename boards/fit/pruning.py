"""Shrinks a small encoder until the unrolled engine fits a board, which makes it far faster."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from loopwire.boards.board import Board
from loopwire.boards.fit import target_of
from loopwire.hdl.loops.stream.design import compile_stream
from loopwire.hdl.target import ROUTABLE_SHARE
from loopwire.hdl.unrolled.rows import rows_may_fit
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Linear
from loopwire.quantize.cases.base import Quantized
from loopwire.quantize.cases.encoder import EncoderCases
from loopwire.quantize.convert import convert
from loopwire.quantize.widths import Widths

_ATTEMPTS = ((6, 0.5), (7, 0.62), (8, ROUTABLE_SHARE - 0.05))
"""The activations' bits, and the share of the chip's logic. An emptier chip has a faster clock."""
_CELLS_PER_DIGIT_AND_BIT = 2.1
_LEAST_DIGITS_PER_WEIGHT = 0.3
_RANGE_SHARE = 0.7
"""With so few bits, it pays to let the rarest values saturate."""
_FIRST_WEIGHT_BITS = 10


def _count_weights(graph: Graph) -> int:
    return sum(int(np.count_nonzero(op.weight)) for op in graph.ops if isinstance(op, Linear))


def pruned_to_fit(cases: EncoderCases, board: Board) -> Iterator[Quantized]:
    """The first pruned model that passes the check and fits, if there is one."""
    from loopwire.train.pruning import count_digits, prune  # It needs torch.

    target, loop, request = target_of(board), cases.machine.loop, cases.request
    if request.get("weight_bits") is not None:
        return
    calibration = cases.calibration.stretched(_RANGE_SHARE if cases.classifies else 1)
    for bits, share in _ATTEMPTS:
        bits = request.get("activation_bits") or bits
        widths = Widths.of(_FIRST_WEIGHT_BITS, bits)
        conversion = convert(calibration, replace(widths, residual=min(bits + 1, widths.residual)))
        graph, step = conversion.graph, float(conversion.logit_step)
        weights = _count_weights(graph)
        least = round(weights * _LEAST_DIGITS_PER_WEIGHT)
        if not rows_may_fit(graph, target.luts, pruned=weights - least):
            return
        teacher = partial(cases.graph.scores, loop)
        shrink = partial(
            prune,
            graph,
            step,
            loop,
            cases.seen,
            teacher,
            classifies=cases.classifies,
            progress=cases.progress,
        )
        probe = compile_stream(shrink(digits=weights, steps=0), loop, target, "unrolled")
        spare = share * target.luts - probe.resources.luts
        digits = count_digits(probe.graph) + round(spare / (_CELLS_PER_DIGIT_AND_BIT * bits))
        if digits < least:
            continue
        pruned = shrink(digits=digits)
        found = cases.distance(pruned, step, cases.held_out)
        needed = compile_stream(pruned, loop, target, "unrolled").resources
        if cases.tolerates(found) and not needed.excess(target.routable):
            note = (
                f"To fit the unrolled engine on {board.name}, the network was pruned to "
                f"{_count_weights(pruned):,} of its {weights:,} weights, with "
                f"{count_digits(pruned):,} signed binary digits in all, and fine-tuned against "
                f"the float model on {len(cases.seen.rows):,} inputs."
            )
            yield cases.conclude(replace(conversion, graph=pruned), found, note)
            return
