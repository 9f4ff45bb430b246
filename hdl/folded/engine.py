"""The stages, wired into one pipeline."""

from typing import Any

from amaranth import Module, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.beats import Timeline, only
from loopwire.hdl.folded.center import Center
from loopwire.hdl.folded.decide import Decide
from loopwire.hdl.folded.elementwise import Activate, Combine, Requantize
from loopwire.hdl.folded.feed import Feed
from loopwire.hdl.folded.noise import Noise
from loopwire.hdl.folded.normalize import Normalize
from loopwire.hdl.folded.operands import Left, Right
from loopwire.hdl.folded.positional import Positional
from loopwire.hdl.folded.rom_feed import RomFeed
from loopwire.hdl.folded.schedule import Schedule
from loopwire.hdl.folded.sequencer import Sequencer
from loopwire.hdl.folded.shared_columns import positional_for
from loopwire.hdl.folded.stage import Stage
from loopwire.hdl.folded.store import Store
from loopwire.hdl.folded.stream_feed import StreamFeed
from loopwire.hdl.folded.timing import array_for
from loopwire.hdl.plan.jobs import LEFT_ROLES
from loopwire.hdl.plan.parameters import STREAM_BITS
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.pipeline import drive, registers


class FoldedEngine(wiring.Component):
    """Computes one forward pass for each `start`. `done` pulses as the last token is written.

    The loop must answer `read_position` with `read_token` three clocks later. Every token is read
    before the first is written, so the input and the output can share a memory.

    A decoder computes only the row at `position`. Its `read_token` must stay stable from the clock
    after `start`.

    An encoder writes scores, a group at a time, instead of tokens. If its input is numbers, it
    reads chunk `read_chunk` of a row on `read_row`. Its `last_key` must stay stable from `start`.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        work = schedule.plan.work
        position = range(max(2, work.positions))
        super().__init__(
            {
                "start": In(1),
                "done": Out(1),
                "read_position": Out(position),
                "read_token": In(work.token_bits),
                "write": Out(1),
                "write_position": Out(position),
                "write_token": Out(work.token_bits),
                **({"weights": In(stream.Signature(STREAM_BITS))} if work.streamed else {}),
                **({"position": In(range(work.positions))} if work.appends else {}),
                **(Noise.settings(schedule.plan) if work.samples else {}),
                **(self._encoder_ports(schedule.plan) if work.gives_scores else {}),
            }
        )

    @staticmethod
    def _encoder_ports(plan: Plan) -> dict[str, wiring.Member]:
        return {
            "read_chunk": Out(range(max(2, *plan.chunks))),
            "read_row": In(signed(plan.work.left_bits)).array(plan.shape.depth),
            "last_key": In(range(plan.work.positions)),
            "write_group": Out(range(max(2, plan.groups[-1]))),
            "write_scores": Out(signed(plan.jobs[-1].bits)).array(plan.shape.lanes),
        }

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, timing = self.schedule.plan, self.schedule.timing
        m.submodules.sequencer = sequencer = Sequencer(plan, self.schedule.waits_by_span())
        beats = Timeline(m, sequencer.beat)
        if plan.work.appends:
            m.d.comb += sequencer.position.eq(self.position)

        def place(name: str, stage: Stage, clock: int, *, results_only: bool = False) -> Any:
            """Adds a stage whose data arrives on this clock, and connects its beat.

            With `results_only`, it sees only the beats that finish a dot product.
            """
            beat = beats[clock - stage.LEAD]
            m.submodules[name] = stage
            m.d.comb += stage.beat.eq(only(beat, beat.last_chunk) if results_only else beat)
            return stage

        stores = {
            memory: place(memory, Store(plan, memory), timing.stored[memory], results_only=True)
            for memory in plan.placement.words
        }
        for memory, store in stores.items():
            m.d.comb += store.read_beat.eq(beats[timing.read_start(memory)])

        feed = place("feed", (StreamFeed if plan.work.streamed else RomFeed)(plan), timing.fetched)
        fed = timing.sums - (Positional.LATENCY if plan.work.positional else 0)
        m.d.comb += feed.scale_beat.eq(beats[fed - Feed.LEAD])
        scales = feed
        if plan.work.positional:
            scales = place("positional", positional_for(plan)(plan), fed)
            m.d.comb += scales.position.eq(self.position)
            drive(m, [*scales.fed_bias, *scales.fed_scale], [*feed.bias, *feed.scale])
        if plan.work.streamed:
            wiring.connect(m, wiring.flipped(self.weights), feed.i)
            m.d.comb += sequencer.scales_ready.eq(feed.scales_ready)
            m.d.comb += feed.scales_taken.eq(sequencer.scales_taken)

        left = place("left", Left(plan), timing.fetched)
        right = place("right", Right(plan), timing.fetched + array_for(plan).RIGHT_LAG)
        if plan.work.picks:
            m.d.comb += feed.token.eq(self.read_token)
        m.d.comb += [self.read_position.eq(beats[0].row), left.token.eq(self.read_token)]
        if plan.work.reads_rows:
            m.d.comb += self.read_chunk.eq(beats[0].chunk)
            drive(m, left.row, self.read_row)
        drive(m, right.weights, feed.weights)
        for role, ports in zip(LEFT_ROLES, left.stored, strict=True):
            if role.memory in stores:
                drive(m, ports, stores[role.memory].word)
        if "keys" in stores:
            drive(m, right.stored, stores["keys"].word)

        m.submodules.array = array = array_for(plan)(
            lanes=plan.shape.lanes,
            depth=plan.shape.depth,
            left_bits=plan.work.left_bits,
            right_bits=plan.work.right_bits,
            sum_bits=plan.work.sum_bits,
            in_logic="array" in plan.in_logic,
            keep_products=plan.family.keeps_products,
        )
        m.d.comb += array.first.eq(beats[timing.operands].first_chunk)
        drive(m, array.left, left.left)
        for ports, values in zip(array.right, right.right, strict=True):
            drive(m, ports, values)

        requantize = place("requantize", Requantize(plan), timing.sums)
        drive(m, requantize.i, array.sums)
        drive(m, requantize.bias, scales.bias)
        drive(m, requantize.scale, scales.scale)
        results = {timing.requantized: requantize.o}
        if Combine.latency(plan):
            combine = place("combine", Combine(plan), timing.requantized)
            drive(m, combine.i, requantize.o)
            drive(m, combine.side, stores["side"].word)
            results[timing.combined] = combine.o
        if Activate.latency(plan):
            activate = place("activate", Activate(plan), timing.combined)
            drive(m, activate.i, results[timing.combined])
            results[timing.result] = activate.o
        for memory, store in stores.items():
            drive(m, store.result, results[timing.stored[memory]])

        if any(plan.work.dividers):
            # Softmax and norm work on one job's rows while the array starts the next.
            center = place("center", Center(plan), timing.rows, results_only=True)
            m.submodules.normalize = normalize = Normalize(plan)
            m.d.comb += normalize.beat.eq(center.o_beat)
            if plan.work.padded:
                drive(m, [center.last_key, normalize.last_key], [self.last_key] * 2)
            drive(m, center.i, results[timing.rows])
            drive(m, normalize.i, center.o)
            for store in stores.values():
                m.d.comb += store.row_beat.eq(normalize.o_beat)
                drive(m, store.row_result, normalize.o)

        result = results[timing.decision]
        if plan.work.samples:
            noise = place("noise", Noise(plan), timing.decision)
            for port in ("start", *Noise.settings(plan)):
                m.d.comb += getattr(noise, port).eq(getattr(self, port))
            drive(m, noise.i, result)
            result = noise.o

        m.d.comb += sequencer.start.eq(self.start)
        if plan.work.gives_scores:
            self._write_scores(m, beats[timing.logits], result)
            return m

        decide = place("decide", Decide(plan), timing.logits, results_only=True)
        drive(m, decide.i, result)
        m.d.comb += [
            self.write.eq(decide.valid),
            self.write_position.eq(decide.position),
            self.write_token.eq(decide.token),
            self.done.eq(decide.done),
        ]
        return m

    def _write_scores(self, m: Module, beat: Any, scores: list[Value]) -> None:
        work = self.schedule.plan.work
        writes = beat.valid & beat.last_chunk & (beat.job == len(work.jobs) - 1)
        drive(m, self.write_scores, registers(m, scores, "score"))
        m.d.sync += [
            self.write.eq(writes),
            self.write_position.eq(beat.row),
            self.write_group.eq(beat.group),
            self.done.eq(writes & beat.last_group & (beat.row == work.positions - 1)),
        ]
