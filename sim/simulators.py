"""Which simulators are installed, and how Verilator is called."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from loopwire.machines.errors import LoopwireError
from loopwire.sim.programs import find_program, run_or_explain, version_of

OLDEST_VERILATOR = (5, 36)
"""What cocotb 2.1 needs."""

_ALIAS_LIMITS = (
    "--param=sccvn-max-alias-queries-per-access=30 --param=dse-max-alias-queries-per-store=10"
)
"""Without them, GCC spends half its time asking which of a model's thousands of stores overlap,
and the model runs no faster. Clang ignores them."""

_GET_VERILATOR = "Verilator 5.036 or newer (`conda install -c conda-forge verilator`)"
_GET_COMPILER = "a C++ compiler (`apt install g++ make`)"
_HOW_TO_GET = {
    "verilator": f"{_GET_VERILATOR} with {_GET_COMPILER}",
    "icarus": "Icarus Verilog (`apt install iverilog`)",
    "cxxrtl": _GET_COMPILER,
}


def find_compiler() -> str | None:
    return find_program(os.environ.get("CXX") or "c++")


def _find_verilator() -> str | None:
    program = find_program("verilator")
    usable = program and find_compiler() and find_program("make")
    return program if program and usable and version_of(program) >= OLDEST_VERILATOR else None


SIMULATORS: dict[str, Callable[[], str | None]] = {
    "verilator": _find_verilator,
    "icarus": lambda: find_program("vvp") and find_program("iverilog"),
    "cxxrtl": find_compiler,
}
"""For each, how to find the program that builds a simulation."""


def choose_simulator(wanted: str | None, among: Sequence[str]) -> tuple[str, str]:
    """The name and program of the wanted simulator, or of the first that is installed."""
    if wanted is not None and wanted not in among:
        raise LoopwireError(f"unknown simulator {wanted!r}; choose from {', '.join(among)}")
    names = [wanted] if wanted else among
    for name in names:
        if program := SIMULATORS[name]():
            return name, program
    needed = ", or ".join(_HOW_TO_GET[name] for name in names)
    raise LoopwireError(f"no simulator found; install {needed}")


def verilate(program: str, folder: Path, top: str, arguments: Sequence[str]) -> Path:
    """Compile and link the model as class `Vtop`, with the sources and flags in `arguments`."""
    compiler = find_compiler()
    make = [
        "OPT_FAST=-O2",
        "OPT_GLOBAL=-O1",
        "OPT_SLOW=-O0",
        f"CXX={compiler}",
        f"LINK={compiler}",
        "AR=ar",
    ]
    # Conda's Verilator would otherwise call a Python that is not on the PATH.
    (folder / "python3").symlink_to(sys.executable)
    command = [program, "--cc", "--exe", "--build", "-j", "0", "--prefix", "Vtop", "-o", "model"]
    command += ["--top-module", top, "-O3", "-Wno-fatal", "-Wno-lint", "-Wno-style"]
    command += ["--x-assign", "fast", "--x-initial", "fast", "--timescale", "1ns/1ps"]
    command += ["-CFLAGS", _ALIAS_LIMITS]
    command += ["-MAKEFLAGS", " ".join([*make, "PYTHON3=../python3"])]
    run_or_explain([*command, *arguments], folder)
    return folder / "obj_dir" / "model"
