"""Graphs whose weights were trained onto a power-of-two grid.

They keep their weights exactly, and every step is a power of two, so that rescaling is a shift.
That is what makes a graph small enough to unroll.
"""

import numpy as np

from loopwire.model.arithmetic import limits
from loopwire.model.fields import Argmax
from loopwire.model.float_ops import Add, Attention, Linear, Table
from loopwire.model.graph import Graph
from loopwire.model.op import Array
from loopwire.quantize.calibrate import Calibration
from loopwire.quantize.formats import HEADROOM, Format, Formats, streams
from loopwire.quantize.widths import Widths

_GRID_BITS = 6
_LEAST_REACH = 2.0**-8


def _step_for(reach: float, bits: int) -> float:
    """The finest power of two at which `reach` fits."""
    return float(2 ** np.ceil(np.log2((reach or _LEAST_REACH) / limits(bits)[1])))


def _divides(step: float, weight: Array) -> bool:
    return not (weight % step).any()


def weight_step(weight: Array, bits: int) -> float:
    """The coarsest power of two that holds the weights exactly, or else the finest that fits."""
    step = _step_for(np.abs(weight).max(), bits)
    # Biases are rounded to this step too, so it stops at 1 even if the weights allow more.
    while step < 1 and _divides(2 * step, weight):
        step *= 2
    return step


def on_grid(graph: Graph) -> bool:
    """Whether the graph has no norm, only ReLU, and weights that are small integers times a power
    of two."""
    return all(
        _divides(_step_for(np.abs(op.weight).max(), _GRID_BITS), op.weight)
        if isinstance(op, Linear)
        else isinstance(op, Attention | Add | Argmax)
        or (isinstance(op, Table) and op.function == "relu")
        for op in graph.ops
    )


class GridFormats(Formats):
    """Each value has one power-of-two step for all its columns, and no offset."""

    def __init__(self, calibration: Calibration, widths: Widths) -> None:
        super().__init__(calibration, widths)
        graph = calibration.graph
        reaches = {name: seen.peak.max() for name, seen in calibration.ranges.items()}
        for op in graph.ops:
            if isinstance(op, Table):
                reaches[op.inputs[0]] = reaches[op.name]
        for stream in streams(graph.ops, graph.by_name):
            reaches |= dict.fromkeys(stream, max(reaches[name] for name in stream))
        for name, planned in self.items():
            step = np.full_like(planned.step, _step_for(HEADROOM * reaches[name], planned.bits))
            self[name] = Format(step=step, offset=np.zeros_like(step), bits=planned.bits)
