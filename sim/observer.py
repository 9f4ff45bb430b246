"""Looking on at a run. A frame holds what the back end gave, and is never changed afterwards."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from loopwire.machines.machine import Tokens

if TYPE_CHECKING:
    from loopwire.machines.micropy.prompt import Prompt
    from loopwire.sim.lag_lockstep import Referee


class StateFrame(NamedTuple):
    """Of SUBLEQ or a custom machine. `printed` counts the bytes of output so far."""

    step: int
    tokens: Tokens
    before: Tokens
    wanted: Tokens
    trap: bool = False
    printed: int = 0


class QueueFrame(NamedTuple):
    """`position` is the head's distance from where it started, if that is known."""

    step: int
    tokens: Tokens
    passes: int
    halted: bool
    position: int | None
    referee: "Referee"


class TextFrame(NamedTuple):
    """The last `step` tokens were generated."""

    step: int
    tokens: tuple[int, ...]


class StackFrame(NamedTuple):
    """Of MicroPy. A wrong step's `completion` ends before the wrong token."""

    step: int
    tokens: tuple[int, ...]
    before: tuple[int, ...]
    completion: tuple[int, ...]
    prompt: "Prompt"


Frame = StateFrame | QueueFrame | TextFrame | StackFrame
"""`tokens` is the state after `step` steps. Step 0 is the start."""


class Observer(ABC):
    @abstractmethod
    def see(self, frame: Frame) -> None:
        """Called each time that the check has read the back end's state."""

    def stretch(self, step: int, longest: int) -> int:
        """For how many steps after `step` a back end may run unseen, of the `longest` it would."""
        return longest
