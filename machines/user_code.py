"""Running a user's own Python: a file named as `FILE.py:FACTORY`, and the errors that it raises."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import TypeVar

from loopwire.machines.errors import LoopwireError

_MODULE = "loopwire_factory"
_LIBRARIES = {"loopwire", "numpy", "torch", *sys.stdlib_module_names}

Made = TypeVar("Made")


def _is_authors(module: str) -> bool:
    return module.partition(".")[0] not in _LIBRARIES


def authors_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The place of the last frame that is the user's own, as the start of a message."""
    place = ""
    for frame, line in frames:
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if not file.startswith("<") and _is_authors(module):
            place = f"{file}, line {line}: "
    return place


def definition_line(function: object) -> str:
    """Where the user defined this function, as the start of a message; "" if it is not theirs."""
    if not isinstance(function, MethodType | FunctionType) or not _is_authors(function.__module__):
        return ""
    return f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}: "


@contextmanager
def blamed(
    activity: str | Callable[[], str], explain: Callable[[str], str] = str
) -> Iterator[None]:
    """Whatever the user's code raises becomes one line that says where. What it prints goes to
    standard error, so that it cannot mix with a command's result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except LoopwireError:
        raise
    except (Exception, SystemExit) as error:
        place = authors_line(traceback.walk_tb(error.__traceback__))
        first_line = next(iter(str(error).strip().splitlines()), "")
        cause = explain(f"{type(error).__name__}: {first_line}".removesuffix(": "))
        doing = activity if isinstance(activity, str) else activity()
        raise LoopwireError(f"{place}{doing} failed: {cause}") from error


def file_of(factory: object) -> str | None:
    """The FILE.py of `FILE.py:FACTORY`, and None for a plain name or an object."""
    if not isinstance(factory, str):
        return None
    return factory.rpartition(":")[0] or (factory if factory.endswith(".py") else None)


def create(factory: str, kind: type[Made], what: str) -> Made:
    """Run `FILE.py`, which may import its neighbours, and call `FACTORY()` for a `kind`.

    `FACTORY` may also be a variable that holds the object. Messages call a `kind` a `what`.
    """
    file, _, name = factory.rpartition(":")
    if not file or not name.isidentifier():
        raise LoopwireError(f"a {what} is given as FILE.py:FACTORY, not as {factory!r}")
    try:
        source = Path(file).read_bytes()
    except OSError as error:
        raise LoopwireError(f"{file}: cannot read it: {error.strerror}") from error
    namespace = sys.modules[_MODULE] = ModuleType(_MODULE)
    namespace.__file__ = file
    if (folder := str(Path(file).resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)
    with blamed(f"running {file}"):
        exec(compile(source, file, "exec", dont_inherit=True), vars(namespace))
    if isinstance(made := vars(namespace).get(name), kind):
        return made
    if not callable(made):
        raise LoopwireError(f"{file} has no function or class {name}")
    with blamed(f"{name}()"):
        made = made()
    if not isinstance(made, kind):
        raise LoopwireError(f"{name}() returns a {type(made).__name__}, not a {what}")
    return made
