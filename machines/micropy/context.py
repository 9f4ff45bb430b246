"""The interpreter's context. Its look-ups are those that the network's attention must learn."""

from collections.abc import Iterable
from copy import copy

from loopwire.machines.micropy import tokens as t

_CONTENTS = (t.VALUE, t.NODE, t.TAIL)
"""The kinds of token that can follow a key, as its value."""


class Context:
    """A context with an index, which records the two look-ups of each pass as hints for training.

    `frame_read` and `entry_read` are the positions that the look-ups found. One that finds nothing,
    or is not made, reads the START token at position 0. `sought` is what the second one looked for:
    a key, the numeral of a write, or 0 for nothing. `cached` counts the tokens whose keys and
    values are in the KV cache at the next pass.
    """

    def __init__(self, tokens: Iterable[int]) -> None:
        self.tokens = list(tokens)
        self.arrow = self.frame_read = self.entry_read = self.sought = self.cached = 0
        self._entries: dict[int, int] = {}
        self._writes: dict[int, int] = {}
        self._index(1)

    @property
    def uncached(self) -> int:
        """The passes that it takes to emit the next token."""
        return len(self.tokens) - self.cached

    def copy(self) -> "Context":
        twin = copy(self)
        twin.tokens, twin._entries = self.tokens.copy(), self._entries.copy()
        twin._writes = self._writes.copy()
        return twin

    def append(self, token: int) -> None:
        """Adds the token, or carries out PENCIL's reduction if it is [ret]."""
        self.cached = len(self.tokens)
        self.tokens.append(token)
        if token == t.RET:
            self.arrow, self.cached = 0, t.PENCIL.reduce(self.tokens)
        elif token == t.ARROW:
            self.arrow = self.cached
        # What follows the arrow is a copy, and look-ups are for the original.
        if not self.arrow:
            self._index(self.cached)

    def _index(self, start: int) -> None:
        """Erased entries stay in the index, so each find is checked against the tokens."""
        for position in range(start, len(self.tokens)):
            key, token = self.tokens[position - 1], self.tokens[position]
            if t.kind_of(token) in _CONTENTS:
                self._entries[key] = position
                if t.kind_of(key) >= t.CELL:
                    self._writes[t.numeral_of(token)] = position

    def _is_entry(self, position: int) -> bool:
        live = 0 < position < (self.arrow or len(self.tokens))
        return live and t.kind_of(self.tokens[position]) in _CONTENTS

    def header(self, depth: int) -> list[int]:
        """The four tokens after the [call] of a frame."""
        self.frame_read = position = self._entries[t.keyed(t.SLOT, t.HEADER, depth)]
        return self.tokens[position - 3 : position + 1]

    def before_arrow(self) -> list[int]:
        """The last three tokens before the arrow."""
        self.frame_read = self.arrow
        return self.tokens[self.arrow - 3 : self.arrow]

    def look_up(self, key: int) -> int:
        """The token that follows `key`, or START."""
        self.sought, position = key, self._entries.get(key, 0)
        found = self._is_entry(position) and self.tokens[position - 1] == key
        self.entry_read = position if found else 0
        return self.tokens[self.entry_read]

    def write(self, numeral: int) -> int:
        """The cell of the live write that has this number, or START."""
        self.sought, position = numeral, self._writes.get(numeral, 0)
        if self._is_entry(position):
            cell, value = self.tokens[position - 1 : position + 1]
            if t.kind_of(cell) >= t.CELL and t.numeral_of(value) == numeral:
                self.entry_read = position
                return cell
        return t.START
