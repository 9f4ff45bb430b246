"""A run on a back end that is given by its name. The API and the commands both start runs here."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from loopwire._options import without_nones
from loopwire.machines.errors import CheckFailed, LoopwireError
from loopwire.machines.run import Run
from loopwire.model.files import atomic_file, require_apart, require_output
from loopwire.model.model import Model
from loopwire.model.progress import Progress, silent
from loopwire.sim import run as sim
from loopwire.sim.observer import Observer, Observers

if TYPE_CHECKING:
    from loopwire.boards.board import Board
    from loopwire.hdl.core import Core
    from loopwire.report.playback import Playback

On = Literal["int", "float", "rtl", "cocotb", "board"]

_BACK_END_OF = {"port": "board", "build": "board", "simulator": "cocotb", "waves": "cocotb"}
"""The options that only one back end takes."""


def run_on(
    model: Model,
    program: Any,
    *,
    on: On,
    core: "Callable[[], Core]",
    board: "str | Board",
    model_file: str | Path | None,
    html: str | Path | None = None,
    progress: Progress = silent,
    observer: Observer | None = None,
    **options: Any,
) -> "tuple[Run, Playback | None]":
    """Run a program, and write its page if `html` names one.

    Compiling takes a while, so `core` is called only if the back end is hardware.
    """
    if on not in (names := get_args(On)):
        raise LoopwireError(f"there is no back end {on!r}; choose from {', '.join(names)}")
    own = without_nones({name: options.pop(name, None) for name in _BACK_END_OF})
    for name in own:
        if _BACK_END_OF[name] != on:
            raise LoopwireError(f'`{name}` is for on="{_BACK_END_OF[name]}"')
    # Unlike `Path.is_file`, this takes any text, such as a prompt too long to be a file's name.
    sources = program, model_file, options.get("labels")
    inputs = [s for s in sources if isinstance(s, str | Path) and os.path.isfile(s)]  # noqa: PTH113
    for output in filter(None, (html, own.get("waves"))):
        require_output(Path(output), *inputs)
    require_apart(html, own.get("waves"))

    def back_end() -> sim.Opened:
        if on in ("int", "float"):
            return sim.on_integers(model) if on == "int" else sim.on_floats(model)
        if on != "board":
            return (sim.on_rtl if on == "rtl" else sim.on_bench)(core(), progress=progress, **own)
        from loopwire.boards.backend import on_board

        return on_board(model, core(), board, progress=progress, **own)

    def run(observer: Observer | None) -> Run:
        return sim.run(model, program, back_end(), progress=progress, observer=observer, **options)

    if html is None:
        return run(observer), None
    from loopwire.report.playback import write_playback
    from loopwire.report.recording import Recording

    shown = "virtual" if own.get("port") == "virtual" else "rtl" if on == "cocotb" else on
    title = Path(program if isinstance(program, str | Path) else model_file or "").name
    with atomic_file(Path(html)) as page:
        recording = Recording()
        ran = run(Observers(recording, observer) if observer else recording)
        return ran, write_playback(model, ran, recording, page, on=shown, title=title)


def checked_run(model: Model, program: Any, *, check: bool = True, **options: Any) -> Any:
    """`run_on` for the API, where a run that fails raises an error."""
    run, _ = run_on(model, program, **options)
    if check and run.mismatch:
        raise CheckFailed(f"step {run.mismatch.step:,} is wrong: {run.mismatch.description}")
    if check and run.limit:
        raise LoopwireError(run.limit)
    if not (check and model.machine.gives_arrays):
        return run
    for note in run.notes():
        warnings.warn(note, stacklevel=3)
    return run.output
