"""Chooses the array, and where the weights live: the fastest engine that fits."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from loopwire.hdl.folded.schedule import Schedule
from loopwire.hdl.plan.layout import ArrayShape
from loopwire.hdl.plan.lowering import lower
from loopwire.hdl.plan.parameters import STREAM_BITS, Parameters
from loopwire.hdl.plan.plan import Loop, Plan, Workload
from loopwire.hdl.resources import estimate
from loopwire.hdl.target import Target
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Linear

MAX_UNFITTED_BITS = 1 << 23
"""A design that fits no way streams more weights than this: as Verilog they would take minutes."""

_DEPTH_IN_LOGIC = 8
"""The most multipliers that an array gets on a part with no DSP block."""

_LOGIC_PENALTY = 0.05
"""What a lane's multiplier in logic is taken to cost in clock rate."""

_COLUMNS_PENALTY = 0.15
"""How much faster an array has to be, to be worth the routing time of columns in logic."""

_CROWDED_SHARE = 0.4
"""Such columns are not added past this share of the chip, where the clock would begin to fall."""

_NEAR_TIE = 0.01
"""A larger array has to be this much faster to be worth its multipliers."""

_SCHEDULED = 8
"""How many of a decoder's arrays, with and without columns in logic, are ranked by a schedule."""

_BLOCK_CELLS = (350, 250, 200, 100)
"""What a compact design pays in logic cells to save a block RAM: the least with which it fits."""

_SPARING_SHARE = 0.12
"""The most of the chip's logic that goes to that, as such memories are slow to route."""


def workload(
    graph: Graph, *, streamed: bool, overlap: bool = False, loop: Loop = Loop.STATE
) -> Workload:
    appends = loop is not Loop.STATE
    return Workload(
        jobs=tuple(lower(graph, fuse_products=not streamed, overlap=overlap, appends=appends)),
        positions=graph.positions,
        token_bits=graph.token_bits,
        streamed=streamed,
        overlap=overlap,
        loop=loop,
    )


def count_weights(graph: Graph) -> tuple[int, int]:
    """How many there are, and the bits of each."""
    return sum(op.weight.size for op in graph.ops if isinstance(op, Linear)), graph.weight_bits


def _all_weight_bits(graph: Graph) -> int:
    return math.prod(count_weights(graph))


def _busy_clocks(plan: Plan) -> int:
    """A pass without its waits: each job takes its beats, or the time to stream its records."""
    beats = [
        job.rows * g * c for job, g, c in zip(plan.jobs, plan.groups, plan.chunks, strict=True)
    ]
    if not plan.work.streamed:
        return sum(beats)
    parameters = Parameters(plan)
    return sum(
        max(clocks, sum(count * parameters.record_pieces(words) for count, words in records))
        for clocks, records in zip(beats, parameters.records, strict=True)
    )


def _candidates(work: Workload, target: Target) -> Iterator[tuple[int, Plan]]:
    """For each number of lanes, each depth that is faster than all smaller ones."""
    budget, others = target.multipliers, work.lane_multipliers
    family = replace(target.family, stacks_blocks=not work.compact)
    for lanes in range(1, math.isqrt(max(1, 2 * budget)) + 1):
        in_dsps = max(0, budget // lanes - len(others))
        # Logic may double the DSP blocks' columns, unless memory all over the chip feeds them.
        deepest = (1 if work.compact else 2) * in_dsps if budget else _DEPTH_IN_LOGIC
        best = math.inf
        for depth in _useful_depths(work, lanes, max(deepest, budget if lanes == 1 else 0)):
            shape = ArrayShape(lanes=lanes, depth=depth)
            plan = Plan(work=work, shape=shape, family=family)
            if lanes == 1 and (depth <= budget or not budget):
                # A single lane may do its other multiplications in logic, so any budget works.
                spare = max(0, budget - depth)
                plan = replace(plan, in_logic=others[spare:], logic_columns=0 if budget else depth)
            elif depth > in_dsps:
                plan = replace(plan, logic_columns=depth - in_dsps)
                if estimate(plan).luts > _CROWDED_SHARE * target.luts:
                    break
            if (clocks := _busy_clocks(plan)) < best:
                best = clocks
                yield clocks, _sparing_blocks(plan, target)


def _sparing_blocks(plan: Plan, target: Target) -> Plan:
    """A compact plan with as many of its emptiest blocks made of logic as it takes to fit."""
    if not plan.work.compact or (plain := estimate(plan)).block_rams <= target.block_rams:
        return plan
    best = plan
    for cells in _BLOCK_CELLS:
        sparing = replace(plan, family=replace(plan.family, block_cells=cells))
        if (needed := estimate(sparing)).block_rams > target.block_rams:
            break
        if needed.luts - plain.luts <= _SPARING_SHARE * target.luts:
            best = sparing
    return best


def _useful_depths(work: Workload, lanes: int, deepest: int) -> list[int]:
    """Those at which some product needs fewer chunks than at one group less."""
    if work.compact:
        # Any other size would find a long cache's rows by dividing, in large and slow tables.
        powers = [1 << bits for bits in range(deepest.bit_length())]
        return [depth for depth in powers if depth % lanes == 0]
    groups = {ArrayShape(lanes=lanes, depth=lanes).groups(p.depth) for p in work.products}
    per_chunk = {-(-count // chunks) for count in groups for chunks in range(1, count + 1)}
    return [lanes * count for count in sorted(per_chunk) if lanes * count <= deepest]


def fitting_engine(graph: Graph, target: Target, *, loop: Loop = Loop.STATE) -> Plan | None:
    # A LUT holds 16 bits.
    on_chip = target.block_rams * target.family.block_bits + target.luts * 16
    room = {False: on_chip, True: target.stream_words * STREAM_BITS}
    # Most of a search that fails is spared by looking at the weights alone.
    needed = _all_weight_bits(graph)
    places = [streamed for streamed in room if needed <= room[streamed]]
    plans = rank_engines(graph, target, places, loop=loop)
    plan = next((plan for plan in plans if not estimate(plan).excess(target)), None)
    return plan and _with_overlap(graph, plan, target)


def _with_overlap(graph: Graph, plan: Plan, target: Target) -> Plan:
    """The plan with fewer waits, if that is worth the memory and there is room for it."""
    if plan.work.streamed:
        return plan
    work = workload(graph, streamed=False, overlap=True, loop=plan.work.loop)
    overlapped = replace(plan, work=work)
    faster = Schedule(overlapped).cycles * (1 + _NEAR_TIE) < Schedule(plan).cycles
    return overlapped if faster and not estimate(overlapped).excess(target) else plan


def size_engine(graph: Graph, target: Target, *, loop: Loop = Loop.STATE) -> Plan:
    """If nothing fits, this is the fastest engine for the multipliers."""
    streamed = _all_weight_bits(graph) > MAX_UNFITTED_BITS
    fitting = fitting_engine(graph, target, loop=loop)
    return fitting or rank_engines(graph, target, [streamed], loop=loop)[0]


def _with_waits(candidates: list[tuple[int, Plan]]) -> Iterator[tuple[int, Plan]]:
    """A decoder mostly waits, which a larger array does not shorten. Scheduling takes time, so
    all but the least busy candidates are given the waits of the one before them. The fastest
    of a compact design seldom fit, so all of those are scheduled."""
    for in_logic in (False, True):
        alike = [each for each in candidates if bool(each[1].logic_columns) == in_logic]
        waits = 0
        for place, (clocks, plan) in enumerate(sorted(alike, key=lambda each: each[0])):
            if place < _SCHEDULED or plan.work.compact:
                waits = Schedule(plan).cycles - clocks
            yield clocks + waits, plan


def rank_engines(
    graph: Graph, target: Target, streamed: Iterable[bool], *, loop: Loop = Loop.STATE
) -> list[Plan]:
    """Every engine worth building within the multipliers, the fastest first."""
    works = [workload(graph, streamed=each, loop=loop) for each in streamed]

    def rank(candidate: tuple[int, Plan]) -> tuple[int, bool, int]:
        clocks, plan = candidate
        penalty = _LOGIC_PENALTY * len(plan.in_logic) + _COLUMNS_PENALTY * bool(plan.logic_columns)
        cost = clocks * (1 + penalty)
        return round(math.log(cost) / _NEAR_TIE), plan.work.streamed, plan.all_multipliers

    candidates = [candidate for work in works for candidate in _candidates(work, target)]
    if loop is not Loop.STATE:
        candidates = list(_with_waits(candidates))
    return [plan for _, plan in sorted(candidates, key=rank)]
