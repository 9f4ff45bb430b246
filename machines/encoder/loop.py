"""The stream loop: inputs go in, outputs come out, and nothing is fed back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Loop, Tokens

WORD_BITS = 16
VALUE_BITS = WORD_BITS - 1
LAST = 1 << VALUE_BITS
"""Set in the word that ends an input or an output, as AXI4-Stream's TLAST is."""


class Batch(NamedTuple):
    """Inputs as `[count, rows, features]`, and how many of each one's rows are not padding."""

    rows: NDArray[Any]
    lengths: Tokens

    def part(self, chosen: Any) -> "Batch":
        return Batch(self.rows[chosen], self.lengths[chosen])


def stride(width: int) -> int:
    """How many words a row takes. With a power of two, an address splits into row and column."""
    return 1 << (width - 1).bit_length()


def _words(rows: Tokens, lengths: Tokens) -> Tokens:
    """The rows that are not padding, as one stream, with `LAST` set at the end of each input."""
    count, height, width = rows.shape
    words = np.zeros((count, height, stride(width)), np.int64)
    words[..., :width] = rows.astype(np.int64) % LAST
    words[np.arange(count), lengths - 1, width - 1] |= LAST
    return np.ravel(words[np.arange(height) < lengths[:, None]])


def _signed(words: Tokens) -> Tokens:
    return (words + LAST // 2) % LAST - LAST // 2


@dataclass(frozen=True, kw_only=True)
class StreamLoop(Loop):
    """A pass is one input, of `rows` rows with `features` numbers each.

    Between a host and a back end, the tokens are a batch of inputs as words, and a run replaces
    them by their outputs.
    """

    protocol = 6
    holds = "batch"
    feeds_back = False

    rows: int
    features: int
    output_rows: int
    outputs: int
    """The width of an output row."""
    leading: int = 0
    """How many blank rows the network has before those of the input, for its class tokens."""
    padded: bool = False
    """Whether an input may end early. Attention then leaves out the rows that it lacks."""
    takes_ids: bool = False
    layout: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The fields of the machine that tell how rows are made from a module's input."""

    @property
    def input_words(self) -> int:
        return self.rows * stride(self.features)

    @property
    def output_words(self) -> int:
        return self.output_rows * stride(self.outputs)

    def lengths(self, positions: int, capacity: int) -> range:
        return range(1, capacity + 1)

    def require_tokens(self, tokens: Tokens, lengths: range, vocabulary: int) -> None:
        super().require_tokens(tokens, lengths, 1 << WORD_BITS)
        self.unpack_inputs(tokens)

    def pack_inputs(self, batch: Batch) -> Tokens:
        return _words(*batch)

    def unpack_inputs(self, tokens: Tokens) -> Batch:
        words = np.resize(tokens, (-(-len(tokens) // stride(self.features)), stride(self.features)))
        ends = np.flatnonzero(words[:, self.features - 1] & LAST) + 1
        lengths = np.diff(ends, prepend=0)
        allowed = lengths <= self.rows if self.padded else lengths == self.rows
        if not allowed.all() or lengths.sum() * words.shape[1] != len(tokens):
            raise LoopwireError(f"the words are not whole inputs of {self.rows:,} rows")
        rows = np.zeros((len(lengths), self.rows, self.features), np.int64)
        values = words % LAST if self.takes_ids else _signed(words)
        rows[np.arange(self.rows) < lengths[:, None]] = values[:, : self.features]
        return Batch(rows, lengths)

    def pack_outputs(self, outputs: Tokens) -> Tokens:
        return _words(outputs, np.full(len(outputs), self.output_rows))

    def unpack_outputs(self, tokens: Tokens) -> Tokens:
        rows = tokens.reshape(-1, self.output_rows, stride(self.outputs))
        return _signed(rows[..., : self.outputs])
