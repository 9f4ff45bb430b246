"""What the readers of the three program formats share."""

from collections.abc import Iterator, Mapping

from loopwire.machines.source import SourceError, excerpt, numbered_lines
from loopwire.machines.turing.program import Rule
from loopwire.machines.turing.tokens import Move


def worded_lines(text: str, comment: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that has any before a comment."""
    for line, content in numbered_lines(text):
        if words := content.partition(comment)[0].split():
            yield line, words


def parse_move(word: str, moves: Mapping[str, Move], line: int) -> Move:
    """In either case."""
    if word.upper() not in moves:
        raise SourceError(line, f"{excerpt(word)} is not a move; use {', '.join(moves)}")
    return moves[word.upper()]


def parse_symbol(word: str, line: int) -> str:
    if len(word) != 1:
        raise SourceError(line, f"a symbol is one character, not {excerpt(word)}")
    return word


class RuleBook:
    """Collects rules, and refuses two different ones for one case."""

    def __init__(self) -> None:
        self.rules: dict[tuple[str, str], Rule] = {}
        self._lines: dict[tuple[str, str], int] = {}

    def add(self, state: str, symbol: str, rule: Rule, line: int) -> None:
        first = self._lines.setdefault((state, symbol), line)
        if self.rules.setdefault((state, symbol), rule) != rule:
            raise SourceError(
                line,
                f"this rule conflicts with line {first}: "
                f"both are for state {excerpt(state)} reading {symbol!r}",
            )
