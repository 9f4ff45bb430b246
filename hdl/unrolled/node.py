"""A *node* is one integer in the pipeline, with its range, its timing and the logic that computes
it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from amaranth import Module, Shape, Value

# Nanoseconds on an ECP5 of speed 6, each with a typical wire before it.
CLOCK_NS = 8.0
ADDER_NS = 3.6
LUT_NS = 1.8

LUT_INPUTS = 4


class Site(NamedTuple):
    """Where a circuit with registers of its own is built."""

    m: Module
    platform: Any
    name: str


class Cost(NamedTuple):
    luts: float = 0
    multipliers: int = 0
    block_rams: int = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Node:
    """`build` computes the node from its operands' values on clock `start`. If that takes clocks of
    its own, its first argument is a `Site`. The result is stable `arrival` nanoseconds into
    `clock`."""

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
    """Unsigned, unless `low` is negative."""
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
    """A node whose range spans `ends`, scheduled as early as possible.

    It is computed on the same clock as its operands if that still has `delay` nanoseconds left, and
    otherwise on the next.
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
