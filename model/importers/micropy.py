"""The network of `loopwire train micropy`: a decoder with RMSNorm and ReLU.

Its first layer has rotary heads that share one key and value. Each later layer has one head
without positions, whose keys and values come from the first layer's output.
"""

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.micropy.machine import MicroPy
from loopwire.machines.micropy.tokens import KIND_SHIFT, VOCABULARY
from loopwire.model.fields import Argmax, Field, bit_fields, column_count
from loopwire.model.float_ops import Add, Attention, Embed, Norm, Rotate, Table
from loopwire.model.graph import Graph
from loopwire.model.importers.reader import Reader
from loopwire.model.op import TOKENS, Array

FIELDS = (*bit_fields(KIND_SHIFT), Field(size=VOCABULARY >> KIND_SHIFT, shift=KIND_SHIFT))
EPSILON = 1e-5


class _Reader(Reader):
    def __init__(self, tensors: dict[str, Array]) -> None:
        super().__init__(tensors)
        weight, bias = self.affine("embed", None, column_count(FIELDS))
        self.width = len(weight)
        self.stream = self.emit(
            Embed(name="embed", inputs=(TOKENS,), fields=FIELDS, weight=weight, bias=bias)
        )

    def norm(self, name: str) -> str:
        return self.emit(Norm(name=name, inputs=(self.stream,), center=False, epsilon=EPSILON))

    def project(self, name: str, source: str, rows: int | None = None) -> int:
        """Returns the width of the projection."""
        weight, bias = self.affine(name, rows, self.width)
        self.linear(name, source, weight, bias)
        return len(weight)

    def add(self, name: str, source: str, columns: int) -> None:
        self.linear(name, source, *self.affine(name, self.width, columns))
        self.stream = self.emit(Add(name=f"{name}.add", inputs=(self.stream, name)))

    def rotate(self, source: str, angles: Array, heads: int) -> str:
        pairs = angles.shape[1]
        cos, sin = (np.tile(f(angles), 2 * heads).astype(np.float32) for f in (np.cos, np.sin))
        sign = np.tile(np.repeat(np.float32([-1, 1]), pairs), heads)
        partner = np.arange(len(sign)) - pairs * sign.astype(np.int64)
        name = f"{source}.rotate"
        return self.emit(
            Rotate(name=name, inputs=(source,), partner=partner, cos=cos, sin=sin * sign)
        )

    def layer(self, name: str, source: str, memory: str, angles: Array | None) -> int:
        """Returns the number of heads."""
        query, key, value = (f"{name}.{part}" for part in ("query", "key", "value"))
        key_width = self.project(key, memory, None if angles is None else 2 * angles.shape[1])
        heads = max(1, self.project(query, source) // key_width)
        if angles is not None:
            query, key = self.rotate(query, angles, heads), self.rotate(key, angles, 1)
        mixed_width = heads * self.project(value, memory)
        parts = query, key, value
        attention = Attention(
            name=f"{name}.attn", inputs=parts, heads=heads, kv_heads=1, causal=True, scale=1.0
        )
        self.add(f"{name}.out", self.emit(attention), mixed_width)
        hidden = self.project(f"{name}.up", self.norm(f"{name}.norm2"))
        active = self.emit(Table(name=f"{name}.relu", inputs=(f"{name}.up",), function="relu"))
        self.add(f"{name}.down", active, hidden)
        return heads


def build_micropy_graph(tensors: dict[str, Array], machine: MicroPy, heads: int | None) -> Graph:
    reader = _Reader(tensors)
    angles = np.outer(np.arange(machine.positions), reader.take("frequencies", None))
    normed = reader.norm("layers.0.norm1")
    if heads not in (None, found := reader.layer("layers.0", normed, normed, angles)):
        raise LoopwireError(f"its first layer has {found} heads, but {heads} were given")
    memory, number = "layers.1.norm1", 1
    while f"layers.{number}.query.weight" in reader.unread:
        reader.layer(f"layers.{number}", reader.norm(f"layers.{number}.norm1"), memory, None)
        number += 1
    reader.project("head", reader.norm("final_norm"), column_count(FIELDS))
    reader.emit(Argmax(name="argmax", inputs=("head",), fields=FIELDS))
    return Graph(positions=machine.positions, vocabulary=VOCABULARY, ops=reader.finish())
