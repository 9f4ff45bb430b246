"""Checkpoints as float graphs. The layout is recognized by content."""

from collections.abc import Callable
from pathlib import Path

from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Machine
from loopwire.machines.registry import machine_for, own_machine
from loopwire.machines.source import within
from loopwire.machines.user_code import file_of
from loopwire.model.graph import Graph
from loopwire.model.importers.checkpoint import Checkpoint, read_checkpoint
from loopwire.model.importers.lag_transformer import build_lag_graph
from loopwire.model.importers.micropy import import_micropy
from loopwire.model.importers.named_json import holds_json, read_named_json
from loopwire.model.importers.reader import require_heads
from loopwire.model.importers.subleq_transformer import build_graph

_Recorded = tuple[Graph, Machine | str | None]
"""The graph, and the machine or machine's name that the file records, if any."""

_JSON_MACHINES = ("turing",)
"""A JSON checkpoint defines its own machine, but `--machine` may also call it by these names."""


def _subleq(checkpoint: Checkpoint, heads: int | None, context: int | None) -> _Recorded:
    recorded = checkpoint.config.get("machine")
    return build_graph(checkpoint, heads), None if recorded is None else str(recorded)


def _lag(checkpoint: Checkpoint, heads: int | None, context: int | None) -> _Recorded:
    require_heads(count := checkpoint.config.get("heads"), heads)
    return build_lag_graph(checkpoint.tensors, count), checkpoint.config["machine"]


def _memory(checkpoint: Checkpoint, heads: int | None, context: int | None) -> _Recorded:
    from loopwire.model.importers.memory import import_memory  # It needs torch.

    return import_memory(checkpoint, heads)[:2]


_LAYOUTS: dict[tuple[str, str], Callable[[Checkpoint, int | None, int | None], _Recorded]] = {
    ("machine", "micropy"): import_micropy,
    ("loop", "memory"): _memory,
    ("machine", "turing"): _lag,
}
"""The importers, by an entry of the checkpoint's `config`. The default is SUBLEQ's layout."""


def _import(path: Path, heads: int | None, context: int | None = None) -> _Recorded:
    with within(path):
        if holds_json(path):
            return read_named_json(path, heads)
        checkpoint = read_checkpoint(path)
        config = checkpoint.config
        layouts = (each for (key, value), each in _LAYOUTS.items() if config.get(key) == value)
        return next(layouts, _subleq)(checkpoint, heads, context)


def import_checkpoint(path: str | Path, *, heads: int | None = None) -> Graph:
    """The network in a checkpoint. `heads` is needed where the file does not record it."""
    return _import(Path(path), heads)[0]


def import_with_machine(
    path: str | Path,
    *,
    heads: int | None = None,
    machine: str | Machine | None = None,
    context: int | None = None,
) -> tuple[Graph, Machine]:
    """The network, and what it computes: as the file records it, else `machine`, else SUBLEQ.

    A machine of your own is an object, or `FILE.py:FACTORY`. `context` is for MicroPy, whose
    network has no table of positions.
    """
    graph, recorded = _import(Path(path), heads, context)
    if machine is not None and (isinstance(machine, Machine) or file_of(machine)):
        own, name = own_machine(machine), getattr(recorded, "name", recorded)
        if name not in (None, own.name):
            raise LoopwireError(f"{path}: it was trained for {name}, not for {own.name}")
        return graph, own
    if recorded is None or isinstance(recorded, str):
        found = machine_for(recorded or machine or "subleq", graph.positions, graph.vocabulary)
        names = {found.name}
    else:
        found = recorded
        names = {found.name, *_JSON_MACHINES} if holds_json(Path(path)) else {found.name}
    if recorded and machine not in (None, *names):
        raise LoopwireError(f"{path}: it was trained for {found.name}, not for {machine}")
    if context is not None and not found.loop.caches:
        raise LoopwireError(f"--context is for text and MicroPy, not for {found.name}")
    return graph, found
