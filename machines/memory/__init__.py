"""Machines whose network attends to a large memory, and answers with one word to store in it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from loopwire.machines.bits import Bits, flips, ones
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Loop, Tokens
from loopwire.machines.machine import Witness
from loopwire.machines.sweep import StepMachine

Read = Callable[[Bits], Bits]
"""Gives the word at an address."""


class Answer(NamedTuple):
    """What one pass decides: the next registers, a store, and whether it takes the input byte."""

    registers: Bits
    address: Bits
    word: Bits
    take: Bits = 0


@dataclass(frozen=True, kw_only=True)
class MemoryLoop(Loop):
    """The loop runs while `registers < limit`, so a machine halts by setting a high register bit.
    It also stops, with the flag `blurred`, if a head's attention is not all on one cell.

    With `port`, the last cell reads as the waiting input byte, or as all ones if there is none,
    and a store to it sends the word's low byte.

    To a back end, its tokens are the cells and then the registers. A run's settings are `input`,
    the bytes that wait at the port, and `input_ended`, which says that no more will follow.
    """

    protocol = 5
    holds = "memory"
    has_length = False
    flags = ("blurred",)
    pass_bits = 48

    register_bits: int
    address_bits: int
    word_bits: int
    port: bool
    limit: int

    @property
    def has_port(self) -> bool:
        return self.port

    @property
    def cells(self) -> int:
        return 1 << self.address_bits

    @property
    def answer_bits(self) -> int:
        return self.register_bits + self.address_bits + self.word_bits + self.port

    def lengths(self, positions: int, capacity: int) -> range:
        return range(self.cells + 1, self.cells + 2)

    def require_tokens(self, tokens: Tokens, lengths: range, vocabulary: int) -> None:
        if len(tokens) not in lengths:
            raise LoopwireError(
                f"a run starts from {self.cells:,} cells and the registers, "
                f"not from {len(tokens):,} tokens"
            )
        if tokens.min() < 0 or tokens[:-1].max() >> self.word_bits or tokens[-1] >= vocabulary:
            raise LoopwireError(
                f"a cell holds {self.word_bits} bits and the registers {self.register_bits}, "
                "without a sign"
            )

    @classmethod
    def complete(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        rest = dict(settings)
        typed, ended = bytes(rest.pop("input", b"")), bool(rest.pop("input_ended", False))
        return super().complete(rest) | {"input": typed, "input_ended": ended}

    def written(self, answers: Tokens) -> Tokens:
        """The cells that passes with these answers store to, each once and in rising order."""
        return np.unique(self.unpack(answers).address)

    def sent(self, answers: Tokens) -> bytes:
        """What passes with these answers send through the port."""
        if not self.port:
            return b""
        port = self.pack(Answer(0, self.cells - 1, 0))
        return bytes(self.unpack(answers[answers & port == port]).word.astype(np.uint8))

    def pack(self, answer: Answer) -> Bits:
        """The answer as one token, with its fields in order from the lowest bit."""
        token = answer.take << self.word_bits | answer.word
        token = token << self.address_bits | answer.address
        return token << self.register_bits | answer.registers

    def unpack(self, token: Bits) -> Answer:
        store = token >> self.register_bits
        return Answer(
            registers=token & ones(self.register_bits),
            address=store & ones(self.address_bits),
            word=store >> self.address_bits & ones(self.word_bits),
            take=store >> self.address_bits + self.word_bits,
        )


class Trace(NamedTuple):
    """One step of a batch of states. `addresses` and `words` are `[count, reads]`."""

    addresses: Tokens
    words: Tokens
    answers: Tokens


class MemoryMachine(StepMachine):
    """A machine on the memory loop.

    A step depends on only a few cells, so a *state* is a row of the registers and then the words
    that the step reads, in order. Where two reads have one address, the earlier word holds.
    """

    loop: ClassVar[MemoryLoop]
    reads: ClassVar[tuple[str, ...]]
    """The name of each read, in the order of the rule's reads and of the network's heads."""

    @abstractmethod
    def rule(self, registers: Bits, read: Read) -> Answer:
        """One step. It uses only the operators of `Bits`, so it can be compiled and proved too."""

    @abstractmethod
    def reaching(self, registers: int, cells: Mapping[int, int]) -> Witness:
        """A program that meets this state, or one as near to it as a program can."""

    @property
    def positions(self) -> int:
        return 1

    @property
    def vocabulary(self) -> int:
        return 1 << self.loop.register_bits

    def trace(self, states: Tokens) -> Trace:
        """What the step of each state reads, and its packed answer."""
        addresses: list[Tokens] = []
        words: list[Tokens] = []

        def read(address: Any) -> Tokens:
            word = states[:, 1 + len(words)]
            for earlier, its_word in zip(addresses, words, strict=True):
                word = np.where(address == earlier, its_word, word)
            addresses.append(address)
            words.append(word)
            return word

        answers = self.loop.pack(self.rule(states[:, 0], read))
        return Trace(np.stack(addresses, axis=1), np.stack(words, axis=1), answers)

    def step(self, states: Tokens) -> Tokens:
        """The packed answer of each state, as `[count, 1]`."""
        return self.trace(states).answers[:, None]

    def consistent(self, states: Tokens) -> Tokens:
        """These states, with equal words wherever two reads have one address."""
        return np.column_stack([states[:, 0], self.trace(states).words])

    def mutate(self, rng: np.random.Generator, states: Tokens) -> Tokens:
        loop, count = self.loop, len(states)
        # Flipping the same bits of several words keeps a long carry between them.
        changes = flips(rng, count, loop.word_bits)[:, None] * (rng.random(states.shape) < 0.4)
        changes[:, 0] = flips(rng, count, loop.register_bits) * (rng.random(count) < 0.4)
        changed = states ^ changes
        changed[:, 0] %= loop.limit
        return self.consistent(changed)
