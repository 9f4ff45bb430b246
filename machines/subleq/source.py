"""The numbers and the limits that both program formats share."""

from collections.abc import Sequence

from loopwire.machines.source import SourceError, excerpt
from loopwire.machines.subleq.word import WORD_MAX, WORD_MIN

MINUS_SIGNS = "-\N{MINUS SIGN}\N{EN DASH}"
"""Word processors and web pages turn the hyphen into the other two."""

_MAX_DIGITS = 18
_WORD_RANGE = f"the word ({WORD_MIN} to {WORD_MAX})"


def parse_digits(digits: str, line: int) -> int:
    significant = digits.lstrip("0")
    if len(significant) > _MAX_DIGITS:
        raise SourceError(line, f"{excerpt(significant)} is outside {_WORD_RANGE}")
    return int(significant or "0")


def require_word(value: int, line: int) -> int:
    if not WORD_MIN <= value <= WORD_MAX:
        raise SourceError(line, f"{value} is outside {_WORD_RANGE}")
    return value


def require_fit(cell_lines: Sequence[int], capacity: int) -> None:
    """Refuse a program, given as the line of each cell, at the first cell that does not fit."""
    if len(cell_lines) > capacity:
        raise SourceError(
            cell_lines[capacity],
            f"the program is too long: it needs {len(cell_lines)} cells, "
            f"and the machine has {capacity}",
        )
