"""Reads an *image*: a program given as the numbers in its cells, from address 0."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from loopwire.machines.source import SourceError, excerpt, numbered_lines, refuse_failed_cell
from loopwire.machines.subleq.source import MINUS_SIGNS, Memory
from loopwire.machines.subleq.word import PORT

_SIGN = rf"[{MINUS_SIGNS}+]?"
_NUMBER = re.compile(rf"({_SIGN})([0-9]++(?:\.[0-9]++)?+(?:[eE][+-]?[0-9]{{1,2}})?+)")
"""`numpy.savetxt` writes 15 as 1.5e+01."""
_WITH_COMMA = re.compile(rf"{_SIGN}(?:[0-9]++,0++|[1-9][0-9]?,[0-9]{{3}})")
"""One number as a spreadsheet may show it: `15,0` with a decimal comma, or `1,024`."""
_BRACKETED = re.compile(r"(?<![^\s,;])\(([0-9]++)\)(?![^\s,;#])")
_PORT_NAME = re.compile(r"#(?:IN|OUT)", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!(?:IN|OUT)(?![^\s,;#]))", re.IGNORECASE)
_FIELD = re.compile(r"#?[^\s,;#]+")
_GAP_BEFORE_VALUE = re.compile(r"(?:^|,)\s*+,\s*+[^\s,]")

_Rows = list[tuple[int, str]]


def is_image(text: str) -> bool:
    """Whether the text holds nothing but numbers, separators and comments."""
    return all(_NUMBER.fullmatch(field) for _, code in _code(text) for field in _fields(code))


def parse_image(text: str, memory: Memory) -> list[int]:
    cells: list[tuple[int, int]] = []
    rows: _Rows = []
    for line, content in numbered_lines(text):
        refuse_failed_cell(content, line)
        if row := _row(content, line):
            _refuse_stray_commas(row, line)
            rows.append((line, row))
            cells += [(line, _value(field, line, memory)) for field in _fields(row)]
    _refuse_semicolons(rows)
    if not _is_wrapped_list(rows):
        _refuse_empty_cells(rows, ",")
    _refuse_empty_cells(rows, "\t")
    memory.require_fit([line for line, _ in cells])
    return [memory.require_word(value, line) for line, value in cells]


def refuse_bracketed_image(text: str) -> None:
    """Accountants write -1 as (1), which assembly would read as 1."""
    if is_image(_BRACKETED.sub(r"\1", text)):
        for line, code in _code(text):
            if found := _BRACKETED.search(code):
                raise SourceError(
                    line, f"{excerpt(found[0])} could be negative or not; write it with no brackets"
                )


def _code(text: str) -> Iterator[tuple[int, str]]:
    return ((line, content.partition("#")[0]) for line, content in numbered_lines(text))


def _fields(code: str) -> list[str]:
    return _FIELD.findall(code)


def _row(content: str, line: int) -> str:
    """The part of a line that holds values, or "" if there are none."""
    row = content
    if "#" in content:
        row = _COMMENT.split(content, maxsplit=1)[0].rstrip()
        fields = _fields(row)
        if port := next(filter(_PORT_NAME.fullmatch, fields), None):
            prose = not all(_NUMBER.fullmatch(f) or _PORT_NAME.fullmatch(f) for f in fields)
            if prose and not port.isupper():
                row = content.partition("#")[0].rstrip()  # Such as "#in this loop".
            elif prose or not row.replace("e", "E").isupper():
                raise SourceError(
                    line,
                    f"{excerpt(port)} could be the port or a comment here; write -1 for the port, "
                    "or put a space after '#' for a comment",
                )
    return row if _FIELD.search(row) else ""


def _value(field: str, line: int, memory: Memory) -> int:
    if not (number := _NUMBER.fullmatch(field)):
        return PORT
    sign, digits = number.groups()
    if not digits.isdecimal():
        value = Decimal(digits)
        if value != value.to_integral_value():
            raise SourceError(line, f"{excerpt(digits)} is not a whole decimal number")
        digits = f"{value.to_integral_value():f}"
    return memory.parse_digits(digits, line) * (1 if sign in ("", "+") else -1)


def _refuse_stray_commas(row: str, line: int) -> None:
    if "," not in row:
        return
    if _GAP_BEFORE_VALUE.search(row):
        raise SourceError(line, "a comma has no value before it; write 0 for an empty cell")
    words = row.split()
    with_comma = [word for word in words if "," in word]
    if len(words) > 1 and all(map(_WITH_COMMA.fullmatch, with_comma)):
        raise SourceError(
            line,
            f"{excerpt(with_comma[0])} could be one number or two; "
            "write one number with no comma, or put a space after the comma",
        )


def _refuse_semicolons(rows: _Rows) -> None:
    """Numbers split by `;` are also assembly, which pads each statement to three cells."""
    if not any(";" in row for _, row in rows):
        return
    for line, row in rows:
        for fields in map(_fields, row.split(";")):
            if len(fields) not in (0, 3):
                raise SourceError(
                    line,
                    "numbers split by ';' could be an image or instructions, and "
                    f"{excerpt(' '.join(fields))} is not three of them; split an image with "
                    "spaces or commas, or give each instruction all three operands",
                )


def _is_wrapped_list(rows: _Rows) -> bool:
    """Whether one comma ends each row but the last, and the rows are not as even as a table's."""
    endings = ("".join(row.split())[-2:] for _, row in rows[:-1])
    continued = all(ending.endswith(",") and ending != ",," for ending in endings)
    return continued and len({row.count(",") for _, row in rows}) > 1


def _refuse_empty_cells(rows: _Rows, separator: str) -> None:
    """Refuses a blank in a column that another row fills. Skipping it would shift all addresses."""
    table = [(line, row.split(separator)) for line, row in rows if separator in row]
    filled: defaultdict[int, set[int]] = defaultdict(set)
    for _, cells in table:
        if all(len(_fields(cell)) <= 1 for cell in cells):
            filled[len(cells)].update(place for place, cell in enumerate(cells) if cell.strip())
    for line, cells in table:
        columns = filled[len(cells)]
        for place, cell in enumerate(cells):
            if place in columns and not cell.strip():
                if line == rows[-1][0] and not "".join(cells[place:]).strip():
                    return  # Nothing follows that could move.
                raise SourceError(
                    line,
                    f"column {place + 1} of this row is empty, and could be a cell or nothing; "
                    f"write 0 for a cell, or take out the spare {separator!r}",
                )
