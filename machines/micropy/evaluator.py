"""A plain recursive evaluator, with no tokens, against which the interpreter is tested."""

from loopwire.machines.errors import LoopwireError
from loopwire.machines.micropy.language import (
    FAIL,
    FALSE,
    TRUE,
    UNIT,
    Evaluation,
    Expression,
    Form,
    MissingAttribute,
    Operator,
    Program,
    Value,
)

MAX_FORMS, MAX_DEPTH = 1_000_000, 200


class Unfinished(LoopwireError):
    """The program takes more forms, or a deeper stack, than it is allowed."""


def evaluate(program: Program, max_forms: int = MAX_FORMS) -> Evaluation:
    """Raises `MissingAttribute` or `Unfinished`."""
    evaluator = _Evaluator(program, max_forms)
    result = evaluator.value(program.entry, [], 0)
    attributes: dict[Value, dict[str, Value]] = {}
    for (holder, attribute), values in evaluator.cells.items():
        if values:
            attributes.setdefault(holder, {})[attribute] = values[-1]
    return Evaluation(result=result, attributes=attributes)


class _Evaluator:
    """`cells` has each attribute's values, oldest first; `_effect` has the cell of each write."""

    def __init__(self, program: Program, max_forms: int) -> None:
        self._functions, self._max_forms, self._forms = program.functions, max_forms, 0
        self.cells: dict[tuple[Value, str], list[Value]] = {}
        self._effect: list[list[Value]] = []
        for fact in program.facts:
            self._write(*fact)

    def _write(self, holder: Value, attribute: str, value: Value) -> None:
        cell = self.cells.setdefault((holder, attribute), [])
        cell.append(value)
        self._effect.append(cell)

    def value(self, expression: Expression, arguments: list[Value], depth: int) -> Value:
        """An operand in tail position replaces the expression in the loop, and takes no stack."""
        if depth > MAX_DEPTH:
            raise Unfinished(f"the stack grows past {MAX_DEPTH} frames")
        while isinstance(expression, Form):
            self._forms += 1
            if self._forms > self._max_forms:
                raise Unfinished(f"the program has not ended after {self._max_forms:,} forms")
            operator, operands, name = expression
            if operator is Operator.TRY:
                return self._first_success(operands, arguments, depth + 1)
            eager = operands[:1] if operator in (Operator.SEQ, Operator.IF) else operands
            values = [self.value(operand, arguments, depth + 1) for operand in eager]
            if operator is Operator.SEQ:
                expression = operands[1]
            elif operator is Operator.IF:
                expression = operands[1 if values[0] == TRUE else 2]
            elif operator is Operator.CALL:
                expression, arguments = self._functions[name].body, values
            else:
                return self._primitive(operator, name, values)
        return arguments[expression] if isinstance(expression, int) else expression

    def _first_success(
        self, attempts: tuple[Expression, ...], arguments: list[Value], depth: int
    ) -> Value:
        earlier = len(self._effect)
        for attempt in attempts:
            if (result := self.value(attempt, arguments, depth)) != FAIL:
                return result
            while len(self._effect) > earlier:
                self._effect.pop().pop()
        return FAIL

    def _primitive(self, operator: Operator, attribute: str, values: list[Value]) -> Value:
        if operator is Operator.EQUAL:
            return TRUE if values[0] == values[1] else FALSE
        if operator is Operator.ASSERT:
            self._write(values[0], attribute, values[1])
            return UNIT
        cell = self.cells.get((values[0], attribute))
        if operator is Operator.HAS:
            return TRUE if cell else FALSE
        if not cell:
            raise MissingAttribute(values[0], attribute)
        return cell[-1]
