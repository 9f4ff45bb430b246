"""MicroPy's abstract syntax."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from loopwire.machines.errors import LoopwireError

TRUE, FALSE, UNIT, FAIL = CONSTANTS = ("true_", "false_", "unit_", "fail_")
MAX_PARAMETERS = 8

Value = str
"""One of `CONSTANTS`, or an object's name."""
Parameter = int
"""The index of a parameter of the enclosing function."""


class Operator(Enum):
    SEQ = "Seq"
    EQUAL = "Equal"
    IF = "If"
    TRY = "Try"
    ASSERT = "Assert"
    LOOKUP = "LookupAttr"
    HAS = "HasAttr"
    CALL = "call"


class Form(NamedTuple):
    """An operator with its operands. `name` is its attribute, or the function that it calls."""

    operator: Operator
    operands: tuple["Expression", ...]
    name: str = ""


Expression = Value | Parameter | Form
Fact = tuple[Value, str, Value]
"""An object, an attribute and its value."""


class Function(NamedTuple):
    parameters: tuple[str, ...]
    body: Expression


class Place(NamedTuple):
    """Where a form is written: in which function, if any, and from and to which line and byte."""

    function: str
    start: tuple[int, int]
    end: tuple[int, int]


class SourceMap(NamedTuple):
    lines: list[str]
    places: list[tuple[Form, Place]]


@dataclass(frozen=True, kw_only=True)
class Program:
    """Of two facts about one attribute of an object, the later holds."""

    entry: Expression
    functions: Mapping[str, Function]
    facts: tuple[Fact, ...] = ()
    source: SourceMap | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """`result` is None until the program ends. `attributes` has the facts and the *live* writes,
    which are those that no failed `Try` has undone."""

    result: Value | None
    attributes: dict[Value, dict[str, Value]]


class MissingAttribute(LoopwireError):
    def __init__(self, holder: Value, attribute: str) -> None:
        super().__init__(f"LookupAttr: {holder!r} has no attribute {attribute!r}")
