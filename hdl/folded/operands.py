"""The multiplexers that select the array's two operands."""

from typing import Any

import numpy as np
from amaranth import Cat, Const, Module, Mux, Value, signed
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.stage import Stage
from loopwire.hdl.plan.jobs import LEFT_ROLES, Role, Tensor
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.pipeline import copy, drive, lookup, register, registers
from loopwire.model.fields import patterns
from loopwire.model.integer_ops import Embed

SELECT_LATENCY = 1


class Left(Stage):
    """Selects the left operand: a chunk of a stored row, of the input, or of a token's features.

    Columns past the end of the row are zero. `token` and the input's `row` come one clock before
    `stored`. If the embedding is looked up (`Product.picks`), only the first column is nonzero, and
    the feed puts the token's weights opposite it.
    """

    LEAD = 4

    def __init__(self, plan: Plan) -> None:
        operands = signed(plan.work.left_bits)
        super().__init__(
            plan,
            token=In(plan.work.token_bits),
            row=In(operands).array(plan.shape.depth * plan.work.reads_rows),
            stored=In(operands).array(len(LEFT_ROLES), plan.shape.depth),
            left=Out(operands).array(plan.shape.depth),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        beats, shape = Timeline(m, self.beat), self.plan.shape
        products = [job.product for job in self.plan.jobs]
        embeds = [p.left if p and isinstance(p.left, Embed) else None for p in products]

        # Padding inside a row is multiplied by zero weights. Padding at its end may be multiplied
        # by stale keys or values, so it must be set to zero here.
        tails = [shape.real_lanes(p.depth, shape.depth_for(p)) if p else None for p in products]
        depths = [
            shape.depth_for(p) * (not isinstance(p.left, Embed)) if p else None for p in products
        ]
        stored = lookup(m, beats[2].job, [n and (1 << n) - 1 for n in depths], "stored_columns")
        tail, ends = lookup(m, beats[2].job, tails, "tail"), self._ends_row(m, beats)
        kept = [
            register(m, stored.bit_select(i, 1) & (tail.bit_select(i, 1) | ~ends), f"kept_{i}")
            for i in range(shape.depth)
        ]
        one = lookup(m, beats[3].job, [embed.one if embed else 0 for embed in embeds], "one")
        features = self._features(m, beats, embeds)
        lefts = [p.left if p and isinstance(p.left, Tensor) else None for p in products]
        sources = [each.left_role is Role.NORMALIZED if each else None for each in lefts]
        is_normalized = lookup(m, beats[3].job, sources, "is_normalized")
        values = [Mux(is_normalized, late, plain) for plain, late in zip(*self.stored, strict=True)]
        if self.plan.work.reads_rows:
            outside = [not isinstance(p.left, Tensor) if p else None for p in products]
            is_input, row = (
                lookup(m, beats[3].job, outside, "is_input"),
                registers(m, self.row, "row"),
            )
            values = [Mux(is_input, *pair) for pair in zip(row, values, strict=True)]
        left = [
            Mux(keep, value, Mux(on, one, 0))[: len(value)].as_signed()
            for keep, value, on in zip(kept, values, features, strict=True)
        ]
        drive(m, self.left, registers(m, left, "operand"))
        return m

    def _ends_row(self, m: Module, beats: Timeline) -> Value:
        """Whether `beats[3]` is the chunk with a row's last columns, which may need masking.

        A decoder that attends to only part of its context stops at an earlier, whole chunk.
        """
        plan = self.plan
        if len(plan.spans) == 1 or plan.work.positions % plan.shape.multiplier_columns == 0:
            return beats[3].last_chunk
        mixes = [
            job.product.right_role is Role.VALUES if job.product else None for job in plan.jobs
        ]
        is_short = register(m, beats[2].row < plan.spans[-2], "is_short")
        return beats[3].last_chunk & ~(is_short & lookup(m, beats[2].job, mixes, "mixes"))

    def _features(self, m: Module, beats: Timeline, embeds: list[Embed | None]) -> list[Value]:
        """The chunk's inputs to an embedding: a bit each, for whether the token has that
        feature."""
        depth = self.plan.shape.depth
        if self.plan.work.reads_rows:
            return [Value.cast(0)] * depth
        if self.plan.work.picks:
            return [Const(column == 0) for column in range(depth)]
        starts: dict[Embed, int] = {}
        chunks = np.zeros((2, 0, depth), int)
        for embed in dict.fromkeys(filter(None, embeds)):
            starts[embed] = chunks.shape[1]
            masks_and_codes = np.stack(patterns(embed.fields))
            padded = np.pad(masks_and_codes, [(0, 0), (0, -masks_and_codes.shape[1] % depth)])
            chunks = np.concatenate([chunks, padded.reshape(2, -1, depth)], axis=1)
        start = lookup(
            m, beats[0].job, [starts[embed] if embed else None for embed in embeds], "features"
        )
        index_bits = (chunks.shape[1] - 1).bit_length()
        index = register(m, (start + beats[1].chunk)[:index_bits], "feature_chunk")
        features = []
        for column in range(depth):
            mask = lookup(m, index, chunks[0, :, column].tolist(), f"mask_{column}")
            code = lookup(m, index, chunks[1, :, column].tolist(), f"code_{column}")
            features.append(self.token & mask == code)
        return registers(m, features, "feature")


class Right(Stage):
    """Selects the right operand: weights, or the keys or values that attention stored.

    A paired array adds the product of each pair of right operands to its sums, and only a constant
    bias can cancel that. So in attention, and in an embedding that is looked up, one of each pair
    is set to zero.
    """

    LEAD = 2

    def __init__(self, plan: Plan) -> None:
        shape, operands = plan.shape, signed(plan.work.right_bits)
        super().__init__(
            plan,
            weights=In(signed(plan.work.weight_bits)).array(shape.lanes * shape.depth),
            stored=In(operands).array(shape.lanes * shape.multiplier_columns),
            right=Out(operands).array(shape.lanes, shape.depth),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape, products = self.plan.shape, [job.product for job in self.plan.jobs]
        half = shape.multiplier_columns
        attends = [p.weight is None if p else None for p in products]
        is_stored = lookup(m, self.beat.job, attends, "is_stored")
        takes_low = takes_high = ~is_stored
        if shape.paired and self.plan.work.picks:
            picks = lookup(m, self.beat.job, [p.picks if p else None for p in products], "picks")
            takes_high = takes_high & ~picks
        for lane, outputs in enumerate(self.right):
            flags = Cat(is_stored, takes_low, takes_high)
            stored, low, high = copy(m, flags, f"takes_{lane}")
            weights = self.weights[lane * shape.depth :][: shape.depth]
            pairs = zip(self.stored[lane * half :], weights[:half], strict=False)
            right = [Mux(stored, key, 0) | Mux(low, weight, 0) for key, weight in pairs]
            right += [Mux(high, weight, 0) for weight in weights[half:]]
            drive(m, outputs, registers(m, right, f"operand_{lane}"))
        return m
