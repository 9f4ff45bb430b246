"""The SUBLEQ transition over token states `[pc, mem[0], mem[1], ...]`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Guard, Witness
from loopwire.machines.networks import Networks
from loopwire.machines.state.machine import StateMachine
from loopwire.machines.subleq.bystanders import climb_bystanders
from loopwire.machines.subleq.execution import describe, position_name, require_pc
from loopwire.machines.subleq.mutation import mutate_states
from loopwire.machines.subleq.program import LARGER, bundled_programs, load_program
from loopwire.machines.subleq.referee import SubleqReferee
from loopwire.machines.subleq.sampler import sample_states
from loopwire.machines.subleq.source import Memory
from loopwire.machines.subleq.sweeps import address_sweep, operand_sweep
from loopwire.machines.subleq.word import VOCABULARY, WORD_MAX, WORD_MIN, to_token, to_word
from loopwire.machines.sweep import Sweep
from loopwire.machines.terminal import NO_TERMINAL, Terminal

MIN_CELLS = 3
MAX_CELLS = WORD_MAX
"""Falling off the last instruction leaves `pc == cells`, which must still be a word."""

_WORDS = to_word(np.arange(VOCABULARY))
_DIFFERENCES = _WORDS[:, None] - _WORDS


def _outcomes(results: Tokens) -> tuple[Tokens, Tokens]:
    """The result's token and whether it branches, indexed by the tokens of mem[b] and mem[a].

    One look-up is cheaper than the chain of array operations that it replaces, which matters when
    a program runs one state at a time.
    """
    return to_token(results), (results <= 0).astype(np.int64)


@dataclass(frozen=True)
class Subleq(StateMachine):
    """`cells` signed bytes and a program counter, with saturating subtraction."""

    cells: int = 32

    name = "subleq"
    examples = staticmethod(bundled_programs)
    steps_are = "instructions"
    vocabulary = VOCABULARY
    saturates: ClassVar[bool] = True
    _OUTCOMES: ClassVar = _outcomes(_DIFFERENCES.clip(WORD_MIN, WORD_MAX))

    def __post_init__(self) -> None:
        if not isinstance(self.cells, int) or not MIN_CELLS <= self.cells <= MAX_CELLS:
            raise LoopwireError(
                f"a SUBLEQ machine has {MIN_CELLS} to {MAX_CELLS} cells, not {self.cells!r}"
            )

    @classmethod
    def sized(cls, positions: int) -> Self:
        return cls(positions - 1)

    @property
    def positions(self) -> int:
        return self.cells + 1

    @property
    def memory(self) -> Memory:
        return Memory(cells=self.cells, words=range(WORD_MIN, WORD_MAX + 1), advice=LARGER)

    @property
    def cell_positions(self) -> range:
        return range(1, self.positions)

    @property
    def guards(self) -> tuple[Guard, ...]:
        """pc, a and b must lie in memory. A negative word is a large token, so it fails too."""
        return (
            Guard(position=0, limit=self.cells - 2),
            Guard(position=1, limit=self.cells, indirect=True),
            Guard(position=2, limit=self.cells, indirect=True),
        )

    def step(self, states: Tokens) -> Tokens:
        """The successor of each state, in any batch shape. Every state must be running."""
        successors = states.astype(np.int64, order="C")
        tokens = successors.reshape(-1)
        # A lone state is indexed with scalars, which NumPy does several times faster.
        start = 0 if states.ndim == 1 else np.arange(0, tokens.size, self.positions)
        memory = start + 1
        pc = tokens[start]
        instruction = memory + pc
        source = memory + tokens[instruction]
        target = memory + tokens[instruction + 1]
        operands = tokens[target], tokens[source]
        results, branches = self._OUTCOMES
        tokens[start] = np.where(branches[operands], tokens[instruction + 2], pc + 3)
        tokens[target] = results[operands]
        return successors

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        return sample_states(rng, count, self.cells)

    def mutate(self, rng: np.random.Generator, states: Tokens) -> Tokens:
        return mutate_states(rng, states)

    climb_bystanders = staticmethod(climb_bystanders)

    def sweeps(self) -> tuple[Sweep, ...]:
        return operand_sweep(self.cells), address_sweep(self.cells)

    def witness(self, state: Tokens, decided: Tokens) -> Witness:
        memory, pc = self.decode(state)
        wrong, cells = describe(state, self.step(state[None])[0], decided), map(str, memory)
        text = f"# Run this with --pc {pc}.\n# {wrong}\n{' '.join(cells)}\n"
        return Witness("sq", text, {"pc": pc})

    def referee_from(
        self, state: Tokens, networks: Networks, terminal: Terminal = NO_TERMINAL
    ) -> SubleqReferee:
        def step(states: Tokens) -> Tokens:
            return self.step(states[0])[None]

        return SubleqReferee(state, step, self.halted, terminal, saturates=self.saturates)

    def referee(
        self,
        program: str | Path,
        networks: Networks,
        *,
        pc: int = 0,
        input: str | bytes | None = None,
        terminal: Terminal = NO_TERMINAL,
    ) -> SubleqReferee:
        """`pc` is the first instruction's address. The program reads `input`, if that is given."""
        pc = require_pc(pc, self.cells)
        state = self.encode(load_program(program, self.memory), pc)
        return self.referee_from(state, networks, terminal.typing(input))

    def encode(self, memory: Sequence[int], pc: int) -> Tokens:
        """The state with this memory and program counter. Cells not given are 0."""
        if len(memory) > self.cells:
            raise LoopwireError(f"{len(memory)} values do not fit in {self.cells} cells")
        words = [pc, *memory]
        for position, word in enumerate(words):
            if not WORD_MIN <= word <= WORD_MAX:
                raise LoopwireError(
                    f"{position_name(position)} is {word}, "
                    f"outside the word ({WORD_MIN} to {WORD_MAX})"
                )
        state = np.zeros(self.positions, dtype=np.int64)
        state[: len(words)] = words
        return to_token(state)

    def decode(self, state: Tokens) -> tuple[list[int], int]:
        """The memory and the program counter of one state."""
        pc, *memory = to_word(state.astype(np.int64)).tolist()
        return memory, pc

    def halted(self, state: Tokens) -> bool:
        """The guards' test, but faster on a single state. Input and output stop the loop too."""
        pc = state.item(0)
        return pc >= self.cells - 2 or max(state.item(pc + 1), state.item(pc + 2)) >= self.cells


@dataclass(frozen=True)
class WrappingSubleq(Subleq):
    """The classic machine, whose subtraction wraps around."""

    name = "subleq-wrap"
    saturates: ClassVar[bool] = False
    _OUTCOMES: ClassVar = _outcomes(to_word(to_token(_DIFFERENCES)))
