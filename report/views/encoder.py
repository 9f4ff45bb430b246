"""An encoder's run: each input with its scores, and where its rows looked."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from loopwire.machines.encoder.loop import Batch
from loopwire.machines.encoder.machine import Encoder, gather_order
from loopwire.machines.encoder.referee import EncoderFrame, EncoderRun, choices, rounded
from loopwire.model.graph import Graph
from loopwire.model.heads import Heads
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.report.packing import clipped, packed
from loopwire.report.views.attention import attention_weights

_MOST_SCORES, _MOST_HEADS, _MOST_ROWS, _MOST_SIDE = 32, 16, 64, 256
"""The most that a page shows: scores, heads, rows of a head, and pixels along an input's side."""
_SHADES = 255


def _attention_ops(graph: Graph) -> list[Heads]:
    """Pooling is left out: the user wrote none of it as attention."""
    return [op for op in graph.ops if isinstance(op, Heads) and graph.rows[op.name] > 1]


def encoder_bytes(graph: Graph, frame: EncoderFrame) -> int:
    heads = min(_MOST_HEADS, sum(op.heads for op in _attention_ops(graph)))
    return 2 * (
        min(frame.tokens.size, _MOST_SIDE**2) + heads * min(graph.positions, _MOST_ROWS) ** 2
    )


def _picture(machine: Encoder, rows: Array) -> Array:
    """The input in its own shape, shaded by its place in the calibrated range."""
    shades = np.full(np.prod(machine.input_shape), _SHADES // 2)
    shades[gather_order(machine.axes)] = np.rint((rows.clip(-1, 1) + 1) / 2 * _SHADES)
    picture = shades.reshape(-1, machine.input_shape[-1] if machine.input_shape else 1)
    return picture[tuple(slice(None, None, -(-side // _MOST_SIDE)) for side in picture.shape)]


def encoder_view(
    model: Model, graph: Graph, run: EncoderRun, frames: Sequence[EncoderFrame]
) -> dict[str, Any]:
    machine = cast(Encoder, model.machine)
    loop, ops = machine.loop, _attention_ops(graph)
    names = [f"{clipped(op.name)}, head {n}" for op in ops for n in range(op.heads)][:_MOST_HEADS]

    def describe(frame: EncoderFrame) -> dict[str, Any]:
        if not frame.step:
            return {"step": 0}
        batch = Batch(frame.tokens.reshape(1, loop.rows, -1), np.array([frame.length]))
        masked = graph.with_length(loop, frame.length)
        values = masked.trace(graph.inputs(loop, rounded(batch, graph.input_limit)))
        heads = [
            head
            for op in _attention_ops(masked)
            for head in attention_weights(masked, op, values)[0]
        ]
        floats = model.float_graph.scores(loop, batch).ravel()
        decides = run.classifies and loop.output_rows == 1
        labels = run.labels if decides else None
        return {
            "step": frame.step,
            "input": packed(
                frame.tokens[: frame.length] if loop.takes_ids else _picture(machine, frame.tokens)
            ),
            "saturated": not loop.takes_ids and bool((np.abs(frame.tokens) > 1).any()),
            "scores": [float(f"{score:.4g}") for score in frame.scores.flat[:_MOST_SCORES]],
            "floats": [float(f"{score:.4g}") for score in floats[:_MOST_SCORES]],
            "choice": choices(frame.scores.reshape(1, -1)).item() if decides else None,
            "floatChoice": choices(floats[None]).item() if decides else None,
            "label": None if labels is None else labels[frame.step - 1].item(),
            "heads": [
                packed(np.rint(head[:_MOST_ROWS, :_MOST_ROWS] * _SHADES))
                for head in heads[:_MOST_HEADS]
            ],
        }

    blank = np.zeros(loop.rows * loop.features)
    return {
        "frames": [*map(describe, frames)],
        "picture": None if loop.takes_ids else _picture(machine, blank).shape,
        "heads": names,
        "rows": min(graph.positions, _MOST_ROWS),
        "outputs": loop.output_rows * loop.outputs,
    }
