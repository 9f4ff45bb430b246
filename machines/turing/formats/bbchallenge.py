"""The notation of bbchallenge.org, `1RB1LB_1LA1RZ`, and its spaced form, `1RB 1LB  1LA 1RZ`."""

import re
from string import ascii_uppercase, digits
from textwrap import wrap

from loopwire.machines.source import SourceError, excerpt, numbered_lines
from loopwire.machines.turing.formats.rules import parse_move
from loopwire.machines.turing.program import Rule, TuringProgram
from loopwire.machines.turing.tokens import Move

_MOVES = {"L": Move.LEFT, "R": Move.RIGHT}
_UNDEFINED = "---", "..."
_HALT = "_"
_RULE = 3
_COMMENT = re.compile("[#;]")
_OPENING = re.compile(r"(\d[A-Z]|---|\.\.\.)\S*+(\s++(\S\S++|_))*+")
_ROW_END = re.compile(r"(?<!\d[LR])_|_(?=[^\s_])")
"""Any `_` but one that stands as a next state, at the end of a word or before another `_`."""
_WIDE_GAP = re.compile(r"\s{2,}|\t")
_RULES_AS_COMMENT = re.compile(r"[^#;]++;(?:[\s;_]*+(?:\d[LR][A-Z_]|---))++[\s;]*+")

_Rows = list[tuple[int, str]]


def _lines(text: str) -> _Rows:
    lines = (
        (line, _COMMENT.split(each)[0].strip().upper().replace("\N{HORIZONTAL ELLIPSIS}", "..."))
        for line, each in numbered_lines(text)
    )
    return [(line, content) for line, content in lines if content]


def is_bbchallenge(text: str) -> bool:
    """Whether it opens with a rule such as `1RB`, and not with a state and a symbol."""
    return any(_OPENING.fullmatch(content) for _, content in _lines(text)[:1])


def _split_at_spaces(text: str) -> list[str]:
    """Spaces end a row if they follow several rules, or are wider than those between rules."""
    words = text.split()
    if any(len(word) > _RULE for word in words):
        return words
    groups = _WIDE_GAP.split(text.strip())
    return ["".join(each.split()) for each in (groups if len(groups) < len(words) else [text])]


def _rows(text: str) -> _Rows:
    for line, content in numbered_lines(text):
        if _RULES_AS_COMMENT.fullmatch(content.strip().upper()):
            raise SourceError(
                line,
                "the rules after ';' could be more rows or a comment; "
                "end a row with '_', or start the comment with '#'",
            )
    rows = []
    for line, content in _lines(text):
        *parts, last = _ROW_END.split(content)
        for part in [*parts, last] if last else parts:
            rows += [(line, row) for row in _split_at_spaces(part)]
    return rows


def _refuse_flat_table(rows: _Rows) -> None:
    """One row or one column is a machine too, but more likely a table that has lost its shape."""
    flat = "".join(row for _, row in rows)
    if len(rows) > 1 and len(flat) != _RULE * len(rows):
        return
    written, following = flat[::_RULE], flat[2::_RULE]
    for width in range(2, len(digits) + 1):
        states, spare = divmod(len(flat), _RULE * width)
        fits = not spare and states <= len(ascii_uppercase) and max(written) <= digits[width - 1]
        if fits and not set(following).isdisjoint(ascii_uppercase[1:states]):
            table = "_".join(wrap(flat, _RULE * width, break_on_hyphens=False))
            raise SourceError(
                rows[0][0],
                f"these {len(written)} rules could be one {'column' if rows[1:] else 'row'}, "
                f"or {states} rows of {width}; end each row with '_', as in {excerpt(table)}",
            )


def _refuse_miscounted_rows(rows: _Rows) -> None:
    """Refuses a missing row, which would pass for a halt, and a second machine in the file."""
    first = [row for line, row in rows if line == rows[0][0]]
    reached = {state for row in first for state in row[2::_RULE]}
    if 1 < len(first) < len(rows) and reached.isdisjoint(ascii_uppercase[len(first) : len(rows)]):
        raise SourceError(
            rows[len(first)][0],
            "this could be another machine, or rows that are never reached; "
            "a file holds one machine, so take them out",
        )
    unlisted = ascii_uppercase[len(rows) :]
    halts = sorted({state for _, row in rows for state in row[2::_RULE] if state in unlisted})
    if len(halts) > 1 and halts[0] == unlisted[0]:
        raise SourceError(
            rows[-1][0],
            f"{' and '.join(halts)} have no row, so {halts[0]} could be a halt or a row that is "
            "missing; add the row, or halt with Z",
        )


def _parse_rule(text: str, symbols: str, line: int) -> Rule:
    write, move, state = list(text)
    if write not in symbols:
        raise SourceError(line, f"{text!r} writes {write!r}; the symbols are 0 to {symbols[-1]}")
    if state not in ascii_uppercase + _HALT:
        raise SourceError(line, f"{text!r} goes to {state!r}, which is not a letter")
    return Rule(write, parse_move(move, _MOVES, line), state)


def parse_bbchallenge(text: str, tape: str | None) -> TuringProgram:
    rows = _rows(text)
    _refuse_flat_table(rows)
    if len(rows) > len(ascii_uppercase):
        line = rows[len(ascii_uppercase)][0]
        raise SourceError(line, f"there are {len(rows)} rows, and letters for only 26 states")
    count = -(-max(len(row) for _, row in rows) // _RULE)
    rules = {}
    for state, (line, row) in zip(ascii_uppercase, rows, strict=False):
        if count > len(digits):
            raise SourceError(line, f"a row has {count} rules, and there are digits for only 10")
        if len(row) != count * _RULE:
            raise SourceError(
                line,
                f"row {state}, {excerpt(row)}, is short: it has {len(row)} characters, "
                f"and {count} rules take {count * _RULE}",
            )
        for symbol in range(count):
            if (rule := row[symbol * _RULE :][:_RULE]) not in _UNDEFINED:
                rules[state, digits[symbol]] = _parse_rule(rule, digits[: max(count, 2)], line)
    _refuse_miscounted_rows(rows)
    return TuringProgram(rules=rules, start="A", blank="0", tape=(tape or "").replace(" ", "0"))
