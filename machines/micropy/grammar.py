"""Random programs from MicroPy's grammar. Some never halt, and some miss an attribute."""

import random
from itertools import accumulate

from loopwire.machines.micropy import tokens
from loopwire.machines.micropy.language import (
    CONSTANTS,
    FAIL,
    MAX_PARAMETERS,
    TRUE,
    Expression,
    Fact,
    Form,
    Function,
    Operator,
    Program,
    Value,
)

_ODDS = {
    Operator.SEQ: 3,
    Operator.EQUAL: 4,
    Operator.IF: 4,
    Operator.TRY: 3,
    Operator.ASSERT: 4,
    Operator.LOOKUP: 3,
    Operator.HAS: 2,
    Operator.CALL: 6,
}
_OPERATORS, _CUMULATIVE_ODDS = list(_ODDS), list(accumulate(_ODDS.values()))
_RECURSIVE = 0.15
"""The share of calls that may go to any function, and not only to a later one."""


class Grammar:
    """A random world of objects, attributes and functions, and expressions about it.

    `size` is about how many forms a function has. The world grows with it.
    """

    def __init__(self, rng: random.Random, size: int) -> None:
        self._rng, self._size = rng, size
        objects = rng.randint(2, min(2 * size, len(tokens.OBJECTS)))
        self.objects = [f"o{number}" for number in range(objects)]
        attributes = rng.randint(1, min(size, tokens.ATTRIBUTES))
        self.attributes = [f"a{number}" for number in range(attributes)]
        count = rng.randint(0, size)
        self._arities = [self.arity() for _ in range(count)]
        self.facts: list[Fact] = []
        self._known: set[tuple[Value, str]] = set()
        self.functions = {}
        for number, arity in enumerate(self._arities):
            self.functions[f"f{number}"] = function(arity, self.expression(arity, number + 1))

    def arity(self) -> int:
        return self._rng.randint(0, self._rng.choice((2, 3, MAX_PARAMETERS)))

    def value(self) -> Value:
        return self._rng.choice(self.objects if self._rng.random() < 0.7 else CONSTANTS)

    def atom(self, arity: int) -> Expression:
        return self._rng.randrange(arity) if arity and self._rng.random() < 0.6 else self.value()

    def add_fact(self, holder: Value, attribute: str) -> None:
        self.facts.append((holder, attribute, self.value()))
        self._known.add((holder, attribute))

    def expression(self, arity: int, first_callee: int = 0, forms: int | None = None) -> Expression:
        """For a function of `arity` parameters."""
        rng = self._rng
        if forms is None:
            forms = rng.randint(0, self._size) or rng.randint(0, self._size)
        if not forms:
            return self.atom(arity)

        def operands(count: int) -> list[Expression]:
            shares = [0] * count
            for _ in range(forms - 1 if count else 0):
                shares[rng.randrange(count)] += 1
            return [self.expression(arity, first_callee, share) for share in shares]

        (operator,) = rng.choices(_OPERATORS, cum_weights=_CUMULATIVE_ODDS)
        if operator is not Operator.CALL:
            return self._primitive(operator, operands(_operand_count(operator)))
        callees = range(0 if rng.random() < _RECURSIVE else first_callee, len(self._arities))
        if not callees:
            return self.expression(arity, first_callee, forms)
        callee = rng.choice(callees)
        return Form(operator, tuple(operands(self._arities[callee])), f"f{callee}")

    def _primitive(self, operator: Operator, operands: list[Expression]) -> Form:
        """Left to chance, tests would seldom hold, nothing would fail and look-ups would miss."""
        rng, first = self._rng, operands[0]
        steered, attribute = rng.random() < 0.45, ""
        if operator in (Operator.ASSERT, Operator.LOOKUP, Operator.HAS):
            attribute = rng.choice(self.attributes)
            if operator is Operator.LOOKUP or steered:
                known = [first] if isinstance(first, str) else [*self.objects[:4], *CONSTANTS]
                for holder in known:
                    if (holder, attribute) not in self._known and rng.random() < 0.97:
                        self.add_fact(holder, attribute)
        elif steered and operator is Operator.EQUAL:
            operands[1] = first
        elif steered and operator is Operator.IF:
            operands[0] = then(first, TRUE)
        elif operator is Operator.TRY:
            operands = [then(each, FAIL) if rng.random() < 0.55 else each for each in operands]
        return Form(operator, tuple(operands), attribute)

    def program(self, entry: Expression) -> Program:
        return Program(entry=entry, functions=self.functions, facts=tuple(self.facts))


def _operand_count(operator: Operator) -> int:
    return {Operator.IF: 3, Operator.LOOKUP: 1, Operator.HAS: 1}.get(operator, 2)


def function(arity: int, body: Expression) -> Function:
    return Function(tuple(f"x{number}" for number in range(arity)), body)


def then(first: Expression, second: Expression) -> Expression:
    """`second`, after whatever `first` does."""
    return Form(Operator.SEQ, (first, second)) if isinstance(first, Form) else second


def random_program(rng: random.Random, size: int) -> Program:
    grammar = Grammar(rng, size)
    return grammar.program(grammar.expression(0, forms=rng.randint(size // 2, 2 * size)))
