"""The queue and the run's control, around an engine that does the rest."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from loopwire.hdl.loops.lag.engine import WindowEngine
from loopwire.hdl.loops.lag.ring import RingMemory, bank_shapes
from loopwire.hdl.loops.lag.speller import AnswerSpeller
from loopwire.hdl.ports import loop_ports, pass_weights, weight_port
from loopwire.hdl.units.pipeline import register
from loopwire.machines.lag.loop import LagLoop

_FETCH_CLOCKS = 1 + RingMemory.READ_LATENCY + 1
"""From deciding to fetch a token until it is in the window."""


class LagCircuit(wiring.Component):
    """Fetches a token whenever one is there, and appends the answers as they come.

    A token leaves the queue only when its pass is accepted. So a halt or a full queue need only
    discard the answers still on their way, and the queue is as if passes ran one at a time.
    """

    def __init__(self, engine: WindowEngine, speller: AnswerSpeller, capacity: int) -> None:
        self._engine, self._speller = engine, speller
        self.positions = capacity
        ports = loop_ports(capacity, speller.token_bits, LagLoop.pass_bits) | weight_port(engine)
        super().__init__(ports | {"length": Out(range(capacity + 1)), "full": Out(1)})

    @staticmethod
    def turnaround(speller: AnswerSpeller) -> int:
        """From an answer until the engine is asked about a window with the token that it spells."""
        return speller.latency + 3 + _FETCH_CLOCKS

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        speller, capacity = self._speller, self.positions
        banks = bank_shapes(speller.family, capacity, speller.token_bits, speller.most_tokens)
        m.submodules.queue = ring = RingMemory(banks, speller.most_tokens)
        m.submodules.engine = engine = self._engine
        pass_weights(m, self, engine)

        head = Signal(range(capacity))
        appended, retired = self._append(m, ring, head)
        idle = self._fetch(m, ring, head, appended, retired)
        with m.If(idle):
            m.d.sync += self.busy.eq(0)
        with m.If(self.start & ~self.busy):
            m.d.sync += [self.busy.eq(1), self.halted.eq(0), self.full.eq(0), self.passes.eq(0)]
        m.d.comb += self.token_out.eq(ring.read_token)
        return m

    def _append(self, m: Module, ring: RingMemory, head: Value) -> tuple[Value, Value]:
        """How many tokens were appended on the last clock, and whether a pass ended on it."""
        engine, speller = self._engine, self._speller
        valid = Signal(speller.latency + 2)
        m.d.sync += valid.eq(Cat(engine.answered, valid))
        count, tokens = speller.build(m, engine.answer)

        # `room` runs a clock ahead of the queue, so that its sign alone says what does not fit.
        room = Signal(signed(len(self.length) + 1), reset_less=True)
        with m.If(register(m, ~self.busy, "was_idle")):
            m.d.sync += room.eq(self.positions - self.length)
        with m.Elif(valid[-3]):
            m.d.sync += room.eq(room + (1 - count))
        halts, count = register(m, count == 0, "halts"), register(m, count, "count")
        tokens = [register(m, token, f"token_{index}") for index, token in enumerate(tokens)]

        counts = valid[-2] & ~self.halted & ~self.full
        overflows = room[-1] & ~halts
        accepted, loads = counts & ~halts & ~room[-1], self.token_we & ~self.busy
        appended = Signal(len(count))
        passed = Signal()
        m.d.sync += [appended.eq(Mux(accepted, count, 0)), passed.eq(counts & ~overflows)]
        with m.If(counts):
            m.d.sync += [self.halted.eq(halts), self.full.eq(overflows)]
        with m.If(passed):
            m.d.sync += self.passes.eq(self.passes + 1)
        with m.If(accepted):
            m.d.sync += [head.eq(head + 1), self.length.eq(self.length + (count - 1))]
        with m.If(loads):
            m.d.sync += self.length.eq(self.token_addr + 1)

        tokens[0] = Mux(self.busy, tokens[0], self.token_in)
        m.d.sync += [
            ring.write_count.eq(Mux(accepted, count, loads)),
            ring.write_address.eq(head + Mux(self.busy, self.length, self.token_addr)),
            *(port.eq(token) for port, token in zip(ring.write_tokens, tokens, strict=True)),
        ]
        return appended, valid[-1]

    def _fetch(
        self, m: Module, ring: RingMemory, head: Value, appended: Value, retired: Value
    ) -> Value:
        """Feed the engine. Returns whether the run is over."""
        engine = self._engine
        # These two count from one less, so that their signs say when nothing is left.
        unread = Signal(signed(len(self.length) + 1), reset_less=True)
        allowed = Signal(signed(LagLoop.pass_bits + 1), reset_less=True)
        filled = Signal(len(engine.window) - 1, reset_less=True)
        in_flight = Signal(len(self.length) if engine.overlaps else 1)
        cursor = Signal(len(head))
        running = Signal()
        stopping = Signal()

        beginning = self.busy & register(m, ~self.busy, "rested")
        wanted = running & ~unread[-1] & ~allowed[-1]
        fetch = wanted if engine.overlaps else wanted & ~in_flight
        asks = fetch & Cat(1, filled)[-1]
        m.d.sync += [
            stopping.eq(self.busy & (stopping | self.stop)),
            running.eq(self.busy & ~(self.halted | self.full | stopping)),
            unread.eq(unread + (appended - fetch)),
            in_flight.eq(in_flight + (asks - retired)),
        ]
        with m.If(fetch):
            m.d.sync += [cursor.eq(cursor + 1), filled.eq(Cat(1, filled))]
        with m.If(asks | beginning):
            m.d.sync += allowed.eq(allowed - 1)
        with m.If(beginning):
            m.d.sync += [unread.eq(self.length - 1), cursor.eq(head), filled.eq(0)]
        with m.If(~self.busy):
            m.d.sync += [allowed.eq(self.max_passes), running.eq(0)]

        address = Mux(self.busy, cursor, head + self.token_addr)[: len(head)]
        m.d.comb += ring.read_address.eq(register(m, address, "read_address"))
        fetched = Signal(_FETCH_CLOCKS - 1)
        asked = Signal(_FETCH_CLOCKS)
        m.d.sync += [fetched.eq(Cat(fetch, fetched)), asked.eq(Cat(asks, asked))]
        m.d.comb += engine.ask.eq(asked[-1])
        with m.If(fetched[-1]):
            newer = [*engine.window[1:], ring.read_token]
            m.d.sync += [older.eq(token) for older, token in zip(engine.window, newer, strict=True)]

        # With no pass under way, no token will come: not fetching now is not fetching ever.
        over = Signal()
        m.d.sync += over.eq(self.busy & ~beginning & ~over & ~wanted & (in_flight == 0))
        return over
