"""Machines whose transcript is a queue: a pass reads its old end and appends at its new end."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from loopwire.machines.machine import Machine


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """The token `answer & keep | constant`."""

    keep: int = 0
    constant: int = 0


@dataclass(frozen=True, kw_only=True)
class Emission:
    """An answer with `answer & mask == code` appends these tokens. With none, it halts."""

    mask: int
    code: int
    tokens: tuple[Spelling, ...]


@runtime_checkable
class LagMachine(Machine, Protocol):
    """A state is a window of the oldest tokens; `step` puts the answer in its last position.

    A pass drops the oldest token and appends what the answer spells. A halting pass counts, and
    leaves the queue as it was.
    """

    @property
    def emissions(self) -> tuple[Emission, ...]:
        """How answers become tokens, as data for the hardware loop. The first match holds."""
