"""Misspelt states. A machine halts where it has no rule, so a typo would pass for a result."""

from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from string import digits

from loopwire.machines.source import SourceError, excerpt
from loopwire.machines.turing.formats.rules import RuleBook

_MAX_SUSPECTS = 8
"""Each suspect is compared with every state, so only the first few are."""
_MAX_COMPARED = 32
_MIN_LIKENESS = 0.75
_NO_DIGITS = str.maketrans("", "", digits)


def _are_alike(first: str, second: str) -> bool:
    """Names that differ only by a number, as `q1` and `q12` do, differ on purpose."""
    first, second = first.casefold(), second.casefold()
    if first.replace("o", "0") == second.replace("o", "0"):
        return True
    if first[:1] != second[:1] or max(len(first), len(second)) > _MAX_COMPARED:
        return False
    if first.translate(_NO_DIGITS) == second.translate(_NO_DIGITS):
        return False
    matcher = SequenceMatcher(None, first, second)
    return matcher.quick_ratio() >= _MIN_LIKENESS and matcher.ratio() >= _MIN_LIKENESS


def lookalike(name: str, states: Iterable[str]) -> str | None:
    return next((state for state in states if state != name and _are_alike(name, state)), None)


def suggestion(name: str, states: Iterable[str]) -> str:
    """The end of a message about an unknown state."""
    alike = lookalike(name, states)
    return f" (is it {excerpt(alike)}?)" if alike else ""


def refuse_misspelt_targets(book: RuleBook, dead_ends: dict[str, int], remedy: str) -> None:
    """For a format in which any state without rules halts. `dead_ends` has each one's line."""
    states = book.states()
    for name, line in list(dead_ends.items())[:_MAX_SUSPECTS]:
        if alike := lookalike(name, states):
            raise SourceError(
                line,
                f"{excerpt(name)} has no rule, so it could be a halt or a misspelling of "
                f"{excerpt(alike)}; {remedy}",
            )


def refuse_misspelt_sources(book: RuleBook, start: str) -> None:
    """Refuses a state that no rule leads to, if one with a similar name lacks its symbols."""
    symbols: defaultdict[str, set[str]] = defaultdict(set)
    for state, symbol in book.rules:
        symbols[state].add(symbol)
    entered = {start, *(rule.next for rule in book.rules.values())}
    unused = [(state, line) for state, line in book.states().items() if state not in entered]
    for name, line in unused[:_MAX_SUSPECTS]:
        lacking = (
            s for s, read in symbols.items() if s in entered and read.isdisjoint(symbols[name])
        )
        if alike := lookalike(name, lacking):
            raise SourceError(
                line,
                f"no rule leads to {excerpt(name)}, so it could be unused or a misspelling of "
                f"{excerpt(alike)}; correct it, or take its rules out",
            )
