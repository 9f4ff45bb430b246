"""Tokens as people read them: with the program's own names, and numerals as ordinals."""

from collections.abc import Sequence
from itertools import pairwise

from loopwire.machines.micropy import tokens as t
from loopwire.machines.micropy.prompt import Prompt
from loopwire.machines.micropy.tokens import Code

_MARKERS = {
    t.START: "[start]",
    t.CALL: "[call]",
    t.TAIL_CALL: "[tail]",
    t.ARROW: "=>",
    t.RET: "[ret]",
    t.HALT: "[halt]",
}
_CODES = {code.value: code.name.capitalize() for code in Code} | {
    Code.LOOKUP: "LookupAttr",
    Code.HAS: "HasAttr",
}
_OPERANDS = {t.HEADER: "frame", t.PROBE: "cell", t.JUMP: "jump"}


class Speller:
    """Any 16 bits have a spelling. What the program has no name for is `?` and a number."""

    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self._first_depth, self._no_writes = map(t.numeral_of, prompt.tokens[-2:])

    def context(self, tokens: Sequence[int], before: int = t.START) -> list[str]:
        """`before` is the token in front of the first."""
        return [self.token(token, previous) for previous, token in pairwise([before, *tokens])]

    def token(self, token: int, before: int = t.START) -> str:
        """A VALUE is read according to the token before it."""
        kind, operand = t.kind_of(token), t.operand_of(token)
        depth = _ordinal(t.numeral_of(token), self._first_depth)
        match kind:
            case t.MARKER:
                return _MARKERS.get(token, f"[?{token}]")
            case t.NODE | t.TAIL:
                return f"{'tail:' * (kind == t.TAIL)}{self._operator(token)}#{t.name_of(token)}"
            case t.ARG:
                return f"#{t.name_of(token)}.{operand}"
            case t.SLOT | t.REF:
                return f"{'@' if kind == t.SLOT else '&'}{depth}.{_OPERANDS.get(operand, operand)}"
            case t.CLOSE:
                how = ":drop" * bool(token & t.DROPS) + ":jump" * bool(token & t.JUMPS)
                return f"close@{depth}>{operand}{how}"
            case t.VALUE:
                return self._value(token, before)
        version = _ordinal(t.numeral_of(token), t.NUMERALS[0])
        return f"{self._name(token)}.{self._attribute(kind - t.CELL)}~{version}"

    def _operator(self, node: int) -> str:
        code = t.code_of(node)
        attribute = f".{self._attribute(t.attribute_of(node))}" if code >= Code.LOOKUP else ""
        return _CODES.get(code, f"?{code}") + attribute

    def _attribute(self, code: int) -> str:
        return self._prompt.attributes.get(code, f"?{code}")

    def _name(self, token: int) -> str:
        code = t.value_of(token)
        return self._prompt.values.get(code, "[absent]" if code == t.ABSENT else f"?{code}")

    def _value(self, token: int, before: int) -> str:
        if t.kind_of(before) == t.ARG and token & t.IS_PARAMETER:
            return f"${t.operand_of(token)}"
        numeral = t.numeral_of(token)
        writes = f"/{_ordinal(numeral, self._no_writes)}" if numeral else ""
        if t.kind_of(before) == t.SLOT and t.operand_of(before) == t.HEADER:
            return f"in@{_ordinal(t.value_of(token), self._first_depth)}{writes}"
        return self._name(token) + writes


def _ordinal(numeral: int, zero: int) -> str:
    if not numeral:
        return "?"
    return str((t.NUMERALS.index(numeral) - t.NUMERALS.index(zero)) % len(t.NUMERALS))
