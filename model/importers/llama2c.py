"""A checkpoint of karpathy/llama2.c: seven sizes as int32, and then float32 tensors."""

import math
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.source import within
from loopwire.machines.text.machine import Text
from loopwire.model.fields import Argmax, Field
from loopwire.model.float_ops import Add, Attention, Embed, Multiply, Norm, Rotate, Table
from loopwire.model.graph import MAX_OPS, Graph
from loopwire.model.importers.checkpoint import first_bytes, require_finite, require_parameter_count
from loopwire.model.importers.reader import Reader
from loopwire.model.op import TOKENS, Array

DELIMITER = 1
"""The token that starts a text. These models are trained to give it again where the text ends."""

_HEADER = struct.Struct("<7i")
_LATER_VERSIONS = b"24ka"
_ROTARY_BASE = 10000.0
_MAX_SIZE = 1 << 20


class Header(NamedTuple):
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int
    """The number of tokens. It is negated if the output head is not tied to the embedding."""
    context: int

    @property
    def is_plausible(self) -> bool:
        sizes = self._replace(vocabulary=abs(self.vocabulary))
        in_range = all(0 < size <= _MAX_SIZE for size in sizes) and self.layers <= MAX_OPS
        return in_range and self.width % (2 * self.heads) == 0 and self.heads % self.kv_heads == 0

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The tensors in the file's order. Not even llama2.c still reads `angles`."""
        width, hidden, layers, heads, kv_heads, vocabulary, context = self
        shared = width // heads * kv_heads
        return {
            "embed": (abs(vocabulary), width),
            "attention_norm": (layers, width),
            "wq": (layers, width, width),
            "wk": (layers, shared, width),
            "wv": (layers, shared, width),
            "wo": (layers, width, width),
            "ffn_norm": (layers, width),
            "w1": (layers, hidden, width),
            "w2": (layers, width, hidden),
            "w3": (layers, hidden, width),
            "norm": (width,),
            "angles": (context, width // heads),
            **({"output": (-vocabulary, width)} if vocabulary < 0 else {}),
        }


def read_header(path: Path) -> Header | None:
    """None unless the file starts as a llama2.c checkpoint does."""
    with within(path):
        start = first_bytes(path, _HEADER.size)
    if start.startswith(_LATER_VERSIONS):
        raise LoopwireError(
            f"{path}: of llama2.c's formats, only the first is read; export it with --version 0"
        )
    header = Header(*_HEADER.unpack(start.ljust(_HEADER.size, b"\0")))
    return header if header.is_plausible else None


def _read_tensors(path: Path, header: Header) -> dict[str, Array]:
    counts = [math.prod(shape) for shape in header.shapes.values()]
    require_parameter_count(sum(counts))
    if (size := path.stat().st_size) != (wanted := _HEADER.size + 4 * sum(counts)):
        raise LoopwireError(
            f"its llama2.c header calls for {wanted:,} bytes, and the file has {size:,}"
        )
    parts = np.split(np.fromfile(path, "<f4", offset=_HEADER.size), np.cumsum(counts))
    tensors = {n: p.reshape(s) for (n, s), p in zip(header.shapes.items(), parts, strict=False)}
    del tensors["angles"]
    require_finite(tensors)
    return tensors


class _Llama(Reader):
    def __init__(self, tensors: dict[str, Array], header: Header, context: int) -> None:
        super().__init__({})
        self.tensors, self.header, self.context = tensors, header, context

    def norm(self, name: str, source: str, gain: Array) -> str:
        return self.emit(Norm(name=name, inputs=(source,), center=False, gain=gain))

    def matrix(self, layer: int, name: str, source: str) -> str:
        return self.linear(f"layers.{layer}.{name}", source, self.tensors[name][layer])

    def rotated(self, source: str, heads: int) -> str:
        """Apply rotary positions. llama2.c rotates each pair of neighbouring columns."""
        head_width = self.header.width // self.header.heads
        columns = np.arange(heads * head_width)
        speeds = _ROTARY_BASE ** -(columns % head_width // 2 * 2 / head_width)
        angles, partner = np.outer(np.arange(self.context), speeds), columns ^ 1
        cos, sin = np.array([np.cos(angles), np.sin(angles) * (columns - partner)], np.float32)
        name = f"{source}.rotate"
        return self.emit(Rotate(name=name, inputs=(source,), partner=partner, cos=cos, sin=sin))

    def attention(self, layer: int, source: str) -> str:
        width, _, _, heads, kv_heads, *_ = self.header
        query, key, value = (self.matrix(layer, name, source) for name in ("wq", "wk", "wv"))
        mixed = Attention(
            name=f"layers.{layer}.attention",
            inputs=(self.rotated(query, heads), self.rotated(key, kv_heads), value),
            heads=heads,
            kv_heads=kv_heads,
            causal=True,
            scale=(width // heads) ** -0.5,
        )
        return self.matrix(layer, "wo", self.emit(mixed))

    def ffn(self, layer: int, source: str) -> str:
        gate = self.matrix(layer, "w1", source)
        gate = self.emit(Table(name=f"layers.{layer}.silu", inputs=(gate,), function="silu"))
        both = gate, self.matrix(layer, "w3", source)
        product = self.emit(Multiply(name=f"layers.{layer}.gated", inputs=both))
        return self.matrix(layer, "w2", product)

    def graph(self) -> Graph:
        table = self.tensors["embed"]
        fields = (Field(size=Text(self.context, len(table)).vocabulary),)
        stream = self.emit(Embed(name="embed", inputs=(TOKENS,), fields=fields, weight=table.T))
        for layer in range(self.header.layers):
            for part, block in (("attention", self.attention), ("ffn", self.ffn)):
                name, gain = f"layers.{layer}.{part}", self.tensors[f"{part}_norm"][layer]
                change = block(layer, self.norm(f"{name}_norm", stream, gain))
                stream = self.emit(Add(name=f"{name}_add", inputs=(stream, change)))
        stream = self.norm("norm", stream, self.tensors["norm"])
        logits = self.linear("output", stream, self.tensors.get("output", table))
        self.emit(Argmax(name="argmax", inputs=(logits,), fields=fields))
        return Graph(positions=self.context, vocabulary=len(table), ops=self.finish())


def read_llama2c(path: Path, header: Header, context: int) -> Graph:
    return _Llama(_read_tensors(path, header), header, context).graph()
