"""MicroPy's small-step semantics: the next token, from the last five and at most two look-ups.

    a frame       [call] SLOT(of its caller) NODE SLOT(HEADER) VALUE(environment, writes)
    an operand    ARG, REF or CELL: where it is found; then SLOT VALUE
    its end       CLOSE result => the frame's writes, SLOT(of its caller) result [ret]

A result that is a NODE comes with a [call] of its own, and so takes the frame's place.
"""

from typing import NamedTuple

from loopwire.machines.micropy import tokens as t
from loopwire.machines.micropy.context import Context
from loopwire.machines.micropy.tokens import (
    AFTER,
    CELL,
    SLOT,
    VALUE,
    Code,
    code_of,
    keyed,
    kind_of,
    numeral_of,
    operand_of,
    value_of,
    valued,
)

_FIRST_VERSION = t.NUMERALS[0]


class _Frame(NamedTuple):
    """`environment` is the depth of the call whose operands are the parameters."""

    depth: int
    destination: int
    node: int
    environment: int
    earlier_writes: int

    def close(self, how: int = 0) -> int:
        return keyed(t.CLOSE, operand_of(self.destination), self.depth) | how

    def next_operand(self, slot: int, value: int) -> int:
        done = operand_of(slot)
        skips = done and code_of(self.node) == Code.IF and value_of(value) != t.TRUE
        return done + 2 if skips else done + 1

    def key(self, operand: int) -> int:
        return keyed(t.ARG, operand, t.name_of(self.node))


def _frame(context: Context, depth: int) -> _Frame:
    destination, node, _, header = context.header(depth)
    return _Frame(depth, destination, node, value_of(header), numeral_of(header))


def _is_tail_call(node: int) -> bool:
    return kind_of(node) == t.TAIL and code_of(node) == Code.CALL


def _opener(node: int) -> int:
    """A tail call has no [call], so that one reduction removes it and its caller."""
    return t.TAIL_CALL if _is_tail_call(node) else t.CALL


def next_token(context: Context) -> int:
    if context.arrow:
        return _in_result(context)
    before, last = context.tokens[-2:]
    kind = kind_of(last)
    if kind == SLOT:
        return _after_slot(context)
    if kind == t.CLOSE:
        return _result(context)
    if kind == VALUE and kind_of(before) == SLOT:
        return _after_operand(context, _frame(context, numeral_of(before)))
    if kind == VALUE and kind_of(before) >= CELL:
        return _frame(context, numeral_of(context.tokens[-4])).close()
    if kind in (VALUE, t.NODE, t.TAIL):
        depth = _frame(context, numeral_of(before)).depth
        return t.ARROW if kind_of(before) == t.CLOSE else keyed(SLOT, t.HEADER, AFTER[depth])
    slot = context.tokens[-3]
    frame = _frame(context, numeral_of(slot))
    if kind < CELL:
        return keyed(SLOT, frame.next_operand(slot, before), frame.depth)
    if operand_of(slot) == t.PROBE and value_of(before) == t.ABSENT:
        written = context.look_up(keyed(SLOT, 2, frame.depth))
        return valued(VALUE, value_of(written), AFTER[numeral_of(before)])
    return keyed(SLOT, t.PROBE, frame.depth)


def _after_operand(context: Context, frame: _Frame) -> int:
    cell, slot, value = context.tokens[-3:]
    done, code = operand_of(slot), code_of(frame.node)
    if done == t.JUMP:
        return frame.close(t.JUMPS)
    if done == t.PROBE:
        return _after_probe(frame, cell, value)
    if code >= Code.LOOKUP and done == (2 if code == Code.ASSERT else 1):
        holder = context.look_up(keyed(SLOT, 1, frame.depth))
        return valued(CELL + t.attribute_of(frame.node), value_of(holder), _FIRST_VERSION)
    if done and code == Code.MAIN:
        return t.HALT
    if done and code in (Code.TRY, Code.GUARD):
        return frame.close(t.DROPS if value_of(value) == t.FAIL else 0)
    if done > 1 and code == Code.IF:
        return frame.close()
    key = frame.key(frame.next_operand(slot, value))
    operand = context.look_up(key)
    if kind_of(operand) == VALUE:
        parameter = operand & t.IS_PARAMETER
        return keyed(t.REF, operand_of(operand), frame.environment) if parameter else key
    if operand == t.START or (done and code in (Code.SEQ, Code.IF)):
        return frame.close()
    if _is_tail_call(frame.node) and kind_of(operand) == t.TAIL:
        return keyed(SLOT, t.JUMP, frame.environment)
    return _opener(operand)


def _after_probe(frame: _Frame, cell: int, value: int) -> int:
    """Versions are read in turn until one is absent: that one is free, the one before is live."""
    code, version = code_of(frame.node), numeral_of(cell)
    if code == Code.HAS:
        return frame.close()
    if value_of(value) != t.ABSENT:
        return cell - version + AFTER[version]
    if code == Code.ASSERT:
        return cell
    return t.HALT if version == _FIRST_VERSION else frame.close()


def _after_slot(context: Context) -> int:
    previous, source, slot = context.tokens[-3:]
    operand = operand_of(slot)
    if operand == t.HEADER:
        caller = _frame(context, numeral_of(previous))
        environment = caller.depth if kind_of(source) == t.TAIL else caller.environment
        return valued(VALUE, environment, numeral_of(context.tokens[-5]))
    frame = _frame(context, numeral_of(slot))
    if operand == t.JUMP:
        return valued(VALUE, t.UNIT, numeral_of(source))
    if kind_of(source) == t.MARKER:
        return context.look_up(frame.key(operand))
    if kind_of(source) == t.REF:
        source = keyed(SLOT, operand_of(source), numeral_of(source))
    found = context.look_up(source)
    return valued(VALUE, t.ABSENT if found == t.START else value_of(found), numeral_of(previous))


def _result(context: Context) -> int:
    probed, _, slot, value, close = context.tokens[-5:]
    if close & t.JUMPS:
        tail_call = _frame(context, AFTER[numeral_of(close)])
        return keyed(t.NODE, Code.CALL, t.name_of(tail_call.node))
    frame = _frame(context, numeral_of(close))
    code, writes = code_of(frame.node), numeral_of(value)
    if code == Code.ASSERT:
        return valued(VALUE, t.UNIT, writes)
    if code == Code.LOOKUP:
        return probed
    if code == Code.HAS:
        return valued(VALUE, t.FALSE if value_of(value) == t.ABSENT else t.TRUE, writes)
    if code == Code.EQUAL:
        left = context.look_up(keyed(SLOT, 1, frame.depth))
        return valued(VALUE, t.TRUE if value_of(left) == value_of(value) else t.FALSE, writes)
    if code == Code.GUARD and close & t.DROPS:
        return valued(VALUE, t.FAIL, frame.earlier_writes)
    if close & t.DROPS or (code in (Code.SEQ, Code.IF) and operand_of(slot) == 1):
        return context.look_up(frame.key(frame.next_operand(slot, value)))
    return value


def _in_result(context: Context) -> int:
    before, last = context.tokens[-2:]
    if last == t.ARROW:
        close = context.tokens[-3]
        frame = _frame(context, numeral_of(close))
        cell = t.START if close & t.DROPS else context.write(AFTER[frame.earlier_writes])
        return cell or _after_writes(close, before)
    value, close, result = context.before_arrow()
    kind, depth = kind_of(last), numeral_of(close)
    if kind >= CELL:
        return context.look_up(last)
    if kind_of(before) >= CELL:
        return context.write(AFTER[numeral_of(last)]) or _after_writes(close, result)
    if kind == t.MARKER:
        return _destination(close)
    if not close & t.JUMPS or kind_of(before) == t.MARKER:
        return result if kind == SLOT else t.RET
    # A tail call's operands move down by one frame.
    if kind == SLOT:
        moved = context.look_up(keyed(SLOT, operand_of(last), AFTER[depth]))
        return valued(VALUE, value_of(moved), numeral_of(value))
    if kind == t.NODE:
        return keyed(SLOT, t.HEADER, depth)
    following = operand_of(before) + 1
    more = context.look_up(keyed(SLOT, following, AFTER[depth]))
    return keyed(SLOT, following, depth) if more else t.RET


def _destination(close: int) -> int:
    return keyed(SLOT, operand_of(close), t.BEFORE[numeral_of(close)])


def _after_writes(close: int, result: int) -> int:
    return _destination(close) if kind_of(result) == VALUE else _opener(result)
