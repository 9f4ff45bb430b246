"""A page as one file, with its styles, scripts and pictures inside it."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from loopwire.machines.errors import LoopwireError
from loopwire.model.files import atomic_file


def _number(value: float) -> str:
    return f"{round(value):,}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


_TEMPLATES = Environment(
    loader=PackageLoader("loopwire.report", "pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["number"] = _number
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}


def render(template: str, **values: Any) -> bytes:
    # A file's name may hold bytes that are no text.
    return _TEMPLATES.get_template(f"{template}.html.jinja").render(values).encode(errors="replace")


def json_bytes(data: object) -> int:
    """How much room the data takes in a page."""
    return len(_TEMPLATES.call_filter("tojson", data).encode(errors="replace"))


def new_page(path: str | Path, *inputs: str | Path | None) -> AbstractContextManager[Path]:
    """Yields a path to write to, which replaces `path` if the block succeeds. A path that cannot
    be written is refused on entry, before any work is done."""
    path = Path(path)
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise LoopwireError(f"{path} is no ordinary file; name another for the page")
    for source in filter(None, inputs):
        if path.exists() and Path(source).exists() and path.samefile(source):
            raise LoopwireError(f"{path} is an input; name another file for the page")
    return atomic_file(path)
