"""The inputs on which a model is calibrated and judged, with one `Cases` class for each loop."""

from typing import Any

from loopwire.machines.encoder.loop import StreamLoop
from loopwire.machines.lag.loop import LagLoop
from loopwire.machines.loop import Loop
from loopwire.machines.machine import Machine
from loopwire.machines.memory import MemoryLoop
from loopwire.machines.pencil.loop import PencilLoop
from loopwire.machines.state.loop import StateLoop
from loopwire.machines.text.loop import AppendLoop
from loopwire.quantize.cases.base import Cases
from loopwire.quantize.cases.encoder import EncoderCases
from loopwire.quantize.cases.memory import MemoryCases
from loopwire.quantize.cases.runs import RunCases
from loopwire.quantize.cases.states import StateCases
from loopwire.quantize.cases.text import TextCases

_CASES: dict[type[Loop], type[Cases[Any]]] = {
    StateLoop: StateCases,
    LagLoop: StateCases,
    AppendLoop: TextCases,
    PencilLoop: RunCases,
    MemoryLoop: MemoryCases,
    StreamLoop: EncoderCases,
}


def cases_for(machine: Machine) -> type[Cases[Any]]:
    return _CASES[type(machine.loop)]
