"""What helps a network to find SUBLEQ's circuit early. None of it is there at inference."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from loopwire.machines.machine import Tokens
from loopwire.machines.subleq.instruction import Instructions
from loopwire.machines.subleq.machine import Subleq
from loopwire.machines.subleq.word import to_word
from loopwire.train.encoder import Inside

_WORD_BITS = 8
_HINT_WEIGHT = 0.3
_A, _B, _C, _SOURCE, _TARGET = range(5)
"""The cells that a step reads: the instruction's three, mem[a] and mem[b]."""


class Lesson(NamedTuple):
    """A batch of steps, at some of their positions. The pc comes first.

    `cells` says where among them the five cells are that the step reads. `facts` holds the bits
    that the probes should find.
    """

    tokens: Tensor
    places: Tensor
    successors: Tensor
    cells: Tensor
    facts: Tensor

    @property
    def written(self) -> Tensor:
        return self.cells[:, _TARGET, None]


def _bits(tokens: Tokens, count: int) -> Tokens:
    return tokens[:, None] >> np.arange(count) & 1


def _facts(machine: Subleq, step: Instructions, results: Tokens) -> list[Tokens]:
    """What the pc's position should come to know, in the order that it can."""
    address_bits = (machine.cells - 1).bit_length()
    branches = to_word(results)[:, None] <= 0
    # With the sign bit turned over, the last borrow is the sign of the true difference.
    low_parts = (2 << np.arange(_WORD_BITS)) - 1
    minuend, subtrahend = ((word[:, None] ^ 0x80) & low_parts for word in step[:-3:-1])
    return [
        np.hstack([_bits(step.a, address_bits), _bits(step.b, address_bits)]),
        np.hstack([_bits(step.subtrahend, _WORD_BITS), _bits(step.minuend, _WORD_BITS)]),
        np.hstack([minuend < subtrahend, branches]),
        np.hstack([_bits(results, _WORD_BITS), branches]),
    ]


def lesson(machine: Subleq, rng: np.random.Generator, states: Tokens, shown: int) -> Lesson:
    """With `shown` positions of each state: the pc, the cells that it reads, and random others."""
    step, successors = Instructions.of(states), machine.step(states)
    rows = np.arange(len(states))
    read = 1 + np.stack([step.pc, step.pc + 1, step.pc + 2, step.a, step.b], axis=1)
    ranks = rng.random(states.shape)
    ranks[rows[:, None], read] = -1
    ranks[:, 0] = -2
    places = ranks.argsort(1)[:, :shown]
    parts = (
        np.take_along_axis(states, places, 1),
        places,
        np.take_along_axis(successors, places, 1),
        (places[:, None] == read[..., None]).argmax(2),
        np.hstack(_facts(machine, step, successors[rows, step.b + 1])).astype(np.float32),
    )
    return Lesson(*map(torch.from_numpy, parts))


class Aids(nn.Module):
    """Hints at where heads should look, and linear probes on the pc's position."""

    def __init__(self, machine: Subleq, width: int) -> None:
        super().__init__()
        state = np.zeros((1, machine.positions), np.int64)
        self._sizes = [fact.size for fact in _facts(machine, Instructions.of(state), state[:, 0])]
        self.probes = nn.ModuleList(nn.Linear(width, size) for size in self._sizes)

    def forward(self, lesson: Lesson, insides: list[Inside]) -> Tensor:
        """The loss of all the aids that a network of this depth has a place for."""
        first, *later = insides
        streams = [first.attended, *(each.attended for each in later[:1])]
        streams += [each.output for each in later[:2]]
        facts = lesson.facts.split(self._sizes, 1)  # type: ignore[no-untyped-call]
        loss: Tensor = _HINT_WEIGHT * self._hints(lesson, insides)
        for probe, stream, fact in zip(self.probes, streams, facts, strict=False):
            loss = loss + F.binary_cross_entropy_with_logits(probe(stream[:, 0]), fact)
        return loss

    @staticmethod
    def _hints(lesson: Lesson, insides: list[Inside]) -> Tensor:
        """The pc reads the instruction, then the operands. Last, cell b reads the pc."""
        looks = [insides[-1].attention[:, 0, 0].gather(1, lesson.written)]
        for inside, cells in zip(insides, ([_A, _B, _C], [_SOURCE, _TARGET]), strict=False):
            from_pc = inside.attention[:, : len(cells), :, 0]
            wanted = lesson.cells[:, cells[: from_pc.shape[1]], None]
            looks.append(from_pc.gather(2, wanted)[..., 0])
        return -torch.cat(looks, 1).sum(1).mean()
