"""Weights, biases and scales from a stream. `Parameters` defines its format."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from loopwire.hdl.folded.beats import Timeline
from loopwire.hdl.folded.feed import Feed
from loopwire.hdl.plan.parameters import STREAM_BITS, Parameters
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.memory import MemoryShape, Ram
from loopwire.hdl.units.pipeline import delay, lookup, register


class StreamFeed(Feed):
    """A double buffer: it loads one group's weights while the array works from the previous ones.

    `scales_ready` says that a whole record has arrived, and the sequencer answers with
    `scales_taken` as it starts to use it.
    """

    RESUME_CLOCKS = 5
    """The clocks from `scales_taken` until the first piece of the next record is accepted."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=In(stream.Signature(STREAM_BITS)),
            scales_ready=Out(1),
            scales_taken=In(1),
        )

    @staticmethod
    def memories(parameters: Parameters) -> list[MemoryShape]:
        return [parameters.plan.ram(2 * max(parameters.tile_words), parameters.weight_word_bits)]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        (shape,) = self.memories(self.parameters)
        m.submodules.tiles = tiles = Ram(shape, spread=self.plan.shape.paired)

        beats = Timeline(m, self.beat, "weight_beat")
        has_weights = lookup(m, beats[0].job, [n > 0 for n in self.parameters.tile_words], "reads")
        half = Signal(init=1, name="read_half")
        with m.If(beats[1].valid & has_weights & beats[1].first_row & beats[1].first_chunk):
            m.d.sync += half.eq(~half)
        m.d.comb += tiles.read_address.eq(Cat(half, beats[2].chunk))

        due = Timeline(m, self.scale_beat, "scale_beat")[self.LEAD - 1]
        copy = due.valid & due.new_scales & due.last_chunk
        released = beats[2].valid & beats[2].new_scales & beats[2].first_chunk
        pending = self._receive(m, tiles, released, copy)
        self.deliver(m, tiles.read_data[0], register(m, pending, "scale_word", enable=copy))
        return m

    def _receive(self, m: Module, tiles: Ram, released: Value, copied: Value) -> Value:
        """Fills the buffer from the stream, and returns the register that holds the next scale
        word.

        A record's weights wait until the previous record is `released` to the array, which frees
        the other half of the buffer. Its scales wait until the previous ones are `copied` out of
        the register.
        """
        parameters = self.parameters
        in_scales, may_load, may_shift = Signal(), Signal(init=1), Signal(init=1)
        most = max(parameters.weight_pieces, parameters.scale_pieces)
        pieces_left = Signal(range(most), init=parameters.weight_pieces - 1)
        last_piece = Signal(init=parameters.weight_pieces == 1)
        tile_sizes = range(max(parameters.tile_words) + 1)
        words_left = Signal(tile_sizes, init=parameters.tile_words[0])
        is_count = Signal()

        ready = Mux(in_scales, may_shift, may_load)
        taken = self.i.valid & ready
        ends_record = in_scales & last_piece
        if parameters.piece_bits == STREAM_BITS:
            piece = self.i.payload
            m.d.comb += self.i.ready.eq(ready)
        else:
            upper = Signal()
            piece = self.i.payload.word_select(upper, parameters.piece_bits)
            m.d.comb += self.i.ready.eq(ready & (upper | ends_record))
            with m.If(taken):
                m.d.sync += upper.eq(~upper & ~ends_record)

        with m.If(released):
            m.d.sync += may_load.eq(1)
        with m.If(copied):
            m.d.sync += may_shift.eq(1)
        with m.If(self.scales_taken):
            m.d.sync += self.scales_ready.eq(0)
        with m.If(taken):
            m.d.sync += [pieces_left.eq(pieces_left - 1), last_piece.eq(pieces_left == 1)]
            m.d.sync += is_count.eq(0)
            with m.If(is_count):
                m.d.sync += words_left.eq(piece)
            with m.If(last_piece):
                # The scales come next after a record's last weight word, or at once if the next
                # record has no weights.
                scales_next = words_left == ~in_scales
                m.d.sync += [
                    in_scales.eq(scales_next),
                    is_count.eq(scales_next),
                    pieces_left.eq(
                        Mux(scales_next, parameters.scale_pieces, parameters.weight_pieces) - 1
                    ),
                    last_piece.eq(~scales_next & (parameters.weight_pieces == 1)),
                ]
                with m.If(in_scales):
                    m.d.sync += [may_load.eq(0), may_shift.eq(0), self.scales_ready.eq(1)]
                with m.Else():
                    m.d.sync += words_left.eq(words_left - 1)

        held = register(m, piece, "piece")

        def assemble(pieces: int, enable: Value, name: str) -> Value:
            word = Signal(pieces * len(piece), name=name, reset_less=True)
            with m.If(register(m, enable, f"{name}_shifts")):
                m.d.sync += word.eq(Cat(word, held)[len(piece) :])
            return word

        word = assemble(parameters.weight_pieces, taken & ~in_scales, "incoming_weights")
        pending = assemble(parameters.scale_pieces - 1, taken & in_scales, "incoming_scales")

        whole, write, half = Signal(), Signal(), Signal(name="write_half")
        index = Signal(ceil_log2(max(parameters.tile_words)), name="write_index")
        m.d.sync += [whole.eq(taken & last_piece & ~in_scales), write.eq(whole)]
        ends_tile = delay(m, words_left == 1, 2, "ends_tile")
        with m.If(write):
            m.d.sync += index.eq(index + 1)
            with m.If(ends_tile):
                m.d.sync += [index.eq(0), half.eq(~half)]
        m.d.comb += [
            tiles.write_enable.eq(write),
            tiles.write_address.eq(Cat(half, index)),
            tiles.write_data[0].eq(word),
        ]
        return pending[: parameters.scale_word_bits]
