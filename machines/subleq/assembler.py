"""An assembler for Oleg Mazonka's SUBLEQ notation, which docs/subleq.md describes."""

import re
from collections import deque
from dataclasses import dataclass, field

from loopwire.machines.source import SourceError, excerpt
from loopwire.machines.subleq.lexer import Lexeme, statements, unquote
from loopwire.machines.subleq.source import Memory

MAX_NESTING = 100


@dataclass(slots=True)
class _Cell:
    """A constant plus signed labels: all that an expression of `+` and `-` can come to."""

    line: int
    constant: int = 0
    labels: list[tuple[int, str]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Label:
    address: int
    line: int


def assemble(text: str, memory: Memory) -> list[int]:
    assembler = _Assembler(memory)
    for line, content, lexemes in statements(text):
        assembler.add_statement(line, content, lexemes)
    memory.require_fit([cell.line for cell in assembler.cells])
    return [assembler.resolve(cell) for cell in assembler.cells]


def _refuse_spaced_sign(sign: Lexeme, content: str, line: int) -> None:
    """The notation reads `X -1` as X minus 1, but most who write it mean two operands."""
    if content[sign.start - 1].isspace() and not content[sign.start + 1].isspace():
        left = re.split(r"[\s,;:]", content[: sign.start].rstrip())[-1]
        right = re.split(r"[\s,;#]", content[sign.start :])[0]
        raise SourceError(
            line,
            f"{excerpt(f'{left} {right}')} could be two values or one; "
            f"write {excerpt(f'{left} ({right})')} for two, or {excerpt(left + right)} for one",
        )


class _Assembler:
    def __init__(self, memory: Memory) -> None:
        self.cells: list[_Cell] = []
        self._memory = memory
        self._labels: dict[str, _Label] = {}
        self._line = 0
        self._unread: deque[Lexeme] = deque()
        self._joining_signs: list[Lexeme] = []
        """The statement's signs that join two terms outside parentheses."""

    def add_statement(self, line: int, content: str, lexemes: list[Lexeme]) -> None:
        self._line, self._unread, self._joining_signs = line, deque(lexemes), []
        start = len(self.cells)
        is_data = False
        while self._unread:
            if self._next_is("label"):
                self._define(self._unread.popleft().text)
            elif self._next_is(","):
                self._unread.popleft()
                if self._unread and (self._next_is(",") or len(self.cells) == start):
                    raise SourceError(line, "a comma has no value before it")
            elif self._next_is(".") and len(self.cells) == start and not is_data:
                self._unread.popleft()
                is_data = True
            elif not self._next_is_string():
                cell = _Cell(line)
                self._add_sum(cell, sign=1, depth=0)
                self.cells.append(cell)
            elif is_data:
                string = unquote(self._unread.popleft().text, line)
                self.cells += [_Cell(line, self._memory.word_for_byte(byte)) for byte in string]
            else:
                raise SourceError(line, "a string is data: begin its statement with '.'")
        operands = len(self.cells) - start
        if is_data or operands < 3:
            for sign in self._joining_signs:
                _refuse_spaced_sign(sign, content, line)
        if not is_data:
            self._complete_instruction(operands)

    def resolve(self, cell: _Cell) -> int:
        value = cell.constant
        for sign, name in cell.labels:
            if name not in self._labels:
                alike = [label for label in self._labels if label.lower() == name.lower()]
                hint = f"; letter case matters, and there is {excerpt(alike[0])}" if alike else ""
                raise SourceError(cell.line, f"undefined label {excerpt(name)}{hint}")
            value += sign * self._labels[name].address
        return self._memory.require_word(value, cell.line)

    def _next_is(self, *kinds: str) -> bool:
        return bool(self._unread) and self._unread[0].kind in kinds

    def _next_is_string(self) -> bool:
        """A character of several bytes is a string too; one of a single byte is a number."""
        if self._next_is("character"):
            return len(unquote(self._unread[0].text, self._line)) > 1
        return self._next_is("string")

    def _define(self, name: str) -> None:
        if first := self._labels.get(name):
            raise SourceError(
                self._line, f"duplicate label {excerpt(name)}, first defined on line {first.line}"
            )
        self._labels[name] = _Label(len(self.cells), self._line)

    def _complete_instruction(self, operands: int) -> None:
        """A missing b is the same as a, and a missing c is the next instruction."""
        if operands > 3:
            raise SourceError(
                self._line,
                f"too many operands: an instruction has at most 3, not {operands} "
                "(data begins with '.', a comment with '#')",
            )
        if operands == 1:
            self.cells.append(self.cells[-1])
        if operands in (1, 2):
            self.cells.append(_Cell(self._line, len(self.cells) + 1))

    def _add_sum(self, cell: _Cell, sign: int, depth: int) -> None:
        if depth > MAX_NESTING:
            raise SourceError(self._line, f"parentheses are nested more than {MAX_NESTING} deep")
        self._add_term(cell, sign, depth)
        while self._next_is("+", "-"):
            if depth == 0:
                self._joining_signs.append(self._unread[0])
            self._add_term(cell, sign, depth)

    def _add_term(self, cell: _Cell, sign: int, depth: int) -> None:
        while self._next_is("+", "-"):
            if self._unread.popleft().kind == "-":
                sign = -sign
        if not self._unread:
            raise SourceError(self._line, "the statement ends where a value should be")
        if self._next_is_string():
            raise SourceError(self._line, "a string cannot be part of an expression")
        kind, text, _ = self._unread.popleft()
        match kind:
            case "number":
                cell.constant += sign * self._memory.parse_digits(text, self._line)
            case "character":
                cell.constant += sign * self._memory.word_for_byte(unquote(text, self._line)[0])
            case "?":
                cell.constant += sign * (len(self.cells) + 1)
            case "name":
                cell.labels.append((sign, text))
            case "(":
                self._add_sum(cell, sign, depth + 1)
                if not self._next_is(")"):
                    raise SourceError(self._line, "a '(' is not closed by ')'")
                self._unread.popleft()
            case _:
                found = f"the label {excerpt(text + ':')}" if kind == "label" else excerpt(text)
                raise SourceError(self._line, f"expected a value, found {found}")
