"""A page as one file, with its styles, scripts and pictures inside it."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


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
