"""Reading program text, from a file or from the examples that a machine bundles."""

import os
from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path, PurePath

from loopwire.machines.errors import LoopwireError
from loopwire.machines.source import read_text


@dataclass(frozen=True, kw_only=True)
class Library:
    """A machine's examples: the files in its package's folder `programs`, named by their stems."""

    package: str
    max_bytes: int
    generated: tuple[str, ...] = ()
    """The names of examples that are made by code, for listing beside the files."""
    borrowed: tuple[str, ...] = ()
    """Other packages, whose examples are offered too."""
    if_large: str = ""
    """Ends the message for a file of more than `max_bytes`."""

    def _files(self) -> dict[str, Traversable]:
        folders = (resources.files(name) / "programs" for name in (*self.borrowed, self.package))
        entries = (entry for folder in folders for entry in folder.iterdir())
        return {PurePath(entry.name).stem: entry for entry in entries if entry.name[0] != "."}

    def names(self) -> list[str]:
        return sorted([*self._files(), *self.generated])

    def read(self, source: str | Path) -> str:
        """The text of a file or, if there is no such file, of a bundled program."""
        if not isinstance(source, str | os.PathLike):
            raise LoopwireError(f"a program is a path or a name, not {type(source).__name__}")
        files, path = self._files(), Path(source)
        if str(source) in files and not path.is_file():
            return files[str(source)].read_text("utf-8")
        bundled = f"; the bundled programs are: {', '.join(self.names())}"
        return read_text(path, self.max_bytes, if_absent=bundled, if_large=self.if_large)
