"""Following a run through its *frames*, which are snapshots of the back end's state."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from loopwire.machines.run import Frame


class Observer(ABC):
    @abstractmethod
    def see(self, frame: "Frame") -> None:
        """Called each time that the check has read the back end's state."""

    def stretch(self, step: int, longest: int) -> int:
        """How many steps a back end may take after `step` before the observer must see it again.
        The back end would take `longest`."""
        return longest


class Observers(Observer):
    """Several observers of one run."""

    def __init__(self, *observers: Observer) -> None:
        self._observers = observers

    def see(self, frame: "Frame") -> None:
        for each in self._observers:
            each.see(frame)

    def stretch(self, step: int, longest: int) -> int:
        return min(each.stretch(step, longest) for each in self._observers)
