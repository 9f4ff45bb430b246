"""The small-step interpreter: a run, as the tokens that a network should emit."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from loopwire.machines.errors import LoopwireError
from loopwire.machines.micropy import tokens as t
from loopwire.machines.micropy.context import Context
from loopwire.machines.micropy.language import Evaluation
from loopwire.machines.micropy.prompt import MAX_VERSIONS, Prompt
from loopwire.machines.micropy.rules import next_token

MAX_DEPTH = MAX_WRITES = len(t.NUMERALS) - 1


class PastLimit(LoopwireError):
    """The program needs more than the context or the numerals hold."""


class Step(NamedTuple):
    """The context before a step, and the tokens that it emits, which end in [ret] or [halt]."""

    prompt: tuple[int, ...]
    completion: tuple[int, ...]


class Interpreter:
    """`positions` is the most tokens that the context may hold, the newest included."""

    def __init__(self, prompt: Prompt, positions: int) -> None:
        if len(prompt.tokens) >= positions:
            raise PastLimit(
                f"the program's definitions and facts take {len(prompt.tokens):,} tokens; "
                f"the context holds {positions:,}"
            )
        self.prompt, self.context, self.positions = prompt, Context(prompt.tokens), positions
        self.passes = 0
        """The passes that a network would have taken so far."""
        first_frame, no_writes = prompt.tokens[-2:]
        self._first_frame, self._no_writes = first_frame, t.numeral_of(no_writes)

    @property
    def halted(self) -> bool:
        return self.context.tokens[-1] == t.HALT

    def copy(self) -> "Interpreter":
        twin = copy(self)
        twin.context = self.context.copy()
        return twin

    def outcome(self) -> Evaluation:
        return self.prompt.outcome(self.context.tokens)

    def emit(self) -> int:
        """Add the next token to the context, and return it."""
        context = self.context
        context.entry_read = context.sought = 0
        token = next_token(context)
        if len(context.tokens) == self.positions:
            raise PastLimit(f"the stack grows past the context of {self.positions:,} tokens")
        if token == self._first_frame:
            raise PastLimit(f"the stack grows past {MAX_DEPTH} frames, which is the limit")
        if t.kind_of(token) == t.VALUE and t.kind_of(cell := context.tokens[-1]) >= t.CELL:
            self._require_room(cell, token)
        self.passes += context.uncached
        context.append(token)
        return token

    def _require_room(self, cell: int, written: int) -> None:
        if t.numeral_of(written) == self._no_writes:
            raise PastLimit(
                f"the program has more than {MAX_WRITES} live writes, which is the limit"
            )
        if t.numeral_of(cell) == t.NUMERALS[MAX_VERSIONS]:
            raise PastLimit(
                f"an attribute gets more than {MAX_VERSIONS} values, which is the limit"
            )

    def steps(self) -> Iterator[Step]:
        """Each step in turn, until the program halts."""
        while not self.halted:
            prompt, completion = tuple(self.context.tokens), [self.emit()]
            while completion[-1] not in (t.RET, t.HALT):
                completion.append(self.emit())
            yield Step(prompt, tuple(completion))
