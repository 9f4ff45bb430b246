"""MicroPy's tokens: a kind in the top 4 bits, and up to three names or numerals in the other 12.

    kind    bits 11..7       bit 6    bits 5..0
    NODE    code             name
    TAIL    code             name                 a node in tail position of a function
    ARG     operand          name                 the key of a node's operand
    SLOT    operand          .        depth       the key of an operand's value in a frame
    REF     operand          .        depth       a copy of that key, to be looked up
    CLOSE   jump, operand    drop     depth       a frame ends; `operand` is its caller's
    VALUE   value                     writes      how many writes are live
    CELL+a  object                    version     the key of one value of attribute `a`

A *node* is a subexpression, and a *frame* is a node being evaluated. Depths, writes and versions
are *numerals* (see `NUMERALS`). In the context, each key is followed by its value, so every look-up
is the same operation: find this token, and read the next. docs/micropy.md has an example.
"""

from enum import IntEnum

from loopwire.machines.pencil.loop import Pencil

KIND_SHIFT, UPPER_SHIFT, VALUE_SHIFT = 12, 7, 6
VOCABULARY = 1 << 16
NAMES, ATTRIBUTES = 128, 8

MARKER, NODE, TAIL, ARG, SLOT, REF, CLOSE, VALUE, CELL = range(9)

START, CALL, TAIL_CALL, ARROW, RET, HALT = 0, 1, 2, 4, 8, 16
PENCIL = Pencil(call=CALL, arrow=ARROW, ret=RET)

TRUE, FALSE, UNIT, FAIL, ABSENT, FIRST_OBJECT = range(6)
OBJECTS = range(FIRST_OBJECT, 64)

HEADER, PROBE, JUMP = 0, 14, 15
"""Operand numbers that no node has: a frame's header, a cell that was read, a tail call's start."""
DROPS, JUMPS = 1 << 6, 1 << 11
"""How a frame may close: without its writes, or to make room for a tail call."""
IS_PARAMETER = 1
"""Marks a VALUE in a definition as the number of an operand of the call."""


class Code(IntEnum):
    """A node's operator. The last three have their attribute added."""

    SEQ = 0
    IF = 1
    EQUAL = 2
    TRY = 3
    GUARD = 4
    CALL = 5
    MAIN = 6
    LOOKUP = 8
    HAS = 16
    ASSERT = 24


def _counted() -> tuple[int, ...]:
    numerals = [1]
    while (following := (numerals[-1] << 1 & 63) | (numerals[-1] >> 4).bit_count() & 1) != 1:
        numerals.append(following)
    return tuple(numerals)


NUMERALS = _counted()
"""Counts are written as the 63 states of a linear-feedback shift register. Unlike binary, it has no
long carries, which would be rare in training."""
AFTER = dict(zip(NUMERALS, NUMERALS[1:] + NUMERALS[:1], strict=True))
BEFORE = {after: before for before, after in AFTER.items()}


def keyed(kind: int, upper: int, lower: int) -> int:
    """A NODE, TAIL, ARG, SLOT, REF or CLOSE."""
    return kind << KIND_SHIFT | upper << UPPER_SHIFT | lower


def valued(kind: int, value: int, numeral: int) -> int:
    """A VALUE or a CELL."""
    return kind << KIND_SHIFT | value << VALUE_SHIFT | numeral


def kind_of(token: int) -> int:
    return token >> KIND_SHIFT


def without_kind(token: int) -> int:
    """The token without its kind, which is the same for a node in tail position and out of it."""
    return token & (1 << KIND_SHIFT) - 1


def code_of(node: int) -> int:
    """A node's operator, without its attribute."""
    code = node >> UPPER_SHIFT & 31
    return code if code < Code.LOOKUP else code & -ATTRIBUTES


def attribute_of(node: int) -> int:
    return node >> UPPER_SHIFT & ATTRIBUTES - 1


def name_of(token: int) -> int:
    return token & NAMES - 1


def operand_of(token: int) -> int:
    return token >> UPPER_SHIFT & 15


def value_of(token: int) -> int:
    return token >> VALUE_SHIFT & 63


def numeral_of(token: int) -> int:
    return token & 63
