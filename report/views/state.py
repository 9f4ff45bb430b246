"""A run whose whole state is one token sequence, and where each head looked in each step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.state.referee import StateFrame, StateRun
from loopwire.model.graph import Graph
from loopwire.model.heads import Heads
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.report.packing import clipped, packed, packed_output
from loopwire.report.views.attention import attention_weights

_LOOKS = 4
"""For each query, the page shows this many keys: those with the most attention weight."""
_MOST_ROWS = 1 << 16
"""A frame shows only as many heads as have this many queries in all."""


def _heads(graph: Graph) -> list[tuple[Heads, int]]:
    every = [(op, head) for op in graph.ops if isinstance(op, Heads) for head in range(op.heads)]
    return every[: _MOST_ROWS // graph.positions]


def state_bytes(graph: Graph, frame: StateFrame) -> int:
    """About what a frame takes in a page."""
    return graph.positions * (3 * _LOOKS * len(_heads(graph)) + 6) + 100


def _looks(graph: Graph, states: Tokens) -> Array:
    """As `[state, keys or percentages, head, row, look]`. Rows that are not computed have none."""
    values, heads = graph.trace(states), _heads(graph)
    shares = {op: attention_weights(graph, op, values) for op in dict(heads)}
    looks = np.zeros((len(states), 2, len(heads), graph.positions, _LOOKS), np.int16)
    for index, (op, head) in enumerate(heads):
        keys = np.argsort(-shares[op][:, head], axis=-1, kind="stable")[..., :_LOOKS]
        percentages = np.rint(100 * np.take_along_axis(shares[op][:, head], keys, -1))
        rows, count = keys.shape[1:]
        looks[:, :, index, -rows:, :count] = np.stack([keys, percentages], axis=1)
    return looks


def state_view(
    model: Model, graph: Graph, run: StateRun, frames: Sequence[StateFrame]
) -> dict[str, Any]:
    def describe(frame: StateFrame, looks: Array) -> dict[str, Any]:
        found = {"step": frame.step, "after": packed(frame.tokens), "before": packed(frame.before)}
        if not np.array_equal(frame.tokens, frame.wanted):
            found["wanted"] = packed(frame.wanted)
        if frame.step and not frame.trap:
            found |= {"keys": packed(looks[0]), "shares": packed(looks[1])}
        return found | {"printed": frame.printed}

    states = np.stack([frame.before for frame in frames])
    looks = np.concatenate(graph.batches(lambda part: _looks(graph, part), states, traced=True))
    return {
        "subleq": False,
        "heads": [[clipped(op.name), head] for op, head in _heads(graph)],
        "looks": _LOOKS,
        "output": packed_output(b""),
        "frames": list(map(describe, frames, looks)),
    }


def subleq_view(
    model: Model, graph: Graph, run: StateRun, frames: Sequence[StateFrame]
) -> dict[str, Any]:
    """The same, shown as a memory with its instruction and what the program printed."""
    output = packed_output(run.output)
    return state_view(model, graph, run, frames) | {"subleq": True, "output": output}
