"""Reading program text, from a file or from the examples that a machine bundles."""

from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path, PurePath

from loopwire.machines.errors import LoopwireError


def read_text(path: Path, max_bytes: int, *, if_absent: str = "") -> str:
    """A UTF-8 file of limited size. `if_absent` ends the message for a file that is missing."""
    try:
        if path.is_dir():
            raise LoopwireError(f"{path}: this is a directory, not a program file")
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError:
        raise LoopwireError(f"{path}: no such file{if_absent}") from None
    except OSError as error:
        raise LoopwireError(f"{path}: cannot read the file: {error.strerror}") from None
    if len(data) > max_bytes:
        raise LoopwireError(f"{path}: a program file is at most {max_bytes // 1024:,} KiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise LoopwireError(
            f"{path}, line {line}: not UTF-8 text; the file is binary or in another encoding"
        ) from None
    if b"\0" in data:
        line = len(data[: data.index(b"\0") + 1].splitlines())
        raise LoopwireError(f"{path}, line {line}: not UTF-8 text; the file holds NUL bytes")
    return text


@dataclass(frozen=True, kw_only=True)
class Library:
    """The files in the folder `programs` of a package, by their names without suffix."""

    package: str
    max_bytes: int
    generated: tuple[str, ...] = ()
    """The names of examples that are made by code, for listing beside the files."""

    def _files(self) -> dict[str, Traversable]:
        entries = (resources.files(self.package) / "programs").iterdir()
        return {PurePath(entry.name).stem: entry for entry in entries if entry.name[0] != "."}

    def names(self) -> list[str]:
        return sorted([*self._files(), *self.generated])

    def read(self, source: str | Path) -> str:
        """The text of a file or, if there is no such file, of a bundled program."""
        files, path = self._files(), Path(source)
        if str(source) in files and not path.is_file():
            return files[str(source)].read_text("utf-8")
        bundled = f"; the bundled programs are: {', '.join(self.names())}"
        return read_text(path, self.max_bytes, if_absent=bundled)
