"""What the readers of the program formats share."""

from collections.abc import Mapping

from loopwire.machines.source import SourceError, excerpt
from loopwire.machines.turing.program import Rule
from loopwire.machines.turing.tokens import Move

MAX_CASES = 1 << 18
"""How many pairs of a state and a symbol a file's wildcards or aliases may stand for."""


def parse_move(word: str, moves: Mapping[str, Move], line: int) -> Move:
    """The move's letter may be in upper or lower case."""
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

    def states(self) -> dict[str, int]:
        """The states that have a rule, each with the line of its first."""
        states: dict[str, int] = {}
        for (state, _), line in self._lines.items():
            states.setdefault(state, line)
        return states

    def dead_ends(self) -> dict[str, int]:
        """The next states that have no rule, each with the first line that names it."""
        states, ends = self.states(), dict[str, int]()
        for case, rule in self.rules.items():
            if rule.next not in states:
                ends.setdefault(rule.next, self._lines[case])
        return ends
