"""Weights, biases and scales as the words that the engine reads, on chip or streamed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from loopwire.hdl.plan.jobs import Job, Role
from loopwire.hdl.plan.layout import PADDING, ceil_div
from loopwire.hdl.plan.plan import Plan
from loopwire.model.op import Integers

STREAM_BITS = 16

_NARROW_WORD_BITS = 64
"""Weight words up to this wide are padded to bytes. Padding to 16 bits would waste too much."""

Bits = NDArray[np.uint8]


def to_bits(values: Integers, width: int) -> Bits:
    """The last axis as the bits of one word, with `width` bits for each value and the lowest
    first."""
    size = 1 << max(0, (width - 1).bit_length() - 3)
    octets = np.ascontiguousarray(values, f"<i{size}")[..., None].view(np.uint8)
    bits = np.unpackbits(octets, axis=-1, count=width, bitorder="little")
    return bits.reshape(*values.shape[:-1], -1)


def to_words(bits: Bits) -> list[int]:
    """The last axis of bits as one integer, for each place on the other axes."""
    octets = np.packbits(bits.reshape(-1, bits.shape[-1]), axis=-1, bitorder="little")
    return [int.from_bytes(word.tobytes(), "little") for word in octets]


def _padded(bits: Bits, multiple: int) -> Bits:
    return np.pad(bits, [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % multiple)])


@dataclass(frozen=True)
class Parameters:
    """Lays out a plan's constants in the words that the engine reads.

    A *weight word* is the weights for one clock of the array, and a *tile* is all the weight words
    of one group of outputs. A *scale word* is one group's biases, followed by its scales.

    If they are streamed, they come as a repeating list of *records*. A record is a tile, which may
    be empty, then the number of words in the next record's tile, and then a scale word. The engine
    takes these in *pieces* of 8 or 16 bits. Each word is padded to whole pieces, and each record to
    a multiple of `STREAM_BITS`.
    """

    plan: Plan

    @property
    def weight_word_bits(self) -> int:
        return self.plan.shape.lanes * self.plan.shape.depth * self.plan.work.weight_bits

    @property
    def scale_word_bits(self) -> int:
        return self.plan.shape.lanes * (self.plan.bias_bits + self.plan.work.scale_bits)

    @cached_property
    def tile_words(self) -> list[int]:
        """For each job, the weight words in one tile. It is 0 if the job reads none."""
        shape, products = self.plan.shape, [job.product for job in self.plan.jobs]
        weighted = [p if p and p.weight is not None and not p.picks else None for p in products]
        return [shape.chunks_in(p) if p else 0 for p in weighted]

    @cached_property
    def column_counts(self) -> list[int]:
        """For each job, its words in the memory of the embeddings that are looked up.

        There is a word for each group and token, with one weight for each lane.
        """
        products = zip((job.product for job in self.plan.jobs), self.plan.groups, strict=True)
        return [groups * len(p.depth[0]) if p and p.picks else 0 for p, groups in products]

    @cached_property
    def weight_counts(self) -> list[int]:
        """For each job, the weight words that it adds to the ROM: none if it shares earlier
        ones."""
        return [
            self.tile_words[index] * self.plan.groups[index] * (owner == index)
            for index, owner in enumerate(self.plan.work.weight_owners)
        ]

    @cached_property
    def scale_counts(self) -> list[int]:
        """For each job, its scale words. All of a head's attention scores share a single one."""

        def count(job: Job, groups: int) -> int:
            if job.product is None:
                return 0
            if self.plan.work.streamed and not self.plan.work.by_group(job):
                return 1
            if job.product.right_role is Role.KEYS:
                return 1
            return groups * job.rows if job.product.per_row else groups

        return list(map(count, self.plan.jobs, self.plan.groups))

    def _tiles(self, job: Job) -> Integers:
        """The job's weights as `[groups, chunks, lanes, depth]`, padded with zeros."""
        assert job.product is not None and job.product.weight is not None
        shape = self.plan.shape
        outputs = shape.columns(job.segments)[:, None, :, None]
        inputs = shape.columns(job.product.depth, shape.depth)[None, :, None, :]
        real = (outputs != PADDING) & (inputs != PADDING)
        return np.asarray(job.product.weight[outputs, inputs] * real)

    def weights(self, job: Job) -> Bits:
        """The job's weight words, as `[groups, chunks, bits]`."""
        tiles = self._tiles(job)
        return to_bits(tiles.reshape(*tiles.shape[:2], -1), self.plan.work.weight_bits)

    def columns(self, job: Job) -> Bits:
        """The words of an embedding that is looked up, as `[groups, tokens, bits]`."""
        assert job.product is not None and job.product.weight is not None
        picked = job.product.weight[self.plan.shape.columns(job.segments)].swapaxes(1, 2)
        return to_bits(picked, self.plan.work.weight_bits)

    def scales(self, job: Job) -> Bits:
        """The job's scale words, as `[rows, groups, bits]`. There is one row if all are equal."""
        assert job.product is not None
        requantizer, work = job.product.requantizer, self.plan.work
        columns = self.plan.shape.columns(job.segments)
        # Padding takes a real column's scale, so that one word can serve all groups of scores.
        columns = np.where(columns == PADDING, columns[0, 0], columns)
        bias, scale = (
            np.atleast_2d(array)[-job.rows :, columns]
            for array in np.broadcast_arrays(requantizer.bias, requantizer.scale)
        )
        if self.plan.shape.paired and job.product.weight is not None and not job.product.picks:
            # A paired array's sums include the product of each pair of weights, so the bias
            # subtracts those. It may overflow, which is harmless as the sums wrap in the same way.
            low, high = np.split(self._tiles(job).astype(np.int64), 2, axis=-1)
            bias = bias - (low * high).sum((1, 3))
        fields = to_bits(bias, self.plan.bias_bits), to_bits(scale, work.scale_bits)
        return np.concatenate(fields, -1)

    @cached_property
    def piece_bits(self) -> int:
        narrow = self.weight_word_bits <= _NARROW_WORD_BITS and max(self.tile_words) < 256
        return 8 if narrow else STREAM_BITS

    @property
    def weight_pieces(self) -> int:
        return ceil_div(self.weight_word_bits, self.piece_bits)

    @property
    def scale_pieces(self) -> int:
        """The pieces of a scale word, plus one for the count that precedes it."""
        return 1 + ceil_div(self.scale_word_bits, self.piece_bits)

    def record_pieces(self, weight_words: int) -> int:
        return weight_words * self.weight_pieces + self.scale_pieces

    @cached_property
    def records(self) -> list[list[tuple[int, int]]]:
        """For each job, its records as pairs: how many there are, and the weight words in each."""
        return [
            [(groups, words), (scales - groups, 0)] if words else [(scales, 0)]
            for groups, words, scales in zip(
                self.plan.groups, self.tile_words, self.scale_counts, strict=True
            )
        ]

    @property
    def stream_words(self) -> int:
        return sum(
            count * ceil_div(self.record_pieces(words) * self.piece_bits, STREAM_BITS)
            for records in self.records
            for count, words in records
        )

    def stream(self) -> NDArray[np.uint16]:
        """The words that must be fed to the core's `weights` port in every pass."""
        nothing = np.zeros((0, 0), np.uint8)
        records: list[tuple[Bits, Bits]] = []
        for job, words, count in zip(
            self.plan.jobs, self.tile_words, self.scale_counts, strict=True
        ):
            if not count:
                continue
            scales = _padded(self.scales(job), self.piece_bits).swapaxes(0, 1)[:count]
            tiles = _padded(self.weights(job), self.piece_bits) if words else [nothing] * count
            for tile, rows in zip(tiles, scales, strict=False):
                records += [(nothing if row else tile, scale) for row, scale in enumerate(rows)]
        parts = []
        for (tile, scale), (following, _) in zip(records, records[1:] + records[:1], strict=True):
            header = to_bits(np.array([len(following)]), self.piece_bits)
            record = _padded(np.concatenate([tile.ravel(), header, scale]), STREAM_BITS)
            parts.append(np.packbits(record, bitorder="little"))
        return np.concatenate(parts).view("<u2")
