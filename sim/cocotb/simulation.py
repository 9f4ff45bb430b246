"""Builds the cocotb bench for Verilator or Icarus, starts it, and drives it from this process.

cocotb's runner starts the test but does not build it. For Verilator it would expose every signal,
which prevents optimization, and compile Verilator's library anew for each design.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import find_libpython
import numpy as np
import psutil
from cocotb_tools import config
from numpy.typing import NDArray

from loopwire.hdl.core import Core
from loopwire.machines.errors import LoopwireError
from loopwire.model.files import atomic_file, scratch_folder
from loopwire.model.progress import Progress, silent
from loopwire.sim.backend import HardwareMismatch
from loopwire.sim.cocotb.monitor import Monitor
from loopwire.sim.loops import simulation_of
from loopwire.sim.rtl.cache import cached
from loopwire.sim.rtl.circuit import SOURCE, Circuit
from loopwire.sim.rtl.simulators import choose_simulator
from loopwire.sim.rtl.subprocesses import Finished, kill_tree, run_or_explain, version_of
from loopwire.sim.rtl.verilator import verilate

_RUNNER = "loopwire.sim.cocotb.runner"
_COCOTB_SETTING = re.compile("COCOTB|GPI_|PYGPI|SIM_CMD_|PYTEST_CURRENT_TEST|WAVES$|GUI$")
_WAVES = "dump.vcd"
_EXIT_SECONDS = 30


class WatchedSimulation:
    """Implements `Pins`. A call raises `HardwareMismatch` if the bench saw a difference."""

    is_watched = True

    def __init__(self, connection: Connection, log: Path) -> None:
        self._connection, self._log = connection, log

    def send(self, message: Any) -> None:
        with suppress(OSError):  # A dead simulator shows when its answer is read.
            self._connection.send(message)

    def _ask(self, *request: Any) -> Any:
        self.send(request)
        try:
            answer = self._connection.recv()
        except (EOFError, OSError):
            cause = Finished(1, self._log.read_text(errors="replace")).cause
            raise LoopwireError(f"the simulator stopped: {cause}") from None
        if isinstance(answer, HardwareMismatch):
            raise answer
        return answer

    def set(self, port: str, value: int) -> None:
        self._ask("set", port, value)

    def get(self, port: str) -> int:
        return int(self._ask("get", port))

    def run(
        self, clocks: int, until: tuple[str, int] | None = None, or_any: tuple[str, ...] = ()
    ) -> int:
        return int(self._ask("run", clocks, until, or_any))

    def scan(self, port: str, values: NDArray[np.int64], output: str) -> NDArray[np.int64]:
        return np.array(self._ask("scan", port, values.tolist(), output), np.int64)

    def feed(self, words: NDArray[np.uint16], *, repeat: bool) -> None:
        self._ask("feed", words.tolist(), repeat)

    @property
    def values_checked(self) -> int:
        return int(self._ask("checked"))


def _build_verilator(
    program: str, circuit: Circuit, monitor: type[Monitor], folder: Path, waves: bool
) -> Path:
    ports = ("clk", "rst", *circuit.inputs, *circuit.outputs, *(circuit.feed or ()))
    exposed = [f'public_flat_rw -module "{circuit.top}" -var "{port}"' for port in ports]
    exposed += [f'public_flat_rd -module "*" -var "{name}"' for name in monitor.watched]
    (folder / "exposed.vlt").write_text("\n".join(["`verilator_config", *exposed, ""]))
    # Make cannot take paths with spaces, so cocotb's files get local names.
    shutil.copy(config.share_dir / "lib" / "verilator" / "verilator.cpp", folder / "main.cpp")
    (folder / "libs").symlink_to(config.libs_dir)
    options = ["--vpi", "-LDFLAGS", "-L../libs -Wl,-rpath,libs -lcocotbvpi_verilator"]
    options += ["--trace", "--trace-max-array", "0"] if waves else []
    return verilate(program, folder, circuit.top, options, ["exposed.vlt", SOURCE, "main.cpp"])


def _build_icarus(
    program: str, circuit: Circuit, monitor: type[Monitor], folder: Path, waves: bool
) -> Path:
    dump = f'initial begin $dumpfile("{_WAVES}"); $dumpvars(0, {circuit.top}); end' if waves else ""
    (folder / "setup.v").write_text(f"`timescale 1ns/1ps\nmodule setup; {dump} endmodule\n")
    tops = ["-s", circuit.top, "-s", "setup"]
    run_or_explain([program, "-g2005", "-o", "model", *tops, "setup.v", SOURCE], folder)
    return folder / "model"


_BUILDS = {"verilator": (_build_verilator, None), "icarus": (_build_icarus, "sim.vvp")}
"""For each simulator, in order of preference: how it is built, and the file name that cocotb's
runner looks for, if that is not the top module's name."""


def _environment(program: str) -> dict[str, str]:
    """This process's, without what a user may have set for cocotb tests of their own."""
    if find_libpython.find_libpython() is None:
        raise LoopwireError(
            "cocotb needs Python as a shared library (`apt install libpython3-dev`)"
        )
    kept = {name: value for name, value in os.environ.items() if not _COCOTB_SETTING.match(name)}
    return kept | {
        "PATH": os.pathsep.join([str(Path(program).parent), *os.get_exec_path()]),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),  # noqa: PTH100
    }


@contextmanager
def watch(
    design: Core,
    *,
    circuit: Circuit | None = None,
    simulator: str | None = None,
    waves: Path | None = None,
    progress: Progress = silent,
) -> Iterator[WatchedSimulation]:
    """Simulate the design's Verilog, or `circuit` in its place. `waves` gets a VCD file."""
    circuit = circuit or simulation_of(design.loop, "core").circuit(design)
    monitor: type[Monitor] = simulation_of(design.loop, "monitor")
    name, program = choose_simulator(simulator, list(_BUILDS))
    builder, file_name = _BUILDS[name]

    def build(folder: Path) -> Path:
        progress(f"building the bench with {name} (once)", 0, None)
        circuit.write(folder)
        return builder(program, circuit, monitor, folder, waves is not None)

    with ExitStack() as stack:
        kept_waves = stack.enter_context(atomic_file(waves)) if waves else None
        key = "bench", name, version_of(program, "-V"), circuit.key, waves is not None
        folder = stack.enter_context(scratch_folder())
        (folder / (file_name or circuit.top)).symlink_to(cached(key, build))
        (folder / "libs").symlink_to(config.libs_dir)

        ours, theirs = socket.socketpair()
        command = [sys.executable, "-m", _RUNNER, name, circuit.top, *["--waves"] * bool(waves)]
        with theirs, (folder / "log").open("w") as log:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=_environment(program),
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
            )
        stack.enter_context(process)
        stack.callback(kill_tree, psutil.Process(process.pid))
        simulation = WatchedSimulation(
            stack.enter_context(Connection(ours.detach())), folder / "log"
        )
        simulation.send((monitor, monitor.checks(design), circuit.feed))
        yield simulation
        simulation.send(None)
        process.wait(_EXIT_SECONDS)
        if kept_waves:
            shutil.move(folder / _WAVES, kept_waves)
