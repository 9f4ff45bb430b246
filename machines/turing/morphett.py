"""The format of Anthony Morphett's simulator: `state read write move next`, with wildcards."""

import re
from collections.abc import Mapping

from loopwire.machines.errors import LoopwireError
from loopwire.machines.source import SourceError, excerpt, numbered_lines
from loopwire.machines.turing.program import Program, Rule
from loopwire.machines.turing.source import RuleBook, parse_move, parse_symbol, worded_lines
from loopwire.machines.turing.tokens import Move

MAX_CASES = 1 << 18
"""How many pairs of a state and a symbol the wildcards may have to be tried on."""

_ANY, _BLANK, _START = "*", "_", "0"
_MOVES = {"L": Move.LEFT, "R": Move.RIGHT, "*": Move.STAY}
_INITIAL_TAPE = re.compile(r"\$INITIAL_TAPE:?(.*)", re.IGNORECASE)


def _written_rules(text: str) -> dict[tuple[str, str], Rule]:
    book = RuleBook()
    for line, words in worded_lines(text, ";"):
        if len(words) < 5 or words[5:] not in ([], ["!"]):
            raise SourceError(
                line,
                f"{excerpt(' '.join(words))} is not a rule of five parts, "
                "`state read write move next`; a comment starts with ;",
            )
        state, read, write, move, following = words[:5]
        rule = Rule(parse_symbol(write, line), parse_move(move, _MOVES, line), following)
        book.add(state, parse_symbol(read, line), rule, line)
    return book.rules


def _initial_tape(text: str) -> str:
    found = (_INITIAL_TAPE.search(line.partition(";")[2]) for _, line in numbered_lines(text))
    return [" ", *(each[1] for each in found if each)][-1].strip()


def _expand(written: Mapping[tuple[str, str], Rule], tape: str) -> dict[tuple[str, str], Rule]:
    """A rule for each state and symbol that has one, without wildcards."""
    named = [_START, *(state for state, _ in written), *(rule.next for rule in written.values())]
    states = [s for s in dict.fromkeys(named) if s != _ANY and not s.lower().startswith("halt")]
    symbols = sorted({_BLANK, *tape, *(rule.write for rule in written.values())} - {_ANY})
    if len(states) * len(symbols) > MAX_CASES:
        raise LoopwireError(
            f"{len(states):,} states and {len(symbols):,} symbols make over {MAX_CASES:,} cases"
        )
    rules = {}
    for state in states:
        for symbol in symbols:
            cases = (state, symbol), (state, _ANY), (_ANY, symbol), (_ANY, _ANY)
            if rule := next(filter(None, map(written.get, cases)), None):
                write = symbol if rule.write == _ANY else rule.write
                following = state if rule.next == _ANY else rule.next
                rules[state, symbol] = Rule(write, rule.move, following)
    return rules


def parse_morphett(text: str, tape: str | None) -> Program:
    written = _written_rules(text)
    if not written:
        raise LoopwireError("the program is empty")
    if not any(state in (_START, _ANY) for state, _ in written):
        raise LoopwireError(f"there is no rule for the state {_START}, in which the machine starts")
    marked = re.sub(r"\s", _BLANK, _initial_tape(text) if tape is None else tape)
    if marked.count(_ANY) > 1:
        raise LoopwireError(f"the input has {marked.count(_ANY)} stars; only one marks the head")
    tape, head = marked.replace(_ANY, ""), max(marked.find(_ANY), 0)
    return Program(rules=_expand(written, tape), start=_START, blank=_BLANK, tape=tape, head=head)
