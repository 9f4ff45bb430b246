# amaranth: UnusedElaboratable=no
"""The unrolled engine in the memory loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopwire.hdl.core import Core
from loopwire.hdl.loops.memory.cells import Cells, count_blocks
from loopwire.hdl.loops.memory.loop import HOST_READ_CLOCKS, TEST_CLOCKS, MemoryCircuit, pass_clocks
from loopwire.hdl.ports import STATE_PORTS, Exchange
from loopwire.hdl.resources import Resources
from loopwire.hdl.target import Target
from loopwire.hdl.unrolled.reading import ReadingDatapath, ReadingEngine
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.memory import MemoryLoop
from loopwire.model.graph import Graph
from loopwire.model.memory.reads import rewrite_for

MEMORY_PORTS = STATE_PORTS | {
    "rst": "Synchronous reset, active high. Hold it for two clocks. It leaves the memory alone.",
    "token_addr": "The cell to read or write, while not `busy`.",
    "token_in": "The word to write.",
    "token_out": "The word at `token_addr`, four clocks later, while not `busy`.",
    "registers_in": "The registers with which a run begins; read with `start`.",
    "registers": "The registers after the latest pass.",
    "halted": "The last run ended with registers that the machine's stop test rejects.",
    "blurred": "The last run ended at a pass whose attention was not sharp. It had no effect.",
    "input__payload": "The next input byte. It must rest while `input__valid` is high.",
    "input__valid": "A byte is there. Keep it high until the byte is taken.",
    "input__ready": "High for one clock when a pass takes the byte.",
    "input_ended": "No byte will follow. A pass that finds none then reads all ones, and counts.",
    "output__payload": "The byte that a pass has sent.",
    "output__valid": "The byte is there. It stays until it is taken, even after the run.",
    "output__ready": "The byte is taken on a clock where this and `output__valid` are high.",
    "waiting": "The latest pass needed an input byte, and there still is none.",
}

_LOOP_CELLS = 300
"""The logic cells of the loop's counters and multiplexers."""


@dataclass(frozen=True, kw_only=True, eq=False)
class MemoryDesign(Core):
    """A pass that must run again, or is blurred, takes `cycles_per_pass` like one that counts."""

    port_meanings = MEMORY_PORTS
    read_clocks = HOST_READ_CLOCKS

    engine: ReadingDatapath
    loop: MemoryLoop
    contents: Sequence[int] | NDArray[np.integer] = ()
    """The memory's first words when the chip is configured. The others are 0."""

    def __post_init__(self) -> None:
        loop, words = self.loop, self._words
        if len(words) > loop.cells:
            raise LoopwireError(f"the memory has {loop.cells:,} cells, not {len(words):,}")
        if strangers := [word for word in words if word >> loop.word_bits]:
            raise LoopwireError(f"{strangers[0]} is not an unsigned word of {loop.word_bits} bits")

    @cached_property
    def _words(self) -> tuple[int, ...]:
        return tuple(map(int, self.contents))

    def create(self) -> MemoryCircuit:
        loop = self.loop
        engine = ReadingEngine(
            self.engine,
            address_bits=loop.address_bits,
            word_bits=loop.word_bits,
            answer_bits=loop.answer_bits,
        )
        return MemoryCircuit(engine, Cells(loop, self.target.family, self._words), loop)

    def preset(self, tokens: Sequence[int]) -> "MemoryDesign":
        return replace(self, contents=tokens[: self.loop.cells])

    @cached_property
    def resources(self) -> Resources:
        blocks = count_blocks(self.loop, self.target.family)
        return self.engine.resources.plus(block_rams=blocks, luts=_LOOP_CELLS + blocks)

    @property
    def cycles_per_pass(self) -> int:
        return pass_clocks(self.engine.latency)

    @property
    def start_cycles(self) -> int:
        return TEST_CLOCKS

    @property
    def capacity(self) -> int:
        return self.loop.cells

    def exchange(self, start: Tokens, limit: int, end: Outcome, **settings: Any) -> Exchange:
        """Most cells are 0 and stay so, and only the others are written and read."""
        held = start[:-1] | end.tokens[:-1]
        held[: len(self._words)] = 1
        cells = np.flatnonzero(held).tolist()
        typed, ended = settings.pop("input"), settings.pop("input_ended")
        whole = super().exchange(start, limit, end, registers_in=start.item(-1), **settings)
        exchange = replace(
            whole,
            written={cell: whole.written[cell] for cell in cells},
            outputs={**whole.outputs, "registers": end.tokens.item(-1)},
            read={cell: whole.read[cell] for cell in cells},
        )
        if not self.loop.port:
            return exchange
        inputs = {**exchange.inputs, "input_ended": int(ended)}
        return replace(
            exchange, inputs=inputs, offered={"input": typed}, sent={"output": end.output}
        )

    def details(self) -> dict[str, Any]:
        return self.engine.details()

    def parts(self) -> dict[str, Any]:
        return self.engine.parts()

    @property
    def choices(self) -> tuple[object, ...]:
        return self.loop, self.target.family, self.engine.resources.multipliers, self._words


def compile_memory(graph: Graph, loop: MemoryLoop, target: Target) -> MemoryDesign:
    """The design for an integer graph, each of whose heads must qualify as a memory read."""
    engine = ReadingDatapath(rewrite_for(graph, loop), target.family, target.multipliers)
    return MemoryDesign(graph=graph, target=target, engine=engine, loop=loop)
