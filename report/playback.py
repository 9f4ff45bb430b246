"""A recorded run as a page that plays it back."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from loopwire.machines.errors import LoopwireError
from loopwire.model.files import atomic_file
from loopwire.model.graph import Graph
from loopwire.model.model import Model
from loopwire.report.packing import clipped
from loopwire.report.page import json_bytes, render
from loopwire.report.queue_view import queue_bytes, queue_view
from loopwire.report.recording import Recording
from loopwire.report.stack_view import stack_bytes, stack_view
from loopwire.report.state_view import state_bytes, state_view
from loopwire.report.text_view import text_view
from loopwire.sim.append_lockstep import TextRun
from loopwire.sim.lag_lockstep import LagRun
from loopwire.sim.lockstep import Run
from loopwire.sim.micropy_lockstep import MicroPyRun

AnyRun = Run | LagRun | TextRun | MicroPyRun

DATA_BYTES = 9_000_000
"""With the rest of the page, that stays under 10 MB."""
_LONGEST_MESSAGE = 4000

BACK_ENDS = {
    "int": "the integer model",
    "float": "the float model",
    "rtl": "the simulated Verilog",
    "board": "a board",
    "virtual": "a simulated board",
}


class Playback(NamedTuple):
    """The page shows `frames` of the run's steps, beside its start."""

    frames: int
    sampled: bool


class _View(NamedTuple):
    page: str
    describe: Callable[[Sequence[Any]], dict[str, Any]]
    frame_bytes: Callable[[Any], int]


def _view(model: Model, graph: Graph, run: AnyRun) -> _View:
    if isinstance(run, Run):
        each, describe = state_bytes(graph), partial(state_view, model.machine, graph)
        return _View("state", partial(describe, bytes(run.output)), lambda frame: each)
    if isinstance(run, LagRun):
        return _View("queue", partial(queue_view, model.machine, graph, run), queue_bytes)
    if isinstance(run, TextRun):
        return _View("text", lambda frames: text_view(model, graph, run, frames[0].tokens), len)
    return _View("stack", stack_view, stack_bytes)


def _within_limit(view: _View, frames: Sequence[Any]) -> dict[str, Any]:
    """The first frame and the last are always kept."""
    size = sum(map(view.frame_bytes, frames))
    while True:
        frames = [*frames[: -1 : -(-size // DATA_BYTES)], frames[-1]]
        data = view.describe(frames)
        if (size := json_bytes(data)) <= DATA_BYTES or len(frames) <= 2:
            return data


def write_playback(
    model: Model,
    run: AnyRun,
    recording: Recording,
    path: str | Path,
    *,
    on: str = "int",
    title: str | None = None,
) -> Playback:
    """`recording` was the run's observer, and `on` names its back end, as in `BACK_ENDS`.

    Attention, windows and alternatives are computed again from the recorded states: by the float
    graph for a run on floats, and otherwise by the integer graph.
    """
    if on not in BACK_ENDS:
        raise LoopwireError(f"there is no back end {on!r}; choose from {', '.join(BACK_ENDS)}")
    if not recording.frames:
        raise LoopwireError("the recording is empty; give it to the run as its observer")
    view = _view(model, model.float_graph if on == "float" else model.integer_graph, run)
    with atomic_file(Path(path)) as scratch:
        data = _within_limit(view, recording.frames)
        steps = [frame["step"] for frame in data["frames"]]
        playback = Playback(frames=len(steps) - 1, sampled=steps[-1] >= len(steps))
        page = render(
            view.page,
            title=clipped(title or model.machine.name, _LONGEST_MESSAGE),
            machine=model.machine.name,
            back_end=BACK_ENDS[on],
            network=BACK_ENDS["float" if on == "float" else "int"],
            run=run,
            problem=run.mismatch and clipped(run.mismatch.description, _LONGEST_MESSAGE),
            playback=playback,
            data=data | {"mismatch": run.mismatch and run.mismatch.step},
        )
        scratch.write_bytes(page)
    return playback
