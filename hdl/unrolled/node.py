"""Defines the *node*: one integer in the pipeline, with its range, its timing and its logic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from amaranth import Module, Shape, Value

# The clock period, and the delays of an adder and a LUT with a typical wire before each. They are
# in nanoseconds, on an ECP5 of speed grade 6.
CLOCK_NS = 8.0
ADDER_NS = 3.6
LUT_NS = 1.8

LUT_INPUTS = 4


class Site(NamedTuple):
    """The module and the name for a node that builds registers of its own."""

    m: Module
    platform: Any
    name: str


class Cost(NamedTuple):
    luts: float = 0
    multipliers: int = 0
    block_rams: int = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Node:
    """An integer from `low` to `high`, which `build` computes from the values of the `operands`.

    The operands are read on clock `start`, and the result is stable `arrival` nanoseconds into
    `clock`. If `clock` is later than `start`, the node has registers of its own, and `build` gets a
    `Site` as its first argument.
    """

    kind: str
    low: int
    high: int
    operands: tuple["Node", ...] = ()
    build: Callable[..., Value] | None = None
    start: int = 0
    clock: int = 0
    arrival: float = 0.0
    cost: Cost = Cost()  # noqa: RUF009 (a tuple)

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    @property
    def ready(self) -> tuple[int, float]:
        return self.clock, self.arrival

    @property
    def bits(self) -> int:
        return range_bits(self.low, self.high)

    @property
    def shape(self) -> Shape:
        return Shape(self.bits, self.low < 0)


def range_bits(low: int, high: int) -> int:
    """The width of a value in this range. It includes a sign bit only if `low` is negative."""
    return max(high, ~low).bit_length() + (low < 0)


def constant(value: int) -> Node:
    return Node(kind="constant", low=value, high=value)


def make(
    kind: str,
    ends: Sequence[int],
    build: Callable[..., Value],
    *operands: Node,
    delay: float = 0.0,
    latency: int = 0,
    arrival: float | None = None,
    cost: Cost = Cost(),  # noqa: B008 (a tuple)
) -> Node:
    """A node that ranges from the least of `ends` to the greatest, scheduled as early as possible.

    It starts on the clock of its latest operand if `delay` nanoseconds of that clock are left, and
    otherwise on the next. If the range is a single value, the result is a constant with no logic.
    """
    low, high = int(min(ends)), int(max(ends))
    if low == high:
        return constant(low)
    start, elapsed = max(operand.ready for operand in operands)
    if elapsed and elapsed + delay > CLOCK_NS:
        start, elapsed = start + 1, 0.0
    return Node(
        kind=kind,
        low=low,
        high=high,
        operands=operands,
        build=build,
        start=start,
        clock=start + latency,
        arrival=elapsed + delay if arrival is None else arrival,
        cost=cost,
    )
