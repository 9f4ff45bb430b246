"""Biases and scales by position, from a table that holds each distinct column once."""

from itertools import chain

from amaranth import Const, Module, Mux, Value, signed

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.feed import first_words
from loopwire.hdl.folded.positional import Positional
from loopwire.hdl.plan.columns import STEADY
from loopwire.hdl.plan.parameters import to_bits, to_words
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.memory import MemoryShape, read_regions, unpack
from loopwire.hdl.units.pipeline import Choice, lookup, register


class SharedColumns(Positional):
    """The compact form of `Positional`. One wide word holds all of a position's distinct columns.

    Each lane has a multiplexer that selects its column from that word, or the column's negative.
    """

    @classmethod
    def memories(cls, plan: Plan) -> dict[str, MemoryShape]:
        work = plan.work
        return {
            kind: plan.rom(work.positions, columns.table.shape[1] * work.positional[kind].bits)
            for kind, columns in work.positional_columns.items()
        }

    def _place(self, m: Module) -> Value:
        # The position is stable during a pass, so the ROM's latency does not matter.
        return self.position

    def _read(self, m: Module, beats: Timeline, kind: str, place: Value) -> list[Value]:
        plan, bits = self.plan, self.plan.work.positional[kind].bits
        table, sources = plan.work.positional_columns[kind]
        words, shape = to_words(to_bits(table, bits)), self.memories(plan)[kind]
        regions = shape.regions(max(width for _, width in plan.family.block_shapes))
        columns = unpack(read_regions(m, regions, words, place, f"{kind}_word"), bits)
        values = {
            (n, sign): register(m, columns[n], f"{kind}_{n}")
            if sign > 0
            else register(m, (-columns[n])[:bits].as_signed(), f"{kind}_{n}_negated")
            for n, sign in sorted({source for job in sources for source in job.values()} - {STEADY})
        }
        values[STEADY] = Const(0, signed(bits))

        # Padding takes the source of a real column.
        per_job = [
            [
                [known.get(column, known[group[0]]) for column in group]
                for group in plan.shape.columns(job.segments).tolist()
                if known
            ]
            for job, known in zip(plan.jobs, sources, strict=True)
        ]
        counts = [len(groups) for groups in per_job]
        base = lookup(m, self.beat.job, first_words(counts), f"{kind}_base")
        number = (base + beats[1].group)[: (sum(counts) - 1).bit_length()]
        number = register(m, number, f"{kind}_group")
        own, fed = [], getattr(self, f"fed_{kind}")
        for lane, each in enumerate(zip(*chain(*per_job), strict=True)):
            picked = Choice(m, number, each, f"{kind}_source_{lane}").pick(values.__getitem__)
            own.append(register(m, picked, f"own_{kind}_{lane}"))
            if STEADY in each:
                steady = lookup(m, number, [one == STEADY for one in each], f"steady_{lane}")
                own[-1] = Mux(register(m, steady, f"is_steady_{lane}"), fed[lane], own[-1])
        return own


def positional_for(plan: Plan) -> type[Positional]:
    return SharedColumns if plan.work.compact else Positional
