"""A memory of tensors, with the logic that finds where each result goes."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from loopwire.hdl.folded.beats import Timeline, only
from loopwire.hdl.folded.stage import Stage, beat_layout, lanes
from loopwire.hdl.plan.jobs import Role
from loopwire.hdl.plan.layout import Tiling
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.units.memory import READ_LATENCY, Ram, pack, unpack
from loopwire.hdl.units.pipeline import Choice, copy, delay, divide, drive, lookup, register, times

_TABULATED_BITS = 5
"""For a group number this narrow, a table replaces the adders that multiply it by a stride."""


class Store(Stage):
    """Writes the results that belong in this memory, and reads the word that `read_beat` needs.

    Results come from two places. `beat` describes `result`, from the main pipeline, and `row_beat`
    describes `row_result`, from a norm or a softmax. The schedule keeps the two from writing on the
    same clock.
    """

    LEAD = 4
    WRITE_LATENCY = 1
    """The clocks from a result to the RAM's write port."""
    ADDRESS_LATENCY = 2
    """The clocks from `read_beat` to the RAM's read port."""
    READ_LATENCY = ADDRESS_LATENCY + READ_LATENCY

    def __init__(self, plan: Plan, memory: str) -> None:
        self._memory, self._bits = memory, plan.placement.bits[memory]
        row_bits = max((divider.bits for divider in plan.work.dividers if divider), default=1)
        shape = plan.store(memory)
        super().__init__(
            plan,
            result=lanes(plan, In, plan.work.value_bits),
            row_beat=In(beat_layout(plan)),
            row_result=lanes(plan, In, row_bits),
            read_beat=In(beat_layout(plan)),
            word=Out(signed(self._bits)).array(shape.banks * shape.width // self._bits),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # The keys' banks lie beside their multipliers, all over the chip. A paired array reads them
        # a clock late, and they are also written a clock late, so the schedule is the same.
        spread = self.plan.shape.paired and self._memory == "keys"
        m.submodules.ram = ram = Ram(self.plan.store(self._memory), spread=spread)
        self._write(m, ram)
        m.d.comb += ram.read_address.eq(self._read_address(m)[: len(ram.read_address)])
        drive(m, self.word, [value for bank in ram.read_data for value in unpack(bank, self._bits)])
        return m

    def _row(self, beat: data.View, tiling: Tiling) -> Value:
        return beat.row if tiling.positions == self.plan.work.positions else Const(0)

    def _write(self, m: Module, ram: Ram) -> None:
        places = [by_memory.get(self._memory) for by_memory in self.plan.placement.destinations]

        def wanted(beat: data.View, from_row_op: bool, name: str) -> data.View:
            here = [place is not None and place.from_row_op == from_row_op for place in places]
            return only(Timeline(m, beat, name)[1], lookup(m, beat.job, here, f"{name}_here"))

        sources = [
            (wanted(beat, from_row_op, name), pack(values, self._bits))
            for beat, from_row_op, name, values in (
                (self.beat, False, "result", self.result),
                (self.row_beat, True, "row_result", self.row_result),
            )
            if any(place and place.from_row_op == from_row_op for place in places)
        ]
        beat, word = sources[0]
        for late, late_word in sources[1:]:
            beat = data.View(beat.shape(), Mux(late.valid, late, beat))
            word = Mux(delay(m, late.valid, self.LEAD - 1, "is_row_result"), late_word, word)
        beats = Timeline(m, beat, "write")

        first_groups = [place.first_group if place else None for place in places]
        group = beats[2].group + lookup(m, beats[1].job, first_groups, "first_group")
        base = lookup(
            m, beats[2].job, [place.base if place else None for place in places], "write_base"
        )
        tilings = Choice(
            m, beats[2].job, [place.tiling if place else None for place in places], "tiling"
        )

        most_banks = max(tiling.banks for tiling in tilings.options)

        def locate(tiling: Tiling) -> Value:
            """The circuit for `Tiling.locate`: an enable for each bank, and above those the
            word."""
            name = f"tile_{tiling.rows}x{tiling.groups}"
            strip, across = divide(m, group, tiling.groups, f"{name}_group")
            start = times(strip, tiling.stride)
            if tiling.stride.bit_count() > 1 and len(group) <= _TABULATED_BITS:
                starts = [n // tiling.groups * tiling.stride for n in range(1 << len(group))]
                start = lookup(m, group, starts, f"{name}_start")
            step, down = divide(m, self._row(beats[2], tiling), tiling.rows, f"{name}_row")
            banks = Cat(
                (down == row) & (across == column)
                for row in range(tiling.rows)
                for column in range(tiling.groups)
            )
            word = (start + step)[: len(ram.write_address)]
            return Cat(banks, Const(0, most_banks - tiling.banks), word)

        # The cocotb bench watches these three by name.
        location, banks = tilings.pick(locate), most_banks
        write_enable = Signal(banks)
        m.d.sync += write_enable.eq(Mux(beats[3].valid, location[:banks], 0))
        write_data = register(m, word, "write_data")
        address = (base + location[banks:])[: len(ram.write_address)]
        m.d.comb += ram.write_address.eq(register(m, address, "write_address"))

        if self._memory == "keys":
            turns = [place.role is Role.VALUES if place else None for place in places]
            self._spread(m, ram, write_enable, write_data, lookup(m, beats[2].job, turns, "turns"))
        else:
            m.d.comb += ram.write_enable.eq(write_enable)
            drive(m, ram.write_data, [write_data] * len(ram.write_data))

    def _spread(self, m: Module, ram: Ram, enable: Value, word: Value, turns: Value) -> None:
        """Writes a key along one lane of the array, or a value across all lanes if it `turns`.

        Transposing the values as they are written takes one shared bus. Transposing them as they
        are read would take a long wire for every bit of every multiplier.
        """
        lanes, depth = self.plan.shape.lanes, self.plan.shape.multiplier_columns
        turning = [copy(m, turns, f"turns_{lane}") for lane in range(lanes)]
        elements, enables = unpack(word, self._bits), []
        for index, port in enumerate(ram.write_data):
            (lane, column), (bank, element) = divmod(index, depth), divmod(index, lanes)
            enables.append(Mux(turning[lane], enable[column], enable[bank]))
            m.d.comb += port.eq(Mux(turning[lane], elements[lane], elements[element]))
        m.d.comb += ram.write_enable.eq(Cat(enables))

    def _read_address(self, m: Module) -> Value:
        plan, beat = self.plan, self.read_beat
        reads = [
            next((read for read in job.reads() if read[0].memory == self._memory), None)
            for job in plan.jobs
        ]
        bases = [plan.placement.bases[read] if read else None for read in reads]

        def offset(role: Role) -> Value:
            row = self._row(beat, plan.tilings[role])
            strip, step = {
                Role.INPUTS: (beat.chunk, row),
                Role.NORMALIZED: (beat.chunk, row),
                Role.KEYS: (beat.chunk, beat.group),
                Role.VALUES: (beat.group, beat.chunk),
                Role.SIDE: (beat.group, row),
            }[role]
            stride = plan.tilings[role].stride
            return register(m, times(strip, stride) + step, f"{role.value}_offset")

        roles = Choice(m, beat.job, [read[0] if read else None for read in reads], "read_role")
        base = lookup(m, beat.job, bases, "read_base")
        return register(m, base + roles.pick(offset), "read_address")
