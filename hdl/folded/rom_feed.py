"""Weights, biases and scales from memory on chip."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In

from loopwire.hdl.folded.beats import Timeline, only
from loopwire.hdl.folded.feed import Feed, first_words
from loopwire.hdl.plan.parameters import Parameters, to_words
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.memory import MemoryShape, read_regions, read_rom, unpack
from loopwire.hdl.units.pipeline import delay, lookup, named, register


class RomFeed(Feed):
    """Jobs go row by row here, so each row reads all of its job's words in order.

    An embedding that is looked up (`Product.picks`) needs only one weight for each lane on a clock,
    so its weights have a narrow ROM of their own.
    """

    def __init__(self, plan: Plan) -> None:
        picked = {"token": In(plan.work.token_bits)} if plan.work.picks else {}
        super().__init__(plan, **picked)

    @staticmethod
    def _word_memories(parameters: Parameters) -> list[MemoryShape]:
        """The weights' ROM, which a paired array cuts into regions, and last the scales' ROM."""
        plan = parameters.plan
        weights = plan.rom(max(1, sum(parameters.weight_counts)), parameters.weight_word_bits)
        if not plan.spares_weights:
            weights = replace(weights, family=replace(plan.family, block_cells=0))
        scales = plan.rom(sum(parameters.scale_counts), parameters.scale_word_bits)
        return [*(weights.regions() if plan.shape.paired else [weights]), scales]

    @staticmethod
    def _column_memory(parameters: Parameters) -> MemoryShape:
        plan = parameters.plan
        return plan.rom(sum(parameters.column_counts), plan.shape.lanes * plan.work.weight_bits)

    @classmethod
    def memories(cls, parameters: Parameters) -> list[MemoryShape]:
        columns = [cls._column_memory(parameters)] if parameters.plan.work.picks else []
        return [*cls._word_memories(parameters), *columns]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        parameters, jobs = self.parameters, self.plan.jobs
        *regions, scale_shape = self._word_memories(parameters)
        with_weights = [job for job, n in zip(jobs, parameters.weight_counts, strict=True) if n]
        weights = [word for job in with_weights for word in to_words(parameters.weights(job))]
        scales = [
            word
            for job, count in zip(jobs, parameters.scale_counts, strict=True)
            if count
            for word in to_words(parameters.scales(job))[:count]
        ]

        beats = Timeline(m, self.beat, "weight_beat")
        restart = beats[1].first_chunk & beats[1].first_group
        stored = first_words(parameters.weight_counts)
        bases = [stored[owner] for owner in self.plan.work.weight_owners]
        address = self._walk(m, beats, restart, bases, regions[0], "weight")
        if self.plan.shape.paired:
            weight_word = read_regions(m, regions, weights, address, "weight_word")
        else:
            weight_word = read_rom(m, regions[0], weights, address, "weight_word")
        if self.plan.work.picks:
            weight_word = self._picked(m, beats, weight_word)

        beats = Timeline(m, only(self.scale_beat, self.scale_beat.last_chunk), "scale_beat")
        per_row = lookup(
            m, beats[0].job, [j.product.per_row if j.product else None for j in jobs], "per_row"
        )
        restart = beats[1].first_group & (beats[1].first_row | ~per_row)
        alone = [count == 1 if count else None for count in parameters.scale_counts]
        restart |= lookup(m, beats[0].job, alone, "one_scale")
        bases = first_words(parameters.scale_counts)
        address = self._walk(m, beats, restart, bases, scale_shape, "scale")
        self.deliver(m, weight_word, read_rom(m, scale_shape, scales, address, "scale_word"))
        return m

    def _picked(self, m: Module, beats: Timeline, word: Value) -> Value:
        """The weight word. In an embedding, each lane's first weight becomes that of the token."""
        plan, counts = self.plan, self.parameters.column_counts
        shape, bits = self._column_memory(self.parameters), plan.work.weight_bits
        jobs = [job for job, count in zip(plan.jobs, counts, strict=True) if count]
        words = [each for job in jobs for each in to_words(self.parameters.columns(job))]
        steps = register(m, self.token, "token"), self.parameters.columns(jobs[0]).shape[1]
        bases = first_words(counts)
        address = self._walk(m, beats, beats[1].first_group, bases, shape, "column", steps)
        address = delay(m, address, plan.shape.paired, "column_place")
        column = unpack(read_rom(m, shape, words, address, "column_word"), bits)
        job = beats[self.LEAD - 1 + plan.shape.paired].job
        picks = lookup(m, job, [count > 0 for count in counts], "picks")
        weights = unpack(word, bits)
        for lane, weight in enumerate(column):
            first = lane * plan.shape.depth
            weights[first] = Mux(picks, weight, weights[first])
        return named(m, Cat(weights), "chosen_weights")

    @staticmethod
    def _walk(
        m: Module,
        beats: Timeline,
        restart: Value,
        bases: Sequence[int | None],
        memory: MemoryShape,
        name: str,
        steps: tuple[Value, int] | None = None,
    ) -> Value:
        """An address that goes to the job's base on `restart`, and advances with each later beat.

        `steps` is the offset of the first word from the base, and the stride. They default to 0 and
        1.
        """
        base = lookup(m, beats[0].job, bases, f"{name}_base")
        address = Signal(range(memory.depth), name=f"{name}_address", reset_less=True)
        first, stride = (base + steps[0], steps[1]) if steps else (base, 1)
        with m.If(beats[1].valid):
            m.d.sync += address.eq(Mux(restart, first, address + stride))
        return address
