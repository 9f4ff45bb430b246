"""Machines of the user's own, which a model file can hold without any of their code."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from reprlib import repr as brief
from typing import Any, cast

import numpy as np

from loopwire.machines.custom.base import OwnMachine, as_tokens
from loopwire.machines.errors import LoopwireError
from loopwire.machines.lag.loop import Emission, Spelling
from loopwire.machines.lag.machine import RuledLagMachine
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Guard
from loopwire.machines.networks import Networks
from loopwire.machines.referee import Referee
from loopwire.machines.state.machine import StateMachine
from loopwire.machines.state.referee import StateRun
from loopwire.machines.user_code import blamed, definition_line


@dataclass(frozen=True, kw_only=True)
class Custom(OwnMachine, StateMachine):
    """A machine on the state loop. Subclass it with `advance(state)`, which returns the next
    state, and with `encode` and `decode` unless a state is its tokens."""

    name = "custom"

    guards: tuple[Guard, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        guards = tuple(each if isinstance(each, Guard) else Guard(**each) for each in self.guards)
        object.__setattr__(self, "guards", guards)
        reach = 0
        for guard in guards:
            last = guard.position + reach * guard.indirect
            inside = guard.position >= 0 and last < self.positions
            if not (inside and 0 < guard.limit <= self.vocabulary):
                raise LoopwireError(f"{guard} does not fit the machine's positions and tokens")
            reach = reach if guard.indirect else guard.limit - 1

    def encode(self, state: Any) -> Sequence[int]:
        return cast(Sequence[int], state)

    def decode(self, tokens: Sequence[int]) -> Any:
        return tuple(tokens)

    def tokens_of(self, state: Any, made_by: object = None) -> Tokens:
        encoded = self.encode(state)
        if (tokens := as_tokens(encoded, (self.positions,), self.vocabulary)) is None:
            raise LoopwireError(
                f"{definition_line(self.encode) or definition_line(made_by)}the state "
                f"{brief(state)} is encoded as {brief(encoded)}, not as {self.form}"
            )
        return tokens

    def successor(self, tokens: list[int]) -> Tokens:
        assert self.advance
        return self.tokens_of(self.advance(self.decode(tokens)), self.advance)

    def running(self, states: Tokens) -> np.ndarray:
        return self.loop.running(states)

    def referee(self, program: Any, networks: Networks) -> Referee[StateRun]:
        """A program is a state that `encode` takes, or the `Path` of a file of token ids."""

        def decode(tokens: Sequence[int]) -> Any:
            with blamed(f"decoding {brief(tokens)}"):
                return self.decode(tokens)

        has_codec = type(self).encode is not Custom.encode
        if not isinstance(program, Path if has_codec else Path | str):
            with blamed(f"encoding {brief(program)}"):
                program = self.tokens_of(program)
        referee = super().referee(program, networks)
        referee.run.decode = decode
        return referee


@dataclass(frozen=True, kw_only=True)
class CustomLag(OwnMachine, RuledLagMachine):
    """A machine on the lag loop. Subclass it with `advance(window)`, which takes a tuple of the
    `positions` oldest tokens and returns the answer, a token.

    A pass drops the oldest token and appends the answer. `words` lists the answers that append
    something else, each with its tokens. An answer with no tokens halts.
    """

    name = "custom-lag"

    words: Any = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        words = tuple(sorted((code, tuple(word)) for code, word in dict(self.words).items()))
        object.__setattr__(self, "words", words)
        for answer, word in words:
            if not all(type(t) is int and 0 <= t < self.vocabulary for t in (answer, *word)):
                raise LoopwireError(
                    f"the answer {answer!r} and its word {list(word)} are not all tokens from 0 "
                    f"to {self.vocabulary - 1}"
                )

    @property
    def emissions(self) -> tuple[Emission, ...]:
        whole = (1 << (self.vocabulary - 1).bit_length()) - 1
        listed = (Emission.only(answer, self.vocabulary, word) for answer, word in self.words)
        return *listed, Emission(mask=0, code=0, tokens=(Spelling(keep=whole),))

    def successor(self, tokens: list[int]) -> Tokens:
        assert self.advance
        answer = self.advance(tuple(tokens))
        if as_tokens(answer, (), self.vocabulary) is None:
            raise LoopwireError(
                f"{definition_line(self.advance)}the answer to {brief(tokens)} is {brief(answer)}, "
                f"not a token from 0 to {self.vocabulary - 1}"
            )
        return np.array([*tokens[:-1], answer], np.int64)
