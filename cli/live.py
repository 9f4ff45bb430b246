"""A run's state as a few lines under the progress line, on a terminal."""

from loopwire.cli.results import memory_lines
from loopwire.machines.micropy.spelling import Speller
from loopwire.machines.subleq.word import to_word
from loopwire.model.model import Model
from loopwire.report.text_view import token_speller
from loopwire.sim.observer import Frame, Observer, QueueFrame, StackFrame, StateFrame, TextFrame

_WIDE = 84
_LAST_TOKENS = 64


def _memory(frame: StateFrame, width: int) -> list[str]:
    pc, *memory = to_word(frame.tokens).tolist()
    return memory_lines(memory, pc, narrow=width < _WIDE)


def _tape(frame: QueueFrame, width: int) -> list[str]:
    referee = frame.referee
    state, tape, head = referee.read(frame.tokens, halted=frame.halted)
    cells, blank, gap = referee.cells(tape), referee.blank or "", "" if referee.blank else " "
    near = range(head - width, head + width + 1)
    shown = [cells[place] if 0 <= place < len(cells) else blank for place in near]
    left, right = gap.join(shown[:width]), gap.join(shown[width + 1 :])
    line = f"{left[-(width // 2) :]}[{shown[width]}]{right}"
    return [f"state {state}, after {frame.passes:,} passes", line]


def _ending(words: list[str], gap: str, width: int) -> str:
    return gap.join(words).replace("\n", " ")[-width:]


class LiveView(Observer):
    """It only notes the newest frame. The display asks for its lines a few times a second."""

    def __init__(self, model: Model, also: Observer | None = None) -> None:
        self._also, self._spell = also, token_speller(model)
        self._frame: Frame | None = None
        self._drawn: tuple[Frame | None, list[str]] = None, []

    def see(self, frame: Frame) -> None:
        self._frame = frame
        if self._also:
            self._also.see(frame)

    def stretch(self, step: int, longest: int) -> int:
        return self._also.stretch(step, longest) if self._also else longest

    def lines(self, width: int) -> list[str]:
        # Reading a long tape is slow, so each frame is read once.
        if (frame := self._frame) is not self._drawn[0]:
            self._drawn = frame, self._describe(frame, width)
        return self._drawn[1]

    def _describe(self, frame: Frame | None, width: int) -> list[str]:
        match frame:
            case StateFrame():
                return _memory(frame, width)
            case QueueFrame():
                return _tape(frame, width)
            case TextFrame():
                words = list(map(self._spell or str, frame.tokens[-_LAST_TOKENS:]))
                return [f"{frame.step:,} generated", _ending(words, " " * (not self._spell), width)]
            case StackFrame():
                spell = Speller(frame.prompt).context
                stack, done = spell(frame.tokens[-_LAST_TOKENS:]), spell(frame.completion)
                size = f"{len(frame.tokens):,} tokens of context"
                return [size, _ending(stack, " ", width), _ending(done, " ", width)]
        return []
