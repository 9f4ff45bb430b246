"""What simulates each loop.

Amaranth, cocotb and Numba each take half a second to import, so the table holds names, and a run
imports only the one that it needs.
"""

from pkgutil import resolve_name
from typing import Any, Literal

from loopwire.machines.encoder.loop import StreamLoop
from loopwire.machines.lag.loop import LagLoop
from loopwire.machines.loop import Loop
from loopwire.machines.memory import MemoryLoop
from loopwire.machines.pencil.loop import PencilLoop
from loopwire.machines.state.loop import StateLoop
from loopwire.machines.text.loop import AppendLoop

Role = Literal["network", "core", "monitor"]
"""The back end on the CPU, the back end that drives a simulated core, and its cocotb monitor."""

_CORE = "rtl.core:SimulatedCore"

SIMULATIONS: dict[type[Loop], dict[Role, str]] = {
    StateLoop: {
        "network": "cpu.state:StateNetwork",
        "core": _CORE,
        "monitor": "cocotb.folded_monitor:StateMonitor",
    },
    LagLoop: {
        "network": "cpu.lag:LagNetwork",
        "core": _CORE,
        "monitor": "cocotb.lag_monitor:LagMonitor",
    },
    AppendLoop: {
        "network": "cpu.context:AppendNetwork",
        "core": _CORE,
        "monitor": "cocotb.append_monitor:AppendMonitor",
    },
    PencilLoop: {
        "network": "cpu.context:PencilNetwork",
        "core": "rtl.pencil:SimulatedPencilCore",
        "monitor": "cocotb.pencil_monitor:PencilMonitor",
    },
    MemoryLoop: {
        "network": "cpu.memory:MemoryNetwork",
        "core": "rtl.memory:SimulatedMemoryCore",
        "monitor": "cocotb.memory_monitor:MemoryMonitor",
    },
    StreamLoop: {
        "network": "cpu.stream:StreamNetwork",
        "core": "rtl.stream:SimulatedStreamCore",
        "monitor": "cocotb.stream_monitor:StreamMonitor",
    },
}


def simulation_of(loop: Loop, role: Role) -> Any:
    return resolve_name(f"loopwire.sim.{SIMULATIONS[type(loop)][role]}")
