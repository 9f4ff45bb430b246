"""A loop is all that lies outside the network: storage, feedback and the stop test.

It is described here as data. `hdl` builds a circuit from that description and `sim` a back end,
and the core's ports and the link's messages follow from it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.errors import LoopwireError
from loopwire.machines.wording import from_to

Tokens = NDArray[np.int64]
"""Token ids. In a batch, the last axis is the position."""


@dataclass(frozen=True, kw_only=True)
class Loop:
    """Each kind of loop is a subclass. Its fields hold the constants that a machine gives it."""

    protocol: ClassVar[int]
    """The version of the link's protocol that a board with this loop speaks."""
    holds: ClassVar[str]
    """The word in messages for the tokens that the loop stores, such as "queue"."""
    has_length: ClassVar[bool] = True
    """Whether the number of stored tokens can change during a run."""
    caches: ClassVar[bool] = False
    """Whether a pass computes one row of a causal graph, and keeps its keys and values."""
    feeds_back: ClassVar[bool] = True
    """Whether the next run can go on from the tokens that a run leaves."""
    overlaps: ClassVar[bool] = False
    """Whether a pass can start before the previous one has ended."""
    flags: ClassVar[tuple[str, ...]] = ()
    """What can end a run besides a halt. Each is an output of the core."""
    settings: ClassVar[Mapping[str, int]] = {}
    """The inputs that the core reads at the start of a run, with the bits of each."""
    token_settings: ClassVar[tuple[str, ...]] = ()
    """Those settings that are tokens. Their ports are only as wide as a token."""
    pass_bits: ClassVar[int] = 32
    """The width of the core's count of passes."""

    @property
    def has_port(self) -> bool:
        """Whether the core takes and sends bytes by itself."""
        return False

    def lengths(self, positions: int, capacity: int) -> range:
        """How many tokens a run can start from, if a pass reads `positions` of them."""
        return range(1 if self.caches else positions, capacity + 1)

    def require_tokens(self, tokens: Tokens, lengths: range, vocabulary: int) -> None:
        if len(tokens) not in lengths:
            wanted = from_to(lengths)
            raise LoopwireError(f"the {self.holds} holds {wanted} tokens, not {len(tokens):,}")
        if (strangers := tokens[(tokens < 0) | (tokens >= vocabulary)]).size:
            raise LoopwireError(f"token {strangers[0]} is outside the vocabulary of {vocabulary:,}")

    @classmethod
    def complete(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Every setting of the loop, with 0 for those that are not given."""
        for name, value in settings.items():
            if name not in cls.settings:
                raise LoopwireError(f"this loop has no setting {name!r}")
            if not 0 <= value < 1 << cls.settings[name]:
                raise LoopwireError(f"{name} {value} does not fit in {cls.settings[name]} bits")
        return {name: int(settings.get(name, 0)) for name in cls.settings}


@dataclass(frozen=True)
class Outcome:
    """Where a run of a loop ended. With no halt and no flag, it ran out of passes.

    It unpacks as `tokens, passes, halted, cycles`.
    """

    tokens: Tokens
    passes: int
    halted: bool = False
    cycles: int | None = None
    """The clocks that hardware spent on the passes."""
    flags: frozenset[str] = frozenset()
    """Those of the loop's flags that are set."""
    trail: Tokens | None = None
    """What each pass gave (a state, a token or an answer), if the back end records that."""
    evaluated: int | None = None
    """How many passes the network computed, if the back end reuses answers for the others."""
    output: bytes = b""
    """What a loop with a port sent."""
    taken: int = 0
    """How many bytes of its input such a loop took."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.tokens, self.passes, self.halted, self.cycles))

    @property
    def full(self) -> bool:
        return "full" in self.flags


def flagged(**flags: object) -> frozenset[str]:
    """The names of the keyword arguments that are true."""
    return frozenset(name for name, value in flags.items() if value)
