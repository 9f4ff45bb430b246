"""Selects the two sides of each product."""

from typing import Any

import numpy as np
from amaranth import Module, Mux, Value, signed
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.stage import Stage
from loopwire.hdl.plan.jobs import LEFT_ROLES, Role, Tensor
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.pipeline import drive, lookup, register, registers
from loopwire.model.fields import patterns
from loopwire.model.integer_ops import Embed

SELECT_LATENCY = 1


class Left(Stage):
    """A chunk of a stored row, or of a token's features. Columns past the end are zero.

    `token` comes one clock before `stored`. If embeddings pick, it is the column in the chunk.
    """

    LEAD = 4

    def __init__(self, plan: Plan) -> None:
        operands = signed(plan.work.left_bits)
        super().__init__(
            plan,
            token=In(plan.work.token_bits),
            stored=In(operands).array(len(LEFT_ROLES), plan.shape.depth),
            left=Out(operands).array(plan.shape.depth),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        beats, shape = Timeline(m, self.beat), self.plan.shape
        products = [job.product for job in self.plan.jobs]
        embeds = [p.left if p and isinstance(p.left, Embed) else None for p in products]

        # Padding within a row meets zero weights; the end of a row may meet stale keys.
        tails = [shape.real_lanes(p.depth, shape.depth) if p else None for p in products]
        tail = lookup(m, beats[2].job, tails, "tail")
        stored = lookup(m, beats[2].job, [embed is None for embed in embeds], "is_stored")
        kept = [
            register(m, stored & (tail.bit_select(i, 1) | ~beats[3].last_chunk), f"kept_{i}")
            for i in range(shape.depth)
        ]
        one = lookup(m, beats[3].job, [embed.one if embed else 0 for embed in embeds], "one")
        features = self._features(m, beats, embeds)
        lefts = [p.left if p and isinstance(p.left, Tensor) else None for p in products]
        sources = [each.left_role is Role.NORMALIZED if each else None for each in lefts]
        is_normalized = lookup(m, beats[3].job, sources, "is_normalized")
        values = [Mux(is_normalized, late, plain) for plain, late in zip(*self.stored, strict=True)]
        left = [
            Mux(keep, value, Mux(on, one, 0))[: len(value)].as_signed()
            for keep, value, on in zip(kept, values, features, strict=True)
        ]
        drive(m, self.left, registers(m, left, "operand"))
        return m

    def _features(self, m: Module, beats: Timeline, embeds: list[Embed | None]) -> list[Value]:
        depth = self.plan.shape.depth
        if self.plan.work.picks:
            return registers(m, [self.token == column for column in range(depth)], "feature")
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
    """Weights, or the keys or values that attention stored."""

    LEAD = 1

    def __init__(self, plan: Plan) -> None:
        count, operands = plan.shape.lanes * plan.shape.depth, signed(plan.right_bits)
        super().__init__(
            plan,
            weights=In(signed(plan.work.weight_bits)).array(count),
            stored=In(operands).array(count),
            right=Out(operands).array(count),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        attends = [job.product.weight is None if job.product else None for job in self.plan.jobs]
        is_stored = lookup(m, self.beat.job, attends, "is_stored")
        pairs = zip(self.stored, self.weights, strict=True)
        right = [Mux(is_stored, stored, weight) for stored, weight in pairs]
        drive(m, self.right, registers(m, right, "operand"))
        return m
