"""A recorded run as a page that plays it back."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from loopwire.machines.errors import LoopwireError
from loopwire.machines.run import Run
from loopwire.model.files import atomic_file
from loopwire.model.graph import Graph
from loopwire.model.model import Model
from loopwire.report.packing import clipped
from loopwire.report.page import json_bytes, render
from loopwire.report.recording import Recording, one_of_each
from loopwire.report.views.encoder import encoder_bytes, encoder_view
from loopwire.report.views.memory import direct_view, memory_bytes, tape_bytes, terminal_view
from loopwire.report.views.queue import queue_bytes, queue_view
from loopwire.report.views.stack import stack_bytes, stack_view
from loopwire.report.views.state import state_bytes, state_view, subleq_view
from loopwire.report.views.text import text_view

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
    """The page shows the start and `frames` steps. If `sampled`, the run had more steps."""

    frames: int
    sampled: bool


class _View(NamedTuple):
    template: str
    describe: Callable[[Model, Graph, Any, Sequence[Any]], dict[str, Any]]
    frame_bytes: Callable[[Graph, Any], int]


_VIEWS = {
    "state": _View("state", state_view, state_bytes),
    "subleq": _View("state", subleq_view, state_bytes),
    "queue": _View("queue", queue_view, queue_bytes),
    "text": _View("text", text_view, lambda graph, frame: 1),
    "stack": _View("stack", stack_view, stack_bytes),
    "terminal": _View("memory", terminal_view, memory_bytes),
    "tape": _View("memory", direct_view, tape_bytes),
    "encoder": _View("encoder", encoder_view, encoder_bytes),
}
"""The view for each value of `Run.page`."""


def _thinned(frames: Sequence[Any], factor: int) -> list[Any]:
    """One in every `factor` frames, and always the first and the last."""
    kept = one_of_each(range(len(frames) - 1), lambda index: index // factor) if frames[1:] else []
    return [*(frames[index] for index in kept), frames[-1]]


def _within_limit(model: Model, graph: Graph, run: Run, frames: Sequence[Any]) -> dict[str, Any]:
    """The page's data, with frames left out until it fits in `DATA_BYTES`."""
    view = _VIEWS[run.page]
    size = sum(view.frame_bytes(graph, frame) for frame in frames)
    while True:
        frames = _thinned(frames, -(-size // DATA_BYTES))
        data = view.describe(model, graph, run, frames)
        if (size := json_bytes(data)) <= DATA_BYTES or len(frames) <= 2:
            return data


def write_playback(
    model: Model,
    run: Run,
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
    graph = model.float_graph if on == "float" else model.integer_graph
    with atomic_file(Path(path)) as scratch:
        data = _within_limit(model, graph, run, recording.frames)
        steps = [frame["step"] for frame in data["frames"]]
        playback = Playback(frames=len(steps) - 1, sampled=steps[-1] >= len(steps))
        page = render(
            _VIEWS[run.page].template,
            title=clipped(title or model.machine.name, _LONGEST_MESSAGE),
            machine=model.machine.name,
            back_end=BACK_ENDS[on],
            network=BACK_ENDS["float" if on == "float" else "int"],
            run=run,
            problem=run.mismatch and clipped(run.mismatch.description, _LONGEST_MESSAGE),
            notes=[clipped(note, _LONGEST_MESSAGE) for note in run.notes()],
            playback=playback,
            data=data | {"mismatch": run.mismatch and run.mismatch.step},
        )
        scratch.write_bytes(page)
    return playback
