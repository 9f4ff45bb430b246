"""Encodes a program as the prompt of a run, and reads the program's result back from a context."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from loopwire.machines.errors import LoopwireError
from loopwire.machines.micropy import tokens as t
from loopwire.machines.micropy.language import (
    CONSTANTS,
    UNIT,
    Evaluation,
    Expression,
    Form,
    MissingAttribute,
    Operator,
    Program,
    Value,
)
from loopwire.machines.micropy.tokens import Code

MAX_VERSIONS = len(t.NUMERALS) - 1
"""Each value that an attribute is given is a new *version* of it. One numeral stays unused, so that
the search for the latest version always ends."""

_STARTS = 3
"""START tokens open a prompt, so that the first definition has earlier tokens to attend to."""
_Operands = tuple[tuple[Expression, bool], ...]
"""Operands, each with whether it is in tail position."""
_GUARD = "guard"
"""The name that marks the second operand of a Try: a frame that drops its writes if it fails."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """`values` and `attributes` give the user's name for each code, and `forms` gives the
    program's forms that each node stands for."""

    tokens: tuple[int, ...]
    values: dict[int, Value]
    attributes: dict[int, str]
    program: Program
    forms: dict[int, list[Form]]

    def outcome(self, context: Sequence[int]) -> Evaluation:
        """The result and the attributes that a context holds. Raises if the run halted on a missing
        attribute."""
        found: dict[Value, dict[str, Value]] = {}
        for key, token in pairwise(context):
            if t.kind_of(key) >= t.CELL and t.kind_of(token) == t.VALUE:
                holder, attribute = self._cell(key)
                found.setdefault(holder, {})[attribute] = self.values[t.value_of(token)]
        if context[-1] != t.HALT:
            return Evaluation(result=None, attributes=found)
        if t.value_of(context[-2]) == t.ABSENT:
            raise MissingAttribute(*self._cell(context[-4]))
        return Evaluation(result=self.values[t.value_of(context[-2])], attributes=found)

    def _cell(self, cell: int) -> tuple[Value, str]:
        return self.values[t.value_of(cell)], self.attributes[t.kind_of(cell) - t.CELL]


def _crowded(codes: range, rng: random.Random) -> Iterator[int]:
    """All codes in a random order, in which many differ from the one before in a single bit."""
    free, code, bits = list(codes), 0, (codes.stop - 1).bit_length()
    while free:
        near = code ^ 1 << rng.randrange(bits)
        code = near if code and rng.random() < 0.4 and near in free else rng.choice(free)
        free.remove(code)
        yield code


class _Namer(dict[object, int]):
    """Gives each new thing the next free code."""

    def __init__(self, what: str, codes: range, rng: random.Random | None) -> None:
        self._free = _crowded(codes, rng) if rng else iter(codes)
        self._limit = f"the program has more than {len(codes)} {what}, which is the limit"

    def __missing__(self, thing: object) -> int:
        if (code := next(self._free, None)) is None:
            raise LoopwireError(self._limit)
        self[thing] = code
        return code


class _Encoder:
    """A name stands for a list of operands, so forms that have the same operands share one."""

    def __init__(self, program: Program, rng: random.Random | None) -> None:
        self._functions = program.functions
        self._names = _Namer("different subexpressions", range(t.NAMES), rng)
        self.attributes = _Namer("attributes", range(t.ATTRIBUTES), rng)
        self.values = _Namer("objects", t.OBJECTS, rng)
        self.values.update(zip(CONSTANTS, (t.TRUE, t.FALSE, t.UNIT, t.FAIL), strict=True))
        self.forms: dict[int, list[Form]] = {}
        self._undefined: list[tuple[int, _Operands]] = []

    def node(self, code: int, operands: _Operands, *, tail: bool) -> int:
        known = operands in self._names
        name = self._names[operands]
        if not known:
            self._undefined.append((name, operands))
        return t.keyed(t.TAIL if tail else t.NODE, code, name)

    def definitions(self) -> Iterator[int]:
        """The tokens that define every node so far, and all the nodes that those refer to."""
        while self._undefined:
            name, operands = self._undefined.pop(0)
            for number, (operand, tail) in enumerate(operands, 1):
                yield t.keyed(t.ARG, number, name)
                yield self._operand(operand, tail)

    def _operand(self, expression: Expression, tail: bool) -> int:
        if isinstance(expression, str):
            return t.valued(t.VALUE, self.values[expression], 0)
        if isinstance(expression, int):
            return t.keyed(t.VALUE, expression + 1, t.IS_PARAMETER)
        node = self.node(*self._parts(expression, tail), tail=tail)
        self.forms.setdefault(t.without_kind(node), []).append(expression)
        return node

    def _parts(self, form: Form, tail: bool) -> tuple[int, _Operands]:
        operands = tuple((operand, False) for operand in form.operands)
        match form.operator:
            case Operator.CALL:
                body = self._functions[form.name].body
                # The body follows a call's arguments, and is recognized by being a TAIL node.
                framed = body if isinstance(body, Form) else Form(Operator.SEQ, (UNIT, body))
                return Code.CALL, (*operands, (framed, True))
            case Operator.TRY if form.name == _GUARD:
                return Code.GUARD, operands
            case Operator.TRY:
                guard = Form(Operator.TRY, form.operands[1:], _GUARD)
                return Code.TRY, (operands[0], (guard, tail))
            case Operator.SEQ | Operator.IF:
                later = ((operand, tail) for operand in form.operands[1:])
                return Code[form.operator.name], (operands[0], *later)
            case Operator.EQUAL:
                return Code.EQUAL, operands
        return Code[form.operator.name] + self.attributes[form.name], operands


def encode(program: Program, rng: random.Random | None = None) -> Prompt:
    """The definitions that the entry reaches, the facts, and a first frame.

    With `rng`, the names are drawn at random, and so is where depths and writes are counted from.
    """
    encoder = _Encoder(program, rng)
    main = encoder.node(Code.MAIN, ((program.entry, False),), tail=False)
    tokens = [t.START] * _STARTS + list(encoder.definitions())
    versions: Counter[tuple[Value, str]] = Counter()
    for holder, attribute, value in program.facts:
        if (version := versions[holder, attribute]) == MAX_VERSIONS:
            raise LoopwireError(f"more than {MAX_VERSIONS} facts give {attribute!r} of {holder!r}")
        versions[holder, attribute] += 1
        kind = t.CELL + encoder.attributes[attribute]
        tokens.append(t.valued(kind, encoder.values[holder], t.NUMERALS[version]))
        tokens.append(t.valued(t.VALUE, encoder.values[value], 0))
    depth, writes = rng.choices(t.NUMERALS, k=2) if rng else (t.NUMERALS[0],) * 2
    tokens += main, t.keyed(t.SLOT, t.HEADER, depth), t.valued(t.VALUE, depth, writes)
    return Prompt(
        tokens=tuple(tokens),
        values={code: str(name) for name, code in encoder.values.items()},
        attributes={code: str(name) for name, code in encoder.attributes.items()},
        program=program,
        forms=encoder.forms,
    )


def named(program: Program, seed: int) -> Prompt:
    """Names are given in order for seed 0, and otherwise drawn at random, as in training."""
    return encode(program, random.Random(seed) if seed else None)
