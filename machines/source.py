"""A user's text file: reading it, its lines, and errors that say where."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loopwire.machines.errors import LoopwireError

_MAX_QUOTED = 24
_LINE_END = re.compile(r"\r\n|\r|\n")
_FAILED_CELL = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|SPILL|VALUE)!)(?![^\s,;\"])")


class SourceError(LoopwireError):
    """A fault on one line. `within` adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


@contextmanager
def within(name: str | Path) -> Iterator[None]:
    """Puts the file's name in front of any `LoopwireError` that the block raises."""
    try:
        yield
    except LoopwireError as error:
        separator = "," if isinstance(error, SourceError) else ":"
        raise LoopwireError(f"{name}{separator} {error}") from error


def require_size(size: int, most: int, what: str = "program", advice: str = "") -> None:
    if size > most:
        raise LoopwireError(f"a {what} file is at most {most // 1024:,} KiB{advice}")


def read_text(
    path: Path, max_bytes: int, *, what: str = "program", if_absent: str = "", if_large: str = ""
) -> str:
    """A UTF-8 file of limited size. `if_absent` and `if_large` end the messages for those cases."""
    with within(path):
        try:
            if path.is_dir():
                raise LoopwireError(f"this is a directory, not a {what} file")
            with path.open("rb") as file:
                data = file.read(max_bytes + 1)
        except FileNotFoundError:
            raise LoopwireError(f"no such file{if_absent}") from None
        except OSError as error:
            raise LoopwireError(f"cannot read the file: {error.strerror}") from None
        require_size(len(data), max_bytes, what, if_large)
        return _decode(data)


def _decode(data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise SourceError(
            line, "not UTF-8 text; the file is binary or in another encoding"
        ) from None
    if b"\0" in data:
        line = len(data[: data.index(b"\0") + 1].splitlines())
        raise SourceError(line, "not UTF-8 text; the file holds NUL bytes")
    return text


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines as editors count them; `str.splitlines` would also break at a form feed."""
    return enumerate(_LINE_END.split(text), start=1)


def excerpt(text: str) -> str:
    """Quote source text for a message, keeping it short."""
    return repr(text if len(text) <= _MAX_QUOTED else text[:_MAX_QUOTED] + "...")


def refuse_failed_cell(content: str, line: int) -> None:
    """In a table of numbers, a spreadsheet's `#DIV/0!` would pass for a comment."""
    if found := _FAILED_CELL.match(content, max(content.find("#"), 0)):
        raise SourceError(line, f"{found[0]} is a spreadsheet's error, not a number")
