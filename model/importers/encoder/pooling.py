"""Every way of pooling rows, written as attention, so that the engines need no further op.

A pooled value has the same row at every position, and only the last one is ever computed.
"""

import numpy as np

from loopwire.model.float_ops import Attention, Input, Linear
from loopwire.model.importers.exported.builder import Builder
from loopwire.model.op import Array

_SHARP = 16.0
"""The attention scale. With queries and keys of ±1, a key that does not match weighs exp(-32) at
most."""
_SHARPEST = 1e6
"""The attention scale for max pooling. The result is then within 1e-6 of the true maximum."""


class Pooler:
    """Each method takes the name of a value, and gives the name of the pooled one."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._known: dict[tuple[str, bytes, bytes], str] = {}

    def _constant(self, source: str, values: Array) -> str:
        weight = np.zeros((values.shape[-1], self._builder.widths[source]), np.float32)
        bias = values[0] if (values == values[0]).all() else values
        return self._builder.emit(Linear, len(weight), source, weight=weight, bias=bias)

    def _fixed(self, source: str, queries: Array, keys: Array) -> str:
        """Attention with a constant query for each head, and a constant key for each position."""
        builder, identity = self._builder, (source, queries.tobytes(), keys.tobytes())
        if identity not in self._known:
            heads, width = len(queries), builder.widths[source]
            if isinstance(builder.ops[source], Input):
                source = builder.emit(Linear, width, source, weight=np.eye(width, dtype=np.float32))
            query = self._constant(source, queries.reshape(1, -1).astype(np.float32))
            inputs = query, self._constant(source, keys.astype(np.float32)), source
            self._known[identity] = builder.emit(
                Attention, heads * width, *inputs, heads=heads, kv_heads=1, scale=_SHARP
            )
        return self._known[identity]

    def mean(self, source: str, chosen: Array) -> str:
        """The mean over the positions at which `chosen` is true. With just one, it picks that
        row."""
        return self._fixed(source, np.ones((1, 1)), np.where(chosen, 1.0, -1.0)[:, None])

    def flatten(self, source: str, positions: int) -> str:
        """All rows side by side. Head `n` picks row `n`: its query and that row's key are both `n`
        in binary."""
        bits = np.arange(positions)[:, None] >> np.arange(max(1, (positions - 1).bit_length())) & 1
        return self._fixed(source, 2.0 * bits - 1, 2.0 * bits - 1)

    def maximum(self, source: str) -> str:
        """The maximum of each column. Each has its own head, and is both its key and its value."""
        width = self._builder.widths[source]
        inputs = self._constant(source, np.ones((1, width), np.float32)), source, source
        sizes = {"heads": width, "kv_heads": width}
        return self._builder.emit(Attention, width, *inputs, **sizes, scale=_SHARPEST)
