"""Number images: the cells from address 0, as signed decimals."""

import re
from collections.abc import Iterator
from decimal import Decimal

from loopwire.machines.source import SourceError, excerpt, numbered_lines, refuse_failed_cell
from loopwire.machines.subleq.source import MINUS_SIGNS, parse_digits, require_fit, require_word
from loopwire.machines.subleq.word import PORT

_NUMBER = re.compile(rf"([{MINUS_SIGNS}+]?)([0-9]++(?:\.[0-9]++)?+(?:[eE][+-]?[0-9]{{1,2}})?+)")
"""`numpy.savetxt` writes 15 as 1.5e+01."""
_BRACKETED = re.compile(r"(?<![^\s,])\(([0-9]++)\)(?![^\s,#])")
_PORT_NAME = re.compile(r"#(?:IN|OUT)", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!(?:IN|OUT)(?![^\s,#]))", re.IGNORECASE)
_FIELD = re.compile(r"#?[^\s,#]+")
_GAP_BEFORE_VALUE = re.compile(r"(?:^|,)\s*+,\s*+[^\s,]")


def is_image(text: str) -> bool:
    """Whether the text holds nothing but numbers, commas and comments."""
    return all(_NUMBER.fullmatch(field) for _, code in _code(text) for field in _fields(code))


def parse_image(text: str, capacity: int) -> list[int]:
    """The cells that an image gives, at most `capacity` of them."""
    cells = [
        (line, value)
        for line, content in numbered_lines(text)
        for value in _parse_line(content, line)
    ]
    require_fit([line for line, _ in cells], capacity)
    return [require_word(value, line) for line, value in cells]


def refuse_lookalikes(text: str) -> None:
    """Spreadsheets write images that are also assembly, for another program."""
    _refuse_semicolons(text)
    if is_image(_BRACKETED.sub(r"\1", text)):
        for line, code in _code(text):
            if found := _BRACKETED.search(code):
                raise SourceError(
                    line, f"{excerpt(found[0])} could be negative or not; write it with no brackets"
                )


def _refuse_semicolons(text: str) -> None:
    if not is_image(text.replace(";", ",")):
        return
    rows = [(line, code.split(";")) for line, code in _code(text) if ";" in code]
    if rows and all(len(_fields(part)) <= 1 for _, parts in rows for part in parts):
        raise SourceError(
            rows[0][0],
            "numbers split by ';' could be an image or one-operand instructions; "
            "split an image with spaces or commas, or give each instruction two operands",
        )


def _code(text: str) -> Iterator[tuple[int, str]]:
    return ((line, content.partition("#")[0]) for line, content in numbered_lines(text))


def _fields(code: str) -> list[str]:
    return _FIELD.findall(code)


def _whole(digits: str, line: int) -> int:
    value = Decimal(digits)
    if value != value.to_integral_value():
        raise SourceError(line, f"{excerpt(digits)} is not a whole decimal number")
    return parse_digits(f"{value.to_integral_value():f}", line)


def _parse_line(content: str, line: int) -> Iterator[int]:
    refuse_failed_cell(content, line)
    if _GAP_BEFORE_VALUE.search(content.partition("#")[0]):
        raise SourceError(line, "a comma has no value before it; write 0 for an empty cell")
    fields = _fields(_COMMENT.split(content, maxsplit=1)[0])
    words = [f for f in fields if not _NUMBER.fullmatch(f) and not _PORT_NAME.fullmatch(f)]
    for field in fields:
        if number := _NUMBER.fullmatch(field):
            sign, digits = number.groups()
            yield _whole(digits, line) * (1 if sign in ("", "+") else -1)
        elif field.isupper() and not words:
            yield PORT
        elif words and not field.isupper():
            return  # Prose, such as "#in this loop".
        else:
            raise SourceError(
                line,
                f"{excerpt(field)} could be the port or a comment here; write -1 for the port, "
                "or put a space after '#' for a comment",
            )
