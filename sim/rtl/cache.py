"""Simulators are built once, and kept under a hash of all that goes into them."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from loopwire.machines.errors import LoopwireError
from loopwire.model.files import atomic_file, scratch_folder

KEPT_BUILDS = 64

_GENERATORS = ("machines", "model", "hdl", "sim", "boards")
"""The packages whose code can change a simulator."""


def cache_folder() -> Path:
    return Path(os.environ.get("LOOPWIRE_CACHE") or user_cache_path("loopwire")).absolute()


@contextmanager
def writable_user_cache() -> Iterator[None]:
    """Yosys and Numba refuse to run if they cannot make their folders in the user's cache.

    Where that is read-only, they get a temporary one, with links to what it holds already.
    """
    usual, setting = user_cache_path(), os.environ.get("XDG_CACHE_HOME", "")
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
    if os.access(usual, os.W_OK):
        yield
        return
    with scratch_folder() as folder:
        with suppress(OSError):
            for entry in usual.iterdir():
                (folder / entry.name).symlink_to(entry)
        os.environ["XDG_CACHE_HOME"] = str(folder)
        try:
            yield
        finally:
            os.environ["XDG_CACHE_HOME"] = setting


@cache
def _generator_hash() -> bytes:
    """Stands in for a hash of the Verilog, which would take seconds to produce."""
    digest = hashlib.sha256(f"{version('amaranth')} {version('cocotb')}".encode())
    for package in _GENERATORS:
        for path in sorted(Path(str(files(f"loopwire.{package}"))).rglob("*")):
            if path.suffix in (".py", ".jinja", ".v"):
                digest.update(path.read_bytes())
    return digest.digest()


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


@cache
def _spare_folder() -> Path:
    """Holds builds until this process ends, when the cache cannot be written."""
    folder = tempfile.mkdtemp(prefix="loopwire-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _find(folder: Path, name: str) -> Path | None:
    """A file's name ends with a hash of its contents, since loading a damaged one would crash."""
    with suppress(OSError):
        for path in folder.glob(f"{name}-*"):
            if path.name == f"{name}-{_digest(path)}":
                with suppress(OSError):
                    path.touch()
                return path
    return None


def _keep(built: Path, folder: Path, name: str) -> Path:
    path = folder / f"{name}-{_digest(built)}"
    with atomic_file(path) as scratch:
        shutil.copy(built, scratch)
    with suppress(OSError):  # Another process may be pruning too.
        for old in sorted(folder.glob("simulator-*"), key=os.path.getmtime)[:-KEPT_BUILDS]:
            old.unlink()
    return path


def cached(key: tuple[object, ...], build: Callable[[Path], Path]) -> Path:
    """The file that `build` makes in the empty folder that it is given."""
    name = f"simulator-{hashlib.sha256(_generator_hash() + repr(key).encode()).hexdigest()[:32]}"
    if found := _find(cache_folder(), name) or _find(_spare_folder(), name):
        return found
    with scratch_folder() as folder:
        built = build(folder)
        try:
            return _keep(built, cache_folder(), name)
        except (LoopwireError, OSError):
            return _keep(built, _spare_folder(), name)
