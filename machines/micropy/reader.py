"""MicroPy's source, which has Python's syntax. It is parsed, and never executed."""

import ast
import warnings
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from loopwire.machines.errors import LoopwireError
from loopwire.machines.micropy.language import (
    CONSTANTS,
    MAX_PARAMETERS,
    Expression,
    Fact,
    Form,
    Function,
    Operator,
    Place,
    Program,
    SourceMap,
    Value,
)
from loopwire.machines.micropy.notebook import without_notebook_calls
from loopwire.machines.source import SourceError, excerpt, numbered_lines

MAX_NESTING, MAX_NAME = 100, 64

SIGNATURES = {
    Operator.SEQ: ("first", "second"),
    Operator.EQUAL: ("left", "right"),
    Operator.IF: ("test", "then", "otherwise"),
    Operator.TRY: ("first", "second"),
    Operator.ASSERT: ("object", "attribute", "value"),
    Operator.LOOKUP: ("object", "attribute"),
    Operator.HAS: ("object", "attribute"),
}
_OPERATORS = {operator.value: operator for operator in SIGNATURES}
_RESERVED = {*_OPERATORS, *CONSTANTS, "Obj", "Attr", "MicroPy"}


class _Attribute(NamedTuple):
    name: str


def _fault(node: ast.stmt | ast.expr, cause: str) -> SourceError:
    return SourceError(node.lineno, cause)


def _parse(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except SyntaxError as error:
        raise SourceError(error.lineno or 1, error.msg) from None
    except ValueError as error:
        raise LoopwireError(f"it is not source text: {error}") from None
    except (RecursionError, MemoryError):
        raise LoopwireError(f"expressions nest more than {MAX_NESTING} deep") from None


def _without_remarks(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        match statement:
            case ast.Expr(ast.Constant(str())) | ast.AnnAssign(value=None):
                pass
            case _:
                yield statement


class _Reader:
    def __init__(self, text: str) -> None:
        self._lines = [content for _, content in numbered_lines(text.removeprefix("\ufeff"))]
        self._prefixes = {"mp"}
        self._defined: dict[str, int] = {}
        self._bound: dict[str, Value | _Attribute] = {name: name for name in CONSTANTS}
        self._functions: dict[str, ast.FunctionDef] = {}
        self._parts: dict[str, ast.expr] = {}
        self._source, self._inside = SourceMap(self._lines, []), ""

    def program(self) -> Program:
        for statement in _without_remarks(without_notebook_calls(_parse("\n".join(self._lines)))):
            self._declare(statement)
        functions = {name: self._function(node) for name, node in self._functions.items()}
        if "program" not in self._parts:
            raise LoopwireError(
                "no line `program = ...` or `run_program(...)` says what to run"
                if self._defined
                else "the program is empty"
            )
        self._inside = ""
        entry = self._expression(self._parts["program"], (), 0)
        facts = self._facts(self._parts["facts"]) if "facts" in self._parts else ()
        return Program(entry=entry, functions=functions, facts=facts, source=self._source)

    def _quote(self, node: ast.stmt | ast.expr) -> str:
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        return excerpt(self._lines[node.lineno - 1].encode()[node.col_offset : end].decode())

    def _word(self, node: ast.expr) -> str | None:
        """A name, without the module in front of it."""
        match node:
            case ast.Name(word):
                return word
            case ast.Attribute(ast.Name(prefix), word):
                return word if prefix in self._prefixes and word in _RESERVED else None
        return None

    def _declare(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Import(names) | ast.ImportFrom(names=names):
                self._prefixes.update(each.asname or each.name for each in names)
            case ast.FunctionDef(name) if name not in ("program", "facts"):
                self._define(name, statement)
                self._functions[name] = statement
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=value):
                assert value is not None
                self._bind(name, value)
            case ast.Assign([ast.Tuple(names)], ast.Tuple(values)) if len(names) == len(values):
                for target, value in zip(names, values, strict=True):
                    self._declare(ast.copy_location(ast.Assign([target], value), target))
            case _:
                raise _fault(
                    statement,
                    f"{self._quote(statement)} is not MicroPy, whose statements are `def`, "
                    "`NAME = Obj(...)`, `NAME = Attr(...)`, `facts = [...]` and `program = ...`",
                )

    def _define(self, name: str, node: ast.stmt | ast.expr) -> None:
        if name in _RESERVED:
            raise _fault(node, f"{name} is built in, and cannot be defined")
        if name in self._defined:
            raise _fault(node, f"{excerpt(name)} is already defined on line {self._defined[name]}")
        self._defined[name] = node.lineno

    def _bind(self, name: str, value: ast.expr) -> None:
        self._define(name, value)
        if name in ("program", "facts"):
            self._parts[name] = value
        else:
            self._bound[name] = self._atom(value, "Obj(...), Attr(...) or a constant")

    def _function(self, node: ast.FunctionDef) -> Function:
        given, name, self._inside = node.args, excerpt(node.name), node.name
        for decorator in node.decorator_list:
            if self._word(decorator) != "MicroPy":
                raise _fault(decorator, "the only decorator is @mp.MicroPy")
        if given.vararg or given.kwarg or given.kwonlyargs or given.defaults:
            raise _fault(node, f"the parameters of {name} can have no default, * or **")
        parameters = tuple(each.arg for each in (*given.posonlyargs, *given.args))
        if len(parameters) > MAX_PARAMETERS:
            count = len(parameters)
            raise _fault(node, f"{name} has {count} parameters; the limit is {MAX_PARAMETERS}")
        for each in parameters:
            if each in _RESERVED or parameters.count(each) > 1:
                raise _fault(node, f"the name of the parameter {excerpt(each)} is taken")
        match list(_without_remarks(node.body)):
            case [ast.Return(ast.expr() as body)]:
                return Function(parameters, self._expression(body, parameters, 0))
        raise _fault(node, f"the body of {name} must be one `return` of an expression")

    def _atom(self, node: ast.expr, wanted: str) -> Value | _Attribute:
        if isinstance(node, ast.Call) and (kind := self._word(node.func)) in ("Obj", "Attr"):
            match node.args, node.keywords:
                case [ast.Constant(str(name))], [] if (
                    name.isprintable() and 0 < len(name) <= MAX_NAME
                ):
                    if kind == "Obj" and name in CONSTANTS:
                        raise _fault(node, f"an object cannot be named like the constant {name}")
                    return name if kind == "Obj" else _Attribute(name)
            raise _fault(
                node, f"{kind} takes a name in quotes: 1 to {MAX_NAME} printable characters"
            )
        word = self._word(node)
        if word in self._bound:
            return self._bound[word]
        if word in self._functions or word in _OPERATORS:
            raise _fault(node, f"{self._quote(node)} is a function, which can only be called")
        if word and word not in self._defined:
            raise _fault(node, f"{self._quote(node)} is not defined")
        raise _fault(node, f"{self._quote(node)} is not {wanted}")

    def _value(self, node: ast.expr, wanted: str) -> Value:
        if isinstance(found := self._atom(node, wanted), _Attribute):
            raise _fault(node, f"{self._quote(node)} is an attribute, not a value")
        return found

    def _attribute(self, node: ast.expr, parameters: tuple[str, ...] = ()) -> str:
        wanted = 'an attribute, which is Attr("name") or a name bound to that outside any function'
        found = None if self._word(node) in parameters else self._atom(node, wanted)
        if not isinstance(found, _Attribute):
            raise _fault(node, f"{self._quote(node)} is not {wanted}")
        return found.name

    def _expression(self, node: ast.expr, parameters: tuple[str, ...], depth: int) -> Expression:
        if depth > MAX_NESTING:
            raise _fault(node, f"expressions nest more than {MAX_NESTING} deep")
        if (word := self._word(node)) in parameters:
            return parameters.index(word)
        if isinstance(node, ast.Call) and self._word(node.func) not in ("Obj", "Attr"):
            return self._form(node, parameters, depth)
        return self._value(
            node, f"a call, a parameter, an Obj(...) or one of {', '.join(CONSTANTS)}"
        )

    def _form(self, call: ast.Call, parameters: tuple[str, ...], depth: int) -> Expression:
        name, arguments = self._word(call.func) or "", call.args
        operator = _OPERATORS.get(name, Operator.CALL)
        if operator is not Operator.CALL:
            wanted: tuple[str, ...] = SIGNATURES[operator]
        elif name in self._functions and name not in parameters:
            given = self._functions[name].args
            wanted = tuple(each.arg for each in (*given.posonlyargs, *given.args))
        else:
            raise _fault(call, f"{self._quote(call.func)} is not a function of this program")
        if call.keywords:
            raise _fault(
                call, f"the arguments of {excerpt(name)} are given in order, without names"
            )
        if operator is Operator.SEQ and len(arguments) > 2:
            # Nested to the right, the last one stays in tail position.
            parts = [self._expression(x, parameters, depth + n) for n, x in enumerate(arguments, 1)]
            return reduce(
                lambda rest, first: self._placed(Form(operator, (first, rest)), call), parts[::-1]
            )
        if len(arguments) != len(wanted):
            signature = excerpt(name) + f" takes ({', '.join(wanted[:MAX_PARAMETERS])})"
            raise _fault(call, f"{signature}, but gets {len(arguments)} here")
        if operator in (Operator.ASSERT, Operator.LOOKUP, Operator.HAS):
            name, arguments = self._attribute(arguments[1], parameters), arguments[::2]
        elif operator is not Operator.CALL:
            name = ""
        operands = [self._expression(each, parameters, depth + 1) for each in arguments]
        return self._placed(Form(operator, tuple(operands), name), call)

    def _placed(self, form: Form, call: ast.Call) -> Form:
        end = call.end_lineno or call.lineno, call.end_col_offset or 0
        self._source.places.append((form, Place(self._inside, (call.lineno, call.col_offset), end)))
        return form

    def _facts(self, node: ast.expr) -> tuple[Fact, ...]:
        if not isinstance(node, ast.List | ast.Tuple):
            raise _fault(node, "`facts` is a list of (object, attribute, value)")
        return tuple(map(self._fact, node.elts))

    def _fact(self, node: ast.expr) -> Fact:
        if not isinstance(node, ast.List | ast.Tuple) or len(node.elts) != 3:
            raise _fault(node, f"a fact is (object, attribute, value), not {self._quote(node)}")
        (holder, attribute, value), wanted = node.elts, "an object or a constant"
        return self._value(holder, wanted), self._attribute(attribute), self._value(value, wanted)


def read_source(text: str) -> Program:
    """Raises a `SourceError` for a fault on one line, and `LoopwireError` for any other."""
    return _Reader(text).program()
