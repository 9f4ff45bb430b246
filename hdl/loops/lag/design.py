# amaranth: UnusedElaboratable=no
"""The lag loop around either engine, and the choice of engine and queue for a target."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopwire.hdl.core import Core
from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.loops.lag.engine import FoldedWindowEngine, UnrolledWindowEngine
from loopwire.hdl.loops.lag.loop import LagCircuit
from loopwire.hdl.loops.lag.ring import bank_shapes
from loopwire.hdl.loops.lag.speller import AnswerSpeller
from loopwire.hdl.loops.state.design import StateDesign
from loopwire.hdl.ports import LAG_PORTS
from loopwire.hdl.resources import Resources
from loopwire.hdl.sizing import size_engine
from loopwire.hdl.target import Target
from loopwire.hdl.unrolled.datapath import Datapath, Probe, may_fit
from loopwire.machines.lag.loop import LagLoop
from loopwire.model.graph import Graph

CAPACITIES = tuple(1 << bits for bits in range(10, 16))

_LOOP_CELLS = {False: 650, True: 750}
"""The logic cells of the loop's counters and multiplexers, by whether a register with no LUT still
takes a cell."""


@dataclass(frozen=True, kw_only=True, eq=False)
class LagDesign(Core):
    """What the lag loop's designs share, whichever engine they have."""

    port_meanings = LAG_PORTS
    read_clocks = 4

    engine: Datapath | StateDesign
    speller: AnswerSpeller
    capacity: int

    @property
    def folded(self) -> StateDesign | None:
        """The folded engine, for a monitor that checks the writes to its memories."""
        return None

    @property
    def probes(self) -> tuple[Probe, ...]:
        """The unrolled engine's registers, for a monitor that checks each stage."""
        return ()

    @property
    @abstractmethod
    def engine_cycles(self) -> int:
        """The clocks from a window to its answer."""

    @property
    def loop(self) -> LagLoop:
        return LagLoop(emissions=tuple(self.speller.emissions))

    @cached_property
    def resources(self) -> Resources:
        loop = _loop_resources(self.speller, self.capacity)
        return self.engine.resources.plus(block_rams=loop.block_rams, luts=loop.luts)

    @property
    def round_trip(self) -> int:
        """The clocks from a window to the first window that can hold a token of its answer."""
        return self.engine_cycles + LagCircuit.turnaround(self.speller)

    @property
    def full_speed_length(self) -> int:
        """A shorter queue runs out of tokens, and waits for answers."""
        return self.graph.positions - 1 + self.round_trip // self.cycles_per_pass

    @property
    def start_cycles(self) -> int:
        """Filling the window, waiting for the last answer, and a clock or two at each end."""
        return self.graph.positions + 2 + self.round_trip - self.cycles_per_pass

    @property
    def slowest_pass(self) -> int:
        return self.round_trip

    def details(self) -> dict[str, Any]:
        return {"queue_tokens": self.capacity, "full_speed_tokens": self.full_speed_length}

    def parts(self) -> dict[str, Any]:
        return self.engine.parts()

    def fits(self, target: Target) -> bool:
        return not compile_lag(self.graph, self.loop, target).resources.excess(target)


@dataclass(frozen=True, kw_only=True, eq=False)
class UnrolledLagDesign(LagDesign):
    engine: Datapath

    @property
    def probes(self) -> tuple[Probe, ...]:
        return tuple(self.engine.probes)

    def create(self) -> LagCircuit:
        return LagCircuit(UnrolledWindowEngine(self.engine), self.speller, self.capacity)

    @property
    def engine_cycles(self) -> int:
        return self.engine.latency

    @property
    def cycles_per_pass(self) -> int:
        return 1

    def details(self) -> dict[str, Any]:
        return self.engine.details() | super().details()

    @property
    def choices(self) -> tuple[object, ...]:
        return self.speller, self.capacity, self.engine.resources.multipliers


@dataclass(frozen=True, kw_only=True, eq=False)
class FoldedLagDesign(LagDesign):
    """Its `engine` is the design that the graph would have in a state loop."""

    engine: StateDesign

    @property
    def folded(self) -> StateDesign:
        return self.engine

    def create(self) -> LagCircuit:
        engine = FoldedWindowEngine(FoldedEngine(self.engine.schedule))
        return LagCircuit(engine, self.speller, self.capacity)

    @property
    def engine_cycles(self) -> int:
        return self.engine.schedule.cycles

    @property
    def cycles_per_pass(self) -> int:
        return self.round_trip

    def details(self) -> dict[str, Any]:
        return self.engine.array_details(self.cycles_per_pass) | super().details()

    def least_excess(self) -> dict[str, tuple[int, int]]:
        """The engine has the room that the shortest queue leaves."""
        engine, whole = self.engine, self.target
        room = replace(engine.target, multipliers=whole.multipliers)
        return {
            name: (needed + getattr(whole, name) - left, getattr(whole, name))
            for name, (needed, left) in replace(engine, target=room).least_excess().items()
        }

    @property
    def choices(self) -> tuple[object, ...]:
        return self.speller, self.capacity, self.engine.choices

    @property
    def streamed(self) -> bool:
        return self.engine.streamed

    @property
    def weight_stream(self) -> NDArray[np.uint16]:
        return self.engine.weight_stream


def _loop_resources(speller: AnswerSpeller, capacity: int) -> Resources:
    memories = bank_shapes(speller.family, capacity, speller.token_bits, speller.most_tokens)
    memories += [speller.rom] if speller.rom else []
    selectors = sum((len(memory.pieces) - 1) * memory.width for memory in memories)
    return Resources(
        multipliers=0,
        block_rams=sum(memory.blocks for memory in memories),
        luts=_LOOP_CELLS[speller.family.packs_registers] + selectors,
        stream_words=0,
    )


def _choose_engine(graph: Graph, room: Target, kind: str) -> Callable[..., LagDesign]:
    """The constructor of the design, with its engine already given."""
    if kind == "unrolled" or (kind == "auto" and may_fit(graph, room.routable.luts)):
        datapath = Datapath(graph, room.family, room.multipliers)
        if kind == "unrolled" or not datapath.resources.excess(room.routable):
            return partial(UnrolledLagDesign, engine=datapath)
    folded = StateDesign(graph=graph, plan=size_engine(graph, room), target=room)
    return partial(FoldedLagDesign, engine=folded)


def compile_lag(graph: Graph, loop: LagLoop, target: Target, engine: str = "auto") -> LagDesign:
    """The fastest engine that fits beside the shortest queue, and then the longest queue."""
    speller = AnswerSpeller(
        emissions=loop.emissions, token_bits=graph.token_bits, family=target.family
    )
    least = _loop_resources(speller, CAPACITIES[0])
    room = replace(
        target, block_rams=target.block_rams - least.block_rams, luts=target.luts - least.luts
    )
    with_engine = _choose_engine(graph, room, engine)
    designs = [
        with_engine(graph=graph, target=target, speller=speller, capacity=capacity)
        for capacity in reversed(CAPACITIES)
    ]

    def shortage(design: LagDesign) -> tuple[int, tuple[int, ...]]:
        excess = design.resources.excess(target)
        return len(excess), excess.get("block_rams", ())

    return min(designs, key=shortage)
