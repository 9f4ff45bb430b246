"""Outputs that appear whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loopwire.machines.errors import LoopwireError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def _blaming(output: Path, scratch: Path) -> Iterator[None]:
    """If `scratch` runs out of room, the error names `output`. A failed write names no file."""
    try:
        yield
    except OSError as error:
        named = error.filename2 or error.filename or scratch
        if error.errno in _NO_ROOM and Path(named).is_relative_to(scratch):
            raise OSError(error.errno, error.strerror, str(output)) from error
        raise
    except RuntimeError as error:  # This is all that `torch.save` says of a full disk.
        if not shutil.disk_usage(scratch).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(output)) from error
        raise


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder among the system's temporary files, which lasts as long as the block."""
    with tempfile.TemporaryDirectory(prefix="loopwire-", ignore_cleanup_errors=True) as name:
        with _blaming(Path(name).parent, Path(name)):
            yield Path(name)


@contextmanager
def _scratch_near(target: Path, output: Path) -> Iterator[Path]:
    """A folder on the target's file system, so that a rename out of it is atomic."""
    nearest = next(folder for folder in (target, *target.parents) if folder.exists())
    try:
        scratch = Path(tempfile.mkdtemp(prefix=".loopwire-", dir=nearest))
    except OSError as error:
        raise LoopwireError(f"cannot write to {nearest}: {error.strerror}") from error
    try:
        with _blaming(output, scratch):
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def require_output(path: Path, *inputs: str | Path | None) -> None:
    """Refuses a path whose replacement would destroy something."""
    if path.is_dir():
        raise LoopwireError(f"{path} is a folder; name a file")
    if path.exists() and not path.is_file():
        raise LoopwireError(f"{path} is no ordinary file; name another")
    for source in filter(None, inputs):
        if path.exists() and Path(source).exists() and path.samefile(source):
            raise LoopwireError(f"{path} is an input; name another file")


def require_apart(*outputs: str | Path | None) -> None:
    """Refuses to write two things to one file."""
    paths = [Path(output).resolve() for output in outputs if output]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise LoopwireError(f"{twice[0]} is named for two outputs; give each a file of its own")


@contextmanager
def atomic_file(path: Path, *inputs: str | Path | None) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block succeeds."""
    require_output(path, *inputs)
    with _scratch_near(path.parent, path) as scratch:
        yield scratch / path.name
        path.parent.mkdir(parents=True, exist_ok=True)
        (scratch / path.name).replace(path)


def require_folder(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise LoopwireError(f"{path} is a file; name a folder")


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill. Its files move into `path` only if the block succeeds.

    Other files in `path` stay as they are.
    """
    require_folder(path)
    with _scratch_near(path, path) as scratch:
        yield scratch
        path.mkdir(parents=True, exist_ok=True)
        for file in sorted(scratch.iterdir()):
            file.replace(path / file.name)
