"""How large a network `loopwire train` takes on."""

from collections.abc import Iterable

from loopwire.machines.errors import LoopwireError

MAX_WIDTH = 1024
MAX_HIDDEN = 8192
MAX_LAYERS = 64


def require_within(what: str, numbers: Iterable[int], least: int, most: int) -> None:
    for number in numbers:
        if not least <= number <= most:
            raise LoopwireError(f"{what} is from {least} to {most:,}, not {number}")
