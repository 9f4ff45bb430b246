"""What the commands share in printing: results to standard output, all else to standard error."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from loopwire.machines.wording import harmless

if TYPE_CHECKING:
    from rich.console import RenderableType

_QUIET_SECONDS = 1
_LINE_SECONDS = 10
_REDRAWS_PER_SECOND = 8


@contextmanager
def standard_streams() -> Iterator[None]:
    """A closed stream acts as the null device, and a broken one cannot change the exit status."""
    # In this order, each takes the descriptor that was closed, before an output file can.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    try:
        yield
    finally:
        for name in ("stdout", "stderr"):
            try:
                getattr(sys, name).flush()
            except OSError:
                setattr(sys, name, None)  # Or Python would try again, and exit with 120.


def note(text: str) -> None:
    """Print to standard error. If that fails, the work still goes on."""
    with suppress(OSError):
        print(harmless(text), file=sys.stderr, flush=True)


def echo(data: str | bytes) -> None:
    """Write to standard output at once."""
    if isinstance(data, str):
        data = data.encode(sys.stdout.encoding, "backslashreplace")
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    except OSError as error:
        error.filename = "standard output"
        raise


def show(fields: Mapping[str, object], lines: Sequence[str], *, as_json: bool) -> None:
    echo((json.dumps(fields) if as_json else harmless("\n".join(lines))) + "\n")


def _sentence(activity: str, done: int, total: int | None) -> str:
    count = f": {done:,} of {total:,}" if total else f": {done:,}" if done else ""
    return activity[0].upper() + activity[1:] + count


class _Log:
    """Progress for a pipe or a file: a line for each long activity, and one every few seconds."""

    def __init__(self) -> None:
        self._started = self._printed = time.monotonic()
        self._announced: set[str] = set()
        self._is_silenced = False

    def __call__(self, activity: str, done: int, total: int | None) -> None:
        if self._is_silenced:
            return
        now = time.monotonic()
        # Work that reports no count will not report again, so it is announced at once.
        is_long = not done or now - self._started > _QUIET_SECONDS
        if (is_long and activity not in self._announced) or now - self._printed > _LINE_SECONDS:
            note(_sentence(activity, done, total))
            self._printed = now
            self._announced.add(activity)

    def clear(self) -> None:
        """Print no more lines if they would land in the middle of a program's output."""
        with suppress(OSError):
            self._is_silenced = os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())


class LiveLine:
    """A terminal's progress line. Under it stand the lines that `view` gives for its width."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        self.view: Callable[[int], list[str]] = lambda width: []
        self._console, text = Console(stderr=True), TextColumn("{task.description}", markup=False)
        self._line = Progress(SpinnerColumn(), text, TimeElapsedColumn(), console=self._console)
        self._task = self._line.add_task("")
        self._live = Live(
            console=self._console,
            get_renderable=self._draw,
            refresh_per_second=_REDRAWS_PER_SECOND,
            transient=True,
            redirect_stdout=False,
        )
        self._live.start()

    def _draw(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        lines = map(harmless, self.view(self._console.width))
        return Group(self._line, *(Text(line, no_wrap=True, overflow="crop") for line in lines))

    def __call__(self, activity: str, done: int, total: int | None) -> None:
        self._line.update(self._task, description=_sentence(activity, done, total))

    def clear(self) -> None:
        """End the display, since a redraw would erase what a program prints or its user types."""
        self._live.stop()


Display = _Log | LiveLine


@contextmanager
def show_progress() -> Iterator[Display]:
    display = LiveLine() if sys.stderr.isatty() else _Log()
    try:
        yield display
    finally:
        display.clear()
