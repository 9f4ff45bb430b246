"""Programs built to reach a chosen stack, of shapes that the grammar seldom gives."""

import random
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce

from loopwire.machines.micropy.grammar import Grammar, function, then
from loopwire.machines.micropy.language import (
    FAIL,
    FALSE,
    MAX_PARAMETERS,
    TRUE,
    Expression,
    Form,
    Operator,
    Program,
)
from loopwire.machines.micropy.prompt import MAX_VERSIONS


class Goal(Enum):
    """What happens at the top of the stack. A plan's `length` says how long it is."""

    OLD_CELL = auto()
    """An attribute that has had many values is written and read."""
    LOOKUP = auto()
    """An attribute is looked up after writes to it and to others."""
    MISSING = auto()
    """A missing attribute is looked up after some writes."""
    EFFECT = auto()
    """Many writes are made, which each frame below must merge or drop."""
    CALL = auto()
    """A tail call has few arguments or many, some with effects."""
    COMPARISON = auto()


class Under(Enum):
    """A frame that waits for the goal, or that the goal replaces."""

    SEQ = auto()
    TEST = auto()
    BRANCH = auto()
    EQUAL = auto()
    ASSERT = auto()
    TRY = auto()
    FAILING_TRY = auto()
    RETRY = auto()
    ARGUMENT = auto()
    BODY = auto()
    TAIL_CALL = auto()


@dataclass(frozen=True, kw_only=True)
class StepPlan:
    """`frames` are listed from the top of the stack down.

    With a `history`, all writes go to a few cells, each of which has had up to so many values.
    """

    goal: Goal
    length: int
    frames: tuple[Under, ...]
    history: int = 0


def random_plan(rng: random.Random, size: int) -> StepPlan:
    frames = rng.choices([*Under, *[Under.TAIL_CALL] * 3], k=rng.randint(0, size))
    return StepPlan(goal=rng.choice(list(Goal)), length=rng.randint(0, size), frames=tuple(frames))


def rare_plan(rng: random.Random) -> StepPlan:
    """A plan for rare steps, which pass many writes, or much-written attributes, down the stack."""
    tail = rng.choice(((Under.SEQ, Under.BODY), (Under.BODY,), (), ()))
    return StepPlan(
        goal=rng.choice([*Goal, Goal.LOOKUP, Goal.EFFECT, Goal.EFFECT]),
        length=rng.randint(1, rng.choice((2, 6, 6, 24))),
        frames=(*tail, *rng.choices(list(Under), k=rng.randint(1, 2))),
        history=rng.choice((0, 3, 8, 24, MAX_VERSIONS - 2)),
    )


def compile_plan(plan: StepPlan, rng: random.Random) -> Program:
    """What the plan leaves open is drawn at random."""
    compiler = _Compiler(rng)
    if plan.history:
        compiler.age_cells(plan.history)
    goal = compiler.goal(plan.goal, plan.length)
    return compiler.grammar.program(reduce(compiler.under, plan.frames, goal))


class _Compiler:
    def __init__(self, rng: random.Random) -> None:
        self._rng, self.grammar = rng, Grammar(rng, 3)
        self._aged: list[tuple[str, str]] = []

    def age_cells(self, most_values: int) -> None:
        self._aged = sorted({self._cell() for _ in range(self._rng.randint(1, 6))})
        for cell in self._aged:
            for _ in range(self._rng.randint(0, most_values)):
                self.grammar.add_fact(*cell)

    def _cell(self) -> tuple[str, str]:
        if self._aged:
            return self._rng.choice(self._aged)
        return self._rng.choice(self.grammar.objects), self._rng.choice(self.grammar.attributes)

    def _write(self, cell: tuple[str, str] | None = None) -> Form:
        holder, attribute = cell or self._cell()
        return Form(Operator.ASSERT, (holder, self.grammar.value()), attribute)

    def _after_writes(self, count: int, last: Expression) -> Expression:
        for _ in range(count):
            last = then(self._write(), last)
        return last

    def _filler(self, arity: int = 0) -> Expression:
        return self._after_writes(self._rng.random() < 0.15, self.grammar.atom(arity))

    def _call(self, arguments: list[Expression], body: Expression) -> Form:
        name = f"g{len(self.grammar.functions)}"
        self.grammar.functions[name] = function(len(arguments), body)
        return Form(Operator.CALL, tuple(arguments), name)

    def _in_tail(self, call: Form) -> Form:
        """The call in tail position: alone, or as the last part of a Seq or an If."""
        first = self._write() if self._rng.random() < 0.4 else self.grammar.value()
        after = Form(Operator.SEQ, (first, call)), Form(Operator.IF, (first, call, call))
        return self._rng.choice((call, *after))

    def goal(self, goal: Goal, length: int) -> Expression:
        rng, grammar = self._rng, self.grammar
        holder, attribute = cell = self._cell()
        lookup = Form(Operator.LOOKUP, (holder,), attribute)
        match goal:
            case Goal.OLD_CELL:
                for _ in range(rng.randint(1, rng.choice((8, MAX_VERSIONS - 2)))):
                    grammar.add_fact(*cell)
                return rng.choice((lookup, self._write(cell), then(self._write(cell), lookup)))
            case Goal.LOOKUP:
                grammar.add_fact(*cell)
                return self._after_writes(length, lookup)
            case Goal.MISSING:
                return self._after_writes(length // 3, lookup._replace(operands=("stranger",)))
            case Goal.EFFECT:
                return self._after_writes(length + 1, grammar.value())
            case Goal.CALL:
                outer, inner = grammar.arity(), rng.choice((0, rng.randint(1, MAX_PARAMETERS)))
                body = grammar.expression(inner, forms=rng.randint(0, 2))
                tail_call = self._call([self._filler(outer) for _ in range(inner)], body)
                return self._call([self._filler() for _ in range(outer)], self._in_tail(tail_call))
        tests = [
            Form(Operator.EQUAL, (grammar.value(), grammar.value())) for _ in range(length + 1)
        ]
        return self._call(list(tests[:MAX_PARAMETERS]), 0)

    def under(self, inner: Expression, frame: Under) -> Expression:
        rng, other = self._rng, self._filler()
        either = rng.choice(((inner, other), (other, inner)))
        match frame:
            case Under.SEQ:
                return Form(Operator.SEQ, either)
            case Under.TEST:
                return Form(Operator.IF, (inner, other, self._filler()))
            case Under.BRANCH:
                return Form(Operator.IF, (TRUE if either[0] is inner else FALSE, *either))
            case Under.EQUAL:
                return Form(Operator.EQUAL, either)
            case Under.ASSERT:
                return Form(Operator.ASSERT, either, self._cell()[1])
            case Under.TRY:
                return Form(Operator.TRY, (inner, other))
            case Under.FAILING_TRY:
                return Form(Operator.TRY, (Form(Operator.SEQ, (inner, FAIL)), other))
            case Under.RETRY:
                failure = self._after_writes(rng.randint(0, 1), FAIL)
                second = rng.choice((inner, Form(Operator.SEQ, (inner, failure))))
                return Form(Operator.TRY, (then(other, FAIL), second))
        arguments = [self._filler() for _ in range(self.grammar.arity())]
        if frame is Under.TAIL_CALL:
            return self._call([], self._in_tail(self._call(arguments, inner)))
        if frame is Under.BODY or not arguments:
            return self._call(arguments, inner)
        arguments[rng.randrange(len(arguments))] = inner
        return self._call(arguments, self.grammar.atom(len(arguments)))
