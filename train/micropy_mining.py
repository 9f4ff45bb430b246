"""Batches of MicroPy's runs, in which the programs with the most loss come back."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor, nn

from loopwire.machines.micropy.language import Program
from loopwire.machines.micropy.machine import MicroPy
from loopwire.machines.micropy.packing import Pack
from loopwire.machines.micropy.plans import Goal, Plan, Under, compile_plan

_BATCH_TOKENS, _PACK_TOKENS, _PACKS_PER_RUN = 1100, 160, 2
_MACHINE = MicroPy()


def _first_packs(program: Program, rng: random.Random) -> Iterator[Pack]:
    return islice(_MACHINE.packs(program, rng, _PACK_TOKENS), _PACKS_PER_RUN)


class Miner(nn.Module, ABC):
    """`sizes` are those of its fresh programs."""

    def __init__(self, sizes: tuple[int, ...]) -> None:
        super().__init__()
        self._sizes = sizes

    def begin_round(self) -> None:
        """Forgets what a resume point does not hold."""

    @abstractmethod
    def _runs(self, rng: random.Random) -> Iterator[list[Pack]]:
        """For one batch, without end."""

    @abstractmethod
    def note(self, worst: Tensor) -> None:
        """Of each pack last drawn, the most loss at one token."""

    def draw(self, rng: random.Random) -> list[Pack]:
        runs, packs = self._runs(rng), list[Pack]()
        while sum(len(each.asked) for each in packs) < _BATCH_TOKENS:
            packs += next(runs)
        return packs


class Repeating(Miner):
    """A batch's hardest programs are in the next one too, under new names."""

    _REPEATED = 2

    def begin_round(self) -> None:
        self._again: list[Program] = []

    def _runs(self, rng: random.Random) -> Iterator[list[Pack]]:
        self._drawn: list[Program] = []
        while True:
            program = (
                self._again.pop() if self._again else _MACHINE.random_program(rng, self._sizes)
            )
            packs = list(_first_packs(program, rng))
            self._drawn += [program] * len(packs)
            yield packs

    def note(self, worst: Tensor) -> None:
        self._again = [self._drawn[index] for index in worst.argsort()[-self._REPEATED :]]


class Archiving(Miner):
    """For when faults are rare, and need certain names. It keeps the seeds of a hard program and
    of its names, and which of its packs was hard. Half of its fresh programs are of rare shapes."""

    _KEPT, _REPLAYED = 128, 3
    _HARD = 0.1
    _SEEDS = 1 << 62

    archive: Tensor

    def __init__(self, sizes: tuple[int, ...]) -> None:
        super().__init__(sizes)
        self.register_buffer("archive", torch.arange(self._KEPT)[:, None] * torch.tensor([1, 1, 0]))

    def _program(self, seed: int) -> Program:
        rng = random.Random(seed)
        if seed % 2:
            return _MACHINE.random_program(rng, self._sizes)
        # Writes that a function's tail leaves behind, or that have a high version, are moved down.
        tail = rng.choice(((Under.SEQ, Under.BODY), (Under.BODY,)))
        frames = *tail, rng.choice(list(Under))
        goal = rng.choice([*Goal, Goal.OLD_CELL, Goal.LOOKUP])
        return compile_plan(Plan(goal=goal, length=rng.randint(1, 2), frames=frames), rng)

    def _runs(self, rng: random.Random) -> Iterator[list[Pack]]:
        self._drawn: list[tuple[int, int, int]] = []
        replays = rng.sample(self.archive.tolist(), self._REPLAYED)
        while True:
            seed, names, only = rng.randrange(self._SEEDS), rng.randrange(self._SEEDS), None
            if replays:
                seed, old_names, only = replays.pop()
                names = rng.choice((names, old_names))
            packs = enumerate(_first_packs(self._program(seed), random.Random(names)))
            chosen = {number: each for number, each in packs if only in (None, number)}
            self._drawn += [(seed, names, number) for number in chosen]
            yield list(chosen.values())

    def note(self, worst: Tensor) -> None:
        hard = self.archive.new_tensor(self._drawn)[worst > self._HARD]
        self.archive.copy_(torch.cat([hard, self.archive])[: self._KEPT])
