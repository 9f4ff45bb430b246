"""Each matrix as a picture: blue above zero, orange below, and clear at zero."""

import base64
import math
import struct
import zlib
from typing import NamedTuple

import numpy as np

from loopwire.model.graph import Graph
from loopwire.model.integer_ops import Linear
from loopwire.model.op import Array

_LONGEST_SIDE = 256
_ALL_PIXELS = 1 << 21
_LEVELS = 15
_NEGATIVE, _POSITIVE = bytes((226, 110, 28)), bytes((47, 118, 224))


class WeightMap(NamedTuple):
    """A pixel stands for the largest of `merged` weights."""

    name: str
    rows: int
    columns: int
    zeros: float
    merged: int
    url: str


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def _png(levels: Array) -> bytes:
    rows = np.pad((levels + _LEVELS).astype(np.uint8), ((0, 0), (1, 0)))
    opacity = 255 * (np.abs(np.arange(-_LEVELS, _LEVELS + 1)) / _LEVELS) ** 0.8
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", *levels.shape[::-1], 8, 3, 0, 0, 0),
        b"PLTE": _NEGATIVE * _LEVELS + _POSITIVE * (_LEVELS + 1),
        b"tRNS": opacity.astype(np.uint8).tobytes(),
        b"IDAT": zlib.compress(rows.tobytes()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(_chunk(*chunk) for chunk in chunks.items())


def _map(op: Linear, side: int) -> WeightMap:
    rows, columns = op.weight.shape
    high = low = op.weight
    merged = 1
    for axis, size in enumerate((rows, columns)):
        starts = np.arange(0, size, each := -(-size // side))
        high, low = np.maximum.reduceat(high, starts, axis), np.minimum.reduceat(low, starts, axis)
        merged *= each
    largest = np.where(high.astype(int) + low >= 0, high, low).astype(int)
    png = _png(np.rint(_LEVELS * largest / max(np.abs(largest).max(), 1)))
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return WeightMap(op.name, rows, columns, float((op.weight == 0).mean()), merged, url)


def weight_maps(graph: Graph) -> list[WeightMap]:
    matrices = [op for op in graph.ops if isinstance(op, Linear)]
    side = min(_LONGEST_SIDE, math.isqrt(_ALL_PIXELS // len(matrices)))
    return [_map(op, side) for op in matrices]
