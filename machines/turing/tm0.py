"""The `.tm0` format: headers, a line of `---`, and rules `STATE READ -> NEXT WRITE MOVE`."""

from collections.abc import Iterator

from loopwire.machines.errors import LoopwireError
from loopwire.machines.source import SourceError, excerpt
from loopwire.machines.turing.program import Program, Rule
from loopwire.machines.turing.source import RuleBook, parse_move, parse_symbol, worded_lines
from loopwire.machines.turing.tokens import Move

_HEADERS = "blank", "start", "accept", "reject", "tape"
_DIVIDER = ["---"]
_MOVES = {"L": Move.LEFT, "R": Move.RIGHT, "S": Move.STAY}


def _is_rule(words: list[str]) -> bool:
    return len(words) == 6 and words[2] == "->"


def is_tm0(text: str) -> bool:
    """Whether a line is the divider or a rule of this format, and no comment of Morphett's."""
    lines = (words for _, words in worded_lines(text, "#"))
    return any(
        words == _DIVIDER or (_is_rule(words) and ";" not in words[0] + words[1]) for words in lines
    )


def _headers(lines: Iterator[tuple[int, list[str]]]) -> dict[str, str]:
    """Reads up to the divider."""
    headers: dict[str, str] = {}
    for line, words in lines:
        if words == _DIVIDER:
            break
        name, value = words[0].lower().removesuffix(":"), " ".join(words[1:])
        if name not in _HEADERS:
            raise SourceError(
                line,
                f"{excerpt(words[0])} is not a header ({', '.join(_HEADERS)}); "
                "the rules come after a line of ---, and a comment starts with #",
            )
        if len(words) > 2 or not (value or name == "tape"):
            raise SourceError(line, f"{name} takes one word, not {len(words) - 1}")
        if headers.setdefault(name, value) != value:
            raise SourceError(line, f"{name} was given before, as {excerpt(headers[name])}")
        if name == "blank":
            parse_symbol(value, line)
    for name in _HEADERS[:-1]:
        if name not in headers:
            raise LoopwireError(f"the header {name} is missing")
    return headers


def parse_tm0(text: str, tape: str | None) -> Program:
    lines, book = worded_lines(text, "#"), RuleBook()
    headers = _headers(lines)
    for line, words in lines:
        if not _is_rule(words):
            shown = excerpt(" ".join(words))
            raise SourceError(line, f"{shown} is not a rule, `STATE READ -> NEXT WRITE MOVE`")
        state, read, _, following, write, move = words
        rule = Rule(parse_symbol(write, line), parse_move(move, _MOVES, line), following)
        book.add(state, parse_symbol(read, line), rule, line)
    accept, reject, blank = headers["accept"], headers["reject"], headers["blank"]
    return Program(
        rules={case: rule for case, rule in book.rules.items() if case[0] not in (accept, reject)},
        start=headers["start"],
        blank=blank,
        tape=headers.get("tape", "") if tape is None else tape.replace(" ", blank),
        accept=accept,
        reject=reject,
    )
