"""Helpers for beats. A *beat* is the tag that travels down the pipeline beside one clock's data."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data

from loopwire.hdl.units.pipeline import register


def only(beat: data.View, condition: Value) -> data.View:
    """The beat, valid only where the condition holds."""
    return data.View(beat.shape(), Cat(beat.valid & condition, beat.as_value()[1:]))


class Timeline:
    """A delay line: `timeline[n]` is the beat as it was `n` clocks ago.

    It grows on demand, and synthesis drops the fields that nothing reads.
    """

    def __init__(self, m: Module, beat: data.View, name: str = "beat") -> None:
        self._m, self._name, self._stages = m, name, [beat]

    def __getitem__(self, clocks: int) -> data.View:
        while len(self._stages) <= clocks:
            earlier, name = self._stages[-1], f"{self._name}_{len(self._stages)}"
            valid = Signal(name=f"{name}_valid")
            self._m.d.sync += valid.eq(earlier.valid)
            rest = register(self._m, earlier.as_value()[1:], name)
            self._stages.append(data.View(earlier.shape(), Cat(valid, rest)))
        return self._stages[clocks]
