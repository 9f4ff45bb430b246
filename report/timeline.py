"""What an engine does on each cycle of a pass, and how the cycles divide among the layers."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from loopwire.hdl.core import Core
from loopwire.model.heads import Heads
from loopwire.model.integer_ops import Linear

_END = "(the end)"
"""The row for the cycles after the last job, in which the pipeline empties."""

Stretches = dict[str, list[tuple[int, int]]]
"""Per op, the first cycle and the length of each stretch."""


@dataclass(frozen=True, kw_only=True)
class LayerCycles:
    """`other` is the norms, rotations and copies that take a trip through the pipeline alone."""

    layer: str
    matrices: int = 0
    attention: int = 0
    other: int = 0
    waiting: int = 0


@dataclass(frozen=True, kw_only=True)
class PassChart:
    """`ops` says when each op works, and `waits` when the multipliers stand idle before it starts.
    Only a folded engine has `waits` and `layers`, and its layers add up to `cycles`."""

    board: str
    engine: str
    cycles: int
    ops: Stretches
    waits: Stretches
    layers: tuple[LayerCycles, ...] = ()


def _layer_of(op: str) -> str:
    """The name up to its first number, such as `layers.0` for `layers.0.attn.q`."""
    found = re.match(r"(.*?\.)?\d+(?=\.|$)", op)
    return found[0] if found else op


def _folded(design: Core, parts: dict[str, Any], board: str) -> PassChart:
    """A job's stalls on streamed weights are drawn before its work, though they fall within it."""
    ops: Stretches = defaultdict(list)
    waits: Stretches = defaultdict(list)
    layers: dict[str, Counter[str]] = defaultdict(Counter)
    clock = 0
    for job in parts["jobs"]:
        name, idle, beats = job["op"], job["wait"] + job["stalls"], job["beats"]
        op = design.graph.by_name.get(name)
        kind = "attention" if isinstance(op, Heads) else "other"
        kind = "matrices" if isinstance(op, Linear) else kind
        layers[_layer_of(name)].update({kind: beats, "waiting": idle})
        waits[name] += [(clock, idle)] if idle else []
        ops[name].append((clock + idle, beats))
        clock += idle + beats
    cycles = max(parts["engine_cycles"], design.cycles_per_pass)
    layers[_END]["waiting"] = cycles - clock
    return PassChart(
        board=board,
        engine="folded",
        cycles=cycles,
        ops=dict(ops),
        waits=dict(waits),
        layers=tuple(LayerCycles(layer=name, **kinds) for name, kinds in layers.items()),
    )


def _unrolled(design: Core, parts: dict[str, Any], board: str) -> PassChart:
    """An op lasts from the clock on which its inputs are ready to that on which its result is."""
    ready: dict[str, int] = {}
    ops: Stretches = {}
    for part in parts["ops"]:
        name = part["op"]
        start = max(ready.get(each, 0) for each in design.graph.by_name[name].inputs)
        ready[name] = max(start, part["ready"])
        ops[name] = [(start, ready[name] - start + 1)]
    cycles = max(ready.values()) + 1
    return PassChart(board=board, engine="unrolled", cycles=cycles, ops=ops, waits={})


def timeline(design: Core, board: str) -> PassChart:
    parts = design.parts()
    return (_folded if "jobs" in parts else _unrolled)(design, parts, board)
