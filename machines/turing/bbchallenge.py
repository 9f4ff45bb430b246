"""The notation of bbchallenge.org, such as `1RB1LB_1LA1RZ`."""

import re
from string import ascii_uppercase, digits

from loopwire.machines.source import SourceError, excerpt, numbered_lines
from loopwire.machines.turing.program import Program, Rule
from loopwire.machines.turing.source import parse_move
from loopwire.machines.turing.tokens import Move

_MOVES = {"L": Move.LEFT, "R": Move.RIGHT}
_UNDEFINED = "---"
_RULE = len(_UNDEFINED)
_COMMENT = re.compile("[#;]")
_OPENING = re.compile(r"(\d[A-Z]|---)\S*(\s+\S\S+)*")


def _lines(text: str) -> list[tuple[int, str]]:
    lines = ((line, _COMMENT.split(each)[0].strip().upper()) for line, each in numbered_lines(text))
    return [(line, content) for line, content in lines if content]


def is_bbchallenge(text: str) -> bool:
    """Whether it opens with a rule, and not with a word that a one-character symbol follows."""
    return any(_OPENING.fullmatch(content) for _, content in _lines(text)[:1])


def _parse_rule(text: str, symbols: str, line: int) -> Rule:
    write, move, state = list(text)
    if write not in symbols:
        raise SourceError(line, f"{text!r} writes {write!r}; the symbols are 0 to {symbols[-1]}")
    if state not in ascii_uppercase:
        raise SourceError(line, f"{text!r} goes to {state!r}, which is not a letter")
    return Rule(write, parse_move(move, _MOVES, line), state)


def parse_bbchallenge(text: str, tape: str | None) -> Program:
    """Rows end at `_` or at the end of a line."""
    rows = [
        (line, "".join(row.split()))
        for line, content in _lines(text)
        for row in content.removesuffix("_").split("_")
    ]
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
            if (rule := row[symbol * _RULE :][:_RULE]) != _UNDEFINED:
                rules[state, digits[symbol]] = _parse_rule(rule, digits[: max(count, 2)], line)
    return Program(rules=rules, start="A", blank="0", tape=(tape or "").replace(" ", "0"))
