"""Nodes for wires, comparisons and multiplexers. If the ranges decide a result, it is a
constant."""

from collections.abc import Sequence

from amaranth import Cat, Const, Mux, Value

from loopwire.hdl.units import arithmetic
from loopwire.hdl.units.pipeline import gather
from loopwire.hdl.unrolled.node import (
    ADDER_NS,
    CLOCK_NS,
    LUT_NS,
    Cost,
    Node,
    constant,
    make,
    range_bits,
)
from loopwire.model.arithmetic import limits

CARRY_CELLS = 3
"""The cells that a carry chain takes besides one per bit: its entry, its exit, and padding."""


def as_signed(value: Value) -> Value:
    return value if value.shape().signed else Cat(value, Const(0, 1)).as_signed()


def within(node: Node, low: int, high: int) -> Node:
    """The same value, which the caller knows to lie in this range."""
    return make("bounded", (max(low, node.low), min(high, node.high)), lambda value: value, node)


def aliased(node: Node) -> Node:
    """The same value as a new node, so that it gets a name of its own in the Verilog."""
    return within(node, node.low, node.high)


def fanned_out(node: Node) -> Node:
    """The same value from a register, with time allowed for the wires to its many readers."""
    ends = node.low, node.high
    return make("input", ends, lambda value: value, node, delay=CLOCK_NS, arrival=LUT_NS)


def shifted(node: Node, right: int) -> Node:
    """`floor(node / 2**right)`, for an amount of either sign."""
    if right == 0:
        return node
    ends = [end >> right if right > 0 else end << -right for end in (node.low, node.high)]
    return make("shifted", ends, lambda value: value.shift_right(right), node)


def masked(node: Node, mask: int) -> Node:
    """The bits under `mask`, side by side. If the mask is wider, the node must not be negative."""
    if node.is_constant:
        return constant(Const.cast(gather(Const(node.low, mask.bit_length()), mask)).value)
    mask &= (1 << node.bits) - 1
    return make("bits", (0, (1 << mask.bit_count()) - 1), lambda value: gather(value, mask), node)


def greater(a: Node, b: Node) -> Node:
    ends = a.low > b.high, a.high > b.low
    cost = Cost(max(a.bits, b.bits) + CARRY_CELLS)
    return make("greater", ends, lambda x, y: x > y, a, b, delay=ADDER_NS, cost=cost)


def is_positive(node: Node) -> Node:
    def build(value: Value) -> Value:
        return value.any() & ~as_signed(value)[-1]

    ends, cost = (node.low > 0, node.high > 0), Cost(node.bits / 3)
    return make("positive", ends, build, node, delay=2 * LUT_NS, cost=cost)


def fits(node: Node, bits: int) -> Node:
    """Whether a value of 0 or more is below `2**bits`."""
    ends = node.high >> bits == 0, node.low >> bits == 0
    delay, cost = LUT_NS * (1 + (node.bits - bits > 4)), Cost((node.bits - bits) / 3)
    return make("fits", ends, lambda value: ~value[bits:].any(), node, delay=delay, cost=cost)


def select(condition: Node, yes: Node, no: Node) -> Node:
    if condition.is_constant:
        return yes if condition.low else no
    ends = yes.low, yes.high, no.low, no.high
    cost = Cost(range_bits(min(ends), max(ends)))
    return make("selected", ends, Mux, condition, yes, no, delay=1.3 * LUT_NS, cost=cost)


def saturate(node: Node, bits: int) -> Node:
    low, high = limits(bits)
    if low <= node.low and node.high <= high:
        return node

    def build(value: Value) -> Value:
        return arithmetic.saturate(as_signed(value), bits)

    ends = [min(max(end, low), high) for end in (node.low, node.high)]
    excess = node.bits - bits
    cost = Cost(bits + excess / 2)
    return make("saturated", ends, build, node, delay=LUT_NS * (1.3 + (excess > 1)), cost=cost)


def rectify(node: Node) -> Node:
    """`max(node, 0)`."""
    negative = masked(node, 1 << node.bits - 1) if node.low < 0 else constant(0)
    return within(select(negative, constant(0), node), 0, max(0, node.high))


def first_highest(values: Sequence[Node]) -> tuple[Node, Node]:
    """The highest value, and the lowest index at which it occurs."""
    if len(values) == 1:
        return values[0], constant(0)
    half = 1 << (len(values) - 1).bit_length() - 1
    (early, early_index), (late, late_index) = map(first_highest, (values[:half], values[half:]))
    wins = greater(late, early)
    late_index = placed([(late_index, 0), (constant(half), 0)])
    return select(wins, late, early), select(wins, late_index, early_index)


def placed(parts: Sequence[tuple[Node, int]]) -> Node:
    """Joins unsigned nodes into one word. Each is shifted left by its number, and none may
    overlap."""

    def build(*values: Value) -> Value:
        word = Const(0)
        for value, (_, shift) in zip(values, parts, strict=True):
            word |= value.shift_left(shift)
        return word

    ends = [sum(getattr(node, end) << shift for node, shift in parts) for end in ("low", "high")]
    return make("word", ends, build, *(node for node, _ in parts))
