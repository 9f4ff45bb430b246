"""Where a program's input comes from, and where its output goes as it is printed."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from loopwire.machines.errors import LoopwireError


def as_bytes(text: object) -> bytes:
    """A program's input. Text is encoded as a command line would be."""
    if not isinstance(text, str | bytes | bytearray):
        raise LoopwireError(f"a program's input is text or bytes, not {type(text).__name__}")
    return os.fsencode(text) if isinstance(text, str) else bytes(text)


@dataclass(frozen=True)
class Terminal:
    read_byte: Callable[[], int | None] = lambda: None
    """Waits for the next byte. Returns None at the end of the input."""
    write: Callable[[bytes], object] = lambda printed: None
    read_some: Callable[[], bytes] | None = None
    """Waits for the next byte, and returns it with any others that have arrived."""

    def read(self) -> bytes:
        """At least one byte, unless the input has ended."""
        if self.read_some:
            return self.read_some()
        return b"" if (byte := self.read_byte()) is None else bytes([byte])

    def typing(self, text: str | bytes | None) -> "Terminal":
        """The same terminal with this as its whole input, if any is given."""
        if text is None:
            return self
        given = iter(as_bytes(text))
        return replace(self, read_byte=lambda: next(given, None), read_some=None)


NO_TERMINAL = Terminal()
