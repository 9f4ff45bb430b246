"""The live view of a run on a terminal."""

from typing import TYPE_CHECKING

from loopwire.sim.observer import Observer

if TYPE_CHECKING:
    from loopwire.machines.run import Frame


class LiveView(Observer):
    """Keeps the newest frame. The display asks for its lines a few times a second."""

    def __init__(self) -> None:
        self._frame: Frame | None = None
        self._drawn: tuple[Frame | None, list[str]] = None, []

    def see(self, frame: "Frame") -> None:
        self._frame = frame

    def lines(self, width: int) -> list[str]:
        # Reading a long tape is slow, so each frame is read once.
        if (frame := self._frame) and frame is not self._drawn[0]:
            self._drawn = frame, frame.lines(width)
        return self._drawn[1]
