"""Chooses the array, and where the weights live: the fastest engine that fits."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

from loopwire.hdl.folded.schedule import Schedule
from loopwire.hdl.plan.layout import ArrayShape, ceil_div
from loopwire.hdl.plan.parameters import STREAM_BITS, Parameters
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.plan.workload import Options, Workload, workload
from loopwire.hdl.resources import estimate
from loopwire.hdl.target import Target
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Linear

PLAIN = Options()

MAX_UNFITTED_BITS = 1 << 23
"""If no design fits, weights of more bits than this are streamed. Writing them as Verilog would
take minutes."""

_DEPTH_IN_LOGIC = 8
"""The most multipliers that an array gets on a part with no DSP block."""

_LOGIC_PENALTY = 0.05
"""The share of the clock rate that each kind of multiplier in logic is assumed to cost."""

_PAIRING_PENALTY = 0.03
"""How much faster a paired array has to be, to be worth its adders."""

_NEAR_TIE = 0.01
"""A larger array has to be this much faster to be worth its multipliers."""

_SCHEDULED = 24
"""How many of a decoder's candidate arrays are scheduled in full to rank them."""

_LONG_CACHE = 128
"""Past this many positions, the array's sides are powers of two. Any other array would address the
KV cache by dividing, which takes large and slow tables."""

_BLOCK_CELLS = (1200, 900, 750, 650, 550, 450, 350, 250, 200, 100, 0)
"""The prices, in logic cells, that a compact design may pay to save one block RAM. It takes the
lowest with which it fits."""

_SPARING_SHARES = (0.17, 0.4)
"""The shares of the chip's logic that may replace block RAM: without a penalty, and at most."""

_CROWDING_PENALTY = 0.6
"""How much faster an engine has to be to take more than the first share, which routes slowly."""


def count_weights(graph: Graph) -> tuple[int, int]:
    """The number of weights in the graph, and the bits of each."""
    return sum(op.weight.size for op in graph.ops if isinstance(op, Linear)), graph.weight_bits


def _all_weight_bits(graph: Graph) -> int:
    return math.prod(count_weights(graph))


def _usual_span(plan: Plan) -> int:
    """A decoder is sized for the middle of its context."""
    return plan.spans[len(plan.spans) // 2]


def _busy_clocks(plan: Plan) -> int:
    """The clocks of a pass without its waits. A job takes its beats, or the time to stream its
    weights if that is longer."""
    counts = zip(plan.jobs, *plan.counts(_usual_span(plan)), strict=True)
    beats = [job.rows * groups * chunks for job, groups, chunks in counts]
    if not plan.work.streamed:
        return sum(beats)
    parameters = Parameters(plan)
    return sum(
        max(clocks, sum(count * parameters.record_pieces(words) for count, words in records))
        for clocks, records in zip(beats, parameters.records, strict=True)
    )


def _within_budget(plan: Plan, budget: int) -> Plan | None:
    """The plan with just enough multipliers moved to logic to fit `budget` DSP blocks, if any."""
    shape, others = plan.shape, plan.work.lane_multipliers
    choices = [(), ("array",)] if shape.paired else [()]
    if shape.lanes == 1 and not shape.paired:
        # A single lane may do its other multiplications in logic, so any budget works.
        choices += [others[spare:] for spare in reversed(range(len(others)))]
        choices += [] if budget else [(*others, "array")]
    plans = (replace(plan, in_logic=names) for names in choices)
    return next((each for each in plans if each.multipliers <= budget), None)


def _candidates(work: Workload, target: Target) -> Iterator[tuple[int, Plan]]:
    """Plans with their busy clocks, for each number of lanes, both plain and paired.

    An array is left out unless it is faster than all shallower ones with as many lanes.
    """
    budget = target.multipliers
    for lanes in range(1, math.isqrt(max(1, budget)) + 1):
        for paired in (False, True) if lanes > 1 and work.can_pair else (False,):
            best, most = math.inf, budget // lanes or _DEPTH_IN_LOGIC
            for columns in _useful_columns(work, lanes, most, paired):
                shape = ArrayShape(lanes=lanes, depth=columns << paired, paired=paired)
                plan = _within_budget(Plan(work=work, shape=shape, family=target.family), budget)
                if plan and (clocks := _busy_clocks(plan)) < best:
                    best = clocks
                    yield clocks, plan


def _spared_share(plan: Plan, target: Target) -> float:
    """How much of the chip's logic stands in for block RAM."""
    if not plan.family.block_cells:
        return 0
    return (estimate(plan).luts - estimate(replace(plan, family=target.family)).luts) / target.luts


def _sparing_blocks(plan: Plan, target: Target) -> Plan:
    """Makes a decoder compact if it lacks block RAM. Any other plan is returned as it is.

    The memories that would leave their blocks emptiest become logic, until the rest fit.
    """

    def fits(plan: Plan) -> bool:
        return estimate(plan).block_rams <= target.block_rams

    if not plan.work.appends or fits(plan):
        return plan
    plan = replace(plan, work=plan.work.compacted)
    fitting = []
    families = [replace(plan.family, block_cells=cells) for cells in _BLOCK_CELLS]
    for spares in (plan.spares_weights, True):
        sparing = (plan.with_memories(family, spares_weights=spares) for family in families)
        fitting += list(takewhile(fits, sparing))[-1:]
    best = min(fitting, key=lambda each: estimate(each).luts, default=plan)
    return best if _spared_share(best, target) <= _SPARING_SHARES[1] else plan


def _useful_columns(work: Workload, lanes: int, most: int, paired: bool) -> list[int]:
    """The numbers of multipliers in a lane that are worth trying, up to `most`.

    A deeper array helps only if some product then takes fewer chunks.
    """
    if work.appends and work.positions > _LONG_CACHE:
        return [1 << bits for bits in range(most.bit_length()) if (1 << bits) % lanes == 0]
    least = ArrayShape(lanes=lanes, depth=lanes << paired, paired=paired)
    counts = {least.chunks_in(product) for product in work.products}
    factors = {ceil_div(count, chunks) for count in counts for chunks in range(1, count + 1)}
    return [lanes * factor for factor in sorted(factors) if lanes * factor <= most]


def _with_waits(candidates: list[tuple[int, Plan]]) -> Iterator[tuple[int, Plan]]:
    """Adds each of a decoder's candidates' waits to its busy clocks.

    A decoder mostly waits, and a larger array does not shorten that. Scheduling is slow, so only
    the most promising candidates are scheduled. The others are assumed to wait as long as the last
    of those.
    """
    waits = 0
    for place, (clocks, plan) in enumerate(sorted(candidates, key=lambda each: each[0])):
        if place < _SCHEDULED:
            waits = Schedule(plan, _usual_span(plan)).cycles - clocks
        yield clocks + waits, plan


def rank_engines(
    graph: Graph, target: Target, streamed: Iterable[bool], needs: Options = PLAIN
) -> list[Plan]:
    """Every engine that is worth building with the target's multipliers, the fastest first.

    `streamed` lists the values of that option to try. Of `needs`, only the options that a loop sets
    are read.
    """
    needs = Options(appends=needs.appends, samples=needs.samples, padded=needs.padded)
    works = [workload(graph, replace(needs, streamed=each)) for each in streamed]

    def rank(candidate: tuple[int, Plan]) -> tuple[int, bool, int]:
        clocks, plan = candidate
        penalty = _LOGIC_PENALTY * len(plan.in_logic) + _PAIRING_PENALTY * plan.shape.paired
        penalty += _CROWDING_PENALTY * (_spared_share(plan, target) > _SPARING_SHARES[0])
        cost = clocks * (1 + penalty)
        return round(math.log(cost) / _NEAR_TIE), plan.work.streamed, plan.all_multipliers

    candidates = [candidate for work in works for candidate in _candidates(work, target)]
    if needs.appends:
        candidates = [(n, _sparing_blocks(plan, target)) for n, plan in _with_waits(candidates)]
    return [plan for _, plan in sorted(candidates, key=rank)]


def fitting_engine(graph: Graph, target: Target, needs: Options = PLAIN) -> Plan | None:
    """The fastest engine that fits the target, if there is one."""
    # A LUT holds 16 bits.
    on_chip = target.block_rams * target.family.block_bits + target.luts * 16
    room = {False: on_chip, True: target.stream_words * STREAM_BITS}
    # A search that fails is slow, so first rule out the places that the weights alone overflow.
    needed = _all_weight_bits(graph)
    places = [streamed for streamed in room if needed <= room[streamed]]
    plans = rank_engines(graph, target, places, needs)
    plan = next((plan for plan in plans if not estimate(plan).excess(target)), None)
    return plan and _with_overlap(graph, plan, target)


def _with_overlap(graph: Graph, plan: Plan, target: Target) -> Plan:
    """The plan with `Options.overlap`, if that saves enough cycles and there is room for it."""
    if plan.work.streamed:
        return plan
    work = workload(graph, replace(plan.work, overlap=True))
    overlapped = _sparing_blocks(
        replace(plan, work=work, family=target.family, spares_weights=False), target
    )
    before, after = (Schedule(each, _usual_span(plan)).cycles for each in (plan, overlapped))
    crowding = 2 * (_spared_share(overlapped, target) - _spared_share(plan, target))
    faster = after * (1 + _NEAR_TIE + crowding) < before
    return overlapped if faster and not estimate(overlapped).excess(target) else plan


def size_engine(graph: Graph, target: Target, needs: Options = PLAIN) -> Plan:
    """The fastest engine that fits. If none does, it is the fastest that the multipliers allow."""
    streamed = _all_weight_bits(graph) > MAX_UNFITTED_BITS
    fitting = fitting_engine(graph, target, needs)
    return fitting or rank_engines(graph, target, [streamed], needs)[0]
