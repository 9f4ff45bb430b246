"""A run on the memory loop: where each head looks in all of memory, and the terminal or tape."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from loopwire.machines.loop import Tokens
from loopwire.machines.memory import MemoryMachine
from loopwire.machines.memory.referee import MemoryFrame
from loopwire.machines.run import Run
from loopwire.machines.tape import TapeRun
from loopwire.machines.turing_direct.referee import DirectReferee
from loopwire.model.graph import Graph
from loopwire.model.memory.reads import reads_of, rewrite_reads
from loopwire.model.model import Model
from loopwire.report.packing import clipped, packed, packed_output
from loopwire.report.views.tape import Tapes

_NEAR = 5
"""How many cells are shown around each read."""
_STRIP_PIXELS = 256
_BATCH = 32
_LONGEST_WORD = 16


def memory_bytes(graph: Graph, frame: MemoryFrame) -> int:
    """About what a frame takes in a page."""
    return 500


def tape_bytes(graph: Graph, frame: MemoryFrame) -> int:
    """A recorded frame holds only the cells that the run has changed, and those are its tape."""
    return 500 + 2 * len(frame.tokens)


def _with_addresses(
    graph: Graph, frames: Sequence[MemoryFrame]
) -> Iterator[tuple[MemoryFrame, Tokens, list[int]]]:
    """Each frame with its tokens, and the address that each of the network's heads reads next."""
    graph = rewrite_reads(graph)
    for start in range(0, len(frames), _BATCH):
        batch = frames[start : start + _BATCH]
        tokens = np.stack([frame.all_tokens() for frame in batch])
        values = graph.trace(tokens[:, -1:], tokens[:, :-1])
        addresses = np.hstack([values[f"{op.name}.address"][:, 0] for op in reads_of(graph)])
        yield from zip(batch, tokens, addresses.tolist(), strict=True)


def _memory_view(
    model: Model, frames: Sequence[MemoryFrame], *, logarithmic: bool
) -> dict[str, Any]:
    machine, referee = cast(MemoryMachine, model.machine), frames[0].referee
    cells = machine.loop.cells
    used = np.zeros(cells, bool)
    # The first address of each pixel of the strip that stands for all of memory.
    shares = np.arange(_STRIP_PIXELS) / _STRIP_PIXELS
    starts = (cells**shares * (shares > 0) if logarithmic else cells * shares).round().astype(int)

    def look(tokens: Tokens, address: int) -> tuple[int, int, list[str]]:
        first = max(0, min(address - _NEAR // 2, cells - _NEAR))
        words = (referee.spell_cell(at, tokens.item(at)) for at in range(first, first + _NEAR))
        return address, first, [clipped(word, _LONGEST_WORD) for word in words]

    def describe(frame: MemoryFrame, tokens: Tokens, addresses: list[int]) -> dict[str, Any]:
        used[tokens[:-1] != 0] = True
        found = {"step": frame.step, "printed": frame.printed}
        if tokens[-1] >= machine.loop.limit:
            return found | {"next": "The machine has stopped.", "effect": "", "looks": []}
        return found | {
            "next": clipped(referee.spell_step(tokens)),
            "effect": clipped(referee.spell_effect(tokens)),
            "looks": [look(tokens, address) for address in addresses],
        }

    return {
        "frames": [describe(*each) for each in _with_addresses(model.integer_graph, frames)],
        "cells": cells,
        "reads": machine.reads,
        "logarithmic": logarithmic,
        "starts": packed(starts),
        "used": packed(np.logical_or.reduceat(used, starts)),
    }


def terminal_view(
    model: Model, graph: Graph, run: Run, frames: Sequence[MemoryFrame]
) -> dict[str, Any]:
    """Programs crowd at low addresses, so those get most of the strip."""
    return _memory_view(model, frames, logarithmic=True) | {"output": packed_output(run.output)}


def direct_view(
    model: Model, graph: Graph, run: TapeRun, frames: Sequence[MemoryFrame]
) -> dict[str, Any]:
    data = _memory_view(model, frames, logarithmic=False)
    layout = cast(DirectReferee, frames[0].referee).layout
    tapes = Tapes(layout.program.blank)
    for frame, shown in zip(frames, data["frames"], strict=True):
        tokens = frame.all_tokens()
        last = frame is frames[-1]
        state = run.state if last else layout.state(tokens.item(-1))
        shown |= tapes.frame(state, *layout.written_tape(tokens))
        shown["passes"] = run.passes if last else frame.step
    return data | tapes.legend()
