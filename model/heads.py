"""The structure of attention, shared by its float and integer meaning."""

from dataclasses import dataclass

import numpy as np

from loopwire.model.op import Array, Op, Shape, optional, require


@dataclass(frozen=True, kw_only=True, eq=False)
class Heads(Op):
    """Attention over queries, keys and values. With fewer `kv_heads` than `heads`, neighbouring
    query heads share one key and value head."""

    heads: int
    kv_heads: int
    causal: bool = False
    keys: int | None = optional(None)
    """For an encoder's padded input, how many keys are real. The rest are masked."""

    def shape(self, *inputs: Shape) -> Shape:
        query, key, value = inputs
        require(
            0 < self.kv_heads <= self.heads and self.heads % self.kv_heads == 0,
            f"{self.heads} heads cannot share {self.kv_heads} key heads",
        )
        require(
            query.width % self.heads == 0
            and value.width % self.kv_heads == 0
            and query.width // self.heads * self.kv_heads == key.width,
            f"widths {query.width}, {key.width}, {value.width} do not split into its heads",
        )
        return query._replace(width=value.width // self.kv_heads * self.heads)

    def split(self, query: Array, key: Array, value: Array) -> tuple[Array, Array, Array]:
        """Each as `[batch, heads, rows, head width]`."""

        def by_head(rows: Array, count: int) -> Array:
            heads = rows.reshape(*rows.shape[:2], count, -1).swapaxes(1, 2)
            return heads if count == self.heads else heads.repeat(self.heads // count, axis=1)

        shared = self.kv_heads
        return by_head(query, self.heads), by_head(key, shared), by_head(value, shared)

    def mask(self, scores: Array) -> Array | None:
        """Which keys each query row must not see, if any."""
        rows, keys = scores.shape[-2:]
        if self.keys is None:
            return ~np.tri(rows, keys, keys - rows, dtype=bool) if self.causal else None
        hidden = ~np.tri(rows, keys, keys - rows if self.causal else keys, dtype=bool)
        return np.asarray(hidden | (np.arange(keys) >= self.keys))


def head_matmul(left: Array, right: Array) -> Array:
    """`left @ right` head by head. Like `matmul`, it lays its result out column by column."""
    batch, heads, rows, _ = left.shape
    product = np.empty((heads, right.shape[3], batch, rows), left.dtype).transpose(2, 0, 1, 3)
    np.matmul(right.swapaxes(2, 3), left.swapaxes(2, 3), out=product)
    return product.swapaxes(2, 3)


def merge_heads(heads: Array) -> Array:
    """`[batch, heads, rows, width]` as `[batch, rows, heads * width]`."""
    return heads.swapaxes(1, 2).reshape(len(heads), heads.shape[2], -1)
