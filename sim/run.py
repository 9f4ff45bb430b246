"""Running a program on a model. Each back end is a context manager, entered only when needed."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

from loopwire.machines.custom import Custom
from loopwire.machines.errors import LoopwireError, whole_number
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Machine
from loopwire.machines.micropy.referee import MicroPyRun
from loopwire.machines.referee import Referee
from loopwire.machines.run import Run
from loopwire.machines.state.referee import StateRun
from loopwire.machines.subleq.referee import SubleqRun
from loopwire.machines.tape import TapeRun
from loopwire.machines.terminal import Terminal
from loopwire.machines.text.referee import TextRun
from loopwire.model.model import Model
from loopwire.model.progress import Progress, silent
from loopwire.sim.backend import Backend
from loopwire.sim.lockstep import lockstep
from loopwire.sim.loops import simulation_of
from loopwire.sim.observer import Observer

if TYPE_CHECKING:
    from loopwire.hdl.core import Core

Opened = AbstractContextManager[Backend]


def on_integers(model: Model) -> Opened:
    return nullcontext(simulation_of(model.machine.loop, "network")(model))


def on_floats(model: Model) -> Opened:
    return nullcontext(simulation_of(model.machine.loop, "network")(model, floats=True))


@contextmanager
def on_rtl(
    design: "Core", *, simulator: str | None = None, progress: Progress = silent
) -> Iterator[Backend]:
    """The Verilog, compiled by "verilator" or "cxxrtl". Each step's result is checked."""
    from loopwire.sim.rtl.compiled import CompiledSimulation

    core = simulation_of(design.loop, "core")
    pins = CompiledSimulation(core.circuit(design), simulator=simulator, progress=progress)
    yield core(design, pins)


@contextmanager
def on_bench(
    design: "Core",
    *,
    simulator: str | None = None,
    waves: str | Path | None = None,
    progress: Progress = silent,
) -> Iterator[Backend]:
    """The Verilog under cocotb, on "verilator" or "icarus". Each clock's writes are checked too."""
    from loopwire.sim.cocotb.simulation import watch

    dump = Path(waves) if waves else None
    with watch(design, simulator=simulator, waves=dump, progress=progress) as pins:
        yield simulation_of(design.loop, "core")(design, pins)


def options_of(machine: Machine) -> list[str]:
    """The keyword arguments that a run of this machine takes, beside those of every run."""
    parameters = inspect.signature(machine.referee).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]


def referee_for(model: Model, program: Any, **options: Any) -> Referee[Run]:
    """Options that are None keep their defaults."""
    machine = model.machine
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - options_of(machine):
        known = ", ".join(options_of(machine)) or "none"
        raise LoopwireError(f"a run of {machine.name} has no option {name!r}; it has: {known}")
    return machine.referee(program, model, **given)


def run(
    model: Model,
    program: Any,
    on: Opened | None = None,
    *,
    max_steps: int | None = None,
    progress: Progress = silent,
    observer: Observer | None = None,
    advise: Callable[[str], object] = lambda advice: None,
    **options: Any,
) -> Run:
    """Run a program of any machine and check it; by default on integers.

    A difference is no exception: it ends the run, and is its `mismatch`.
    """
    if max_steps is not None and (max_steps := whole_number(max_steps, "max_steps")) < 0:
        raise LoopwireError(f"a run cannot have {max_steps} steps")
    referee = referee_for(model, program, **options)
    referee.rehearse(max_steps)
    with on or on_integers(model) as backend:
        if type(backend.loop) is not type(model.machine.loop):
            raise LoopwireError(f"the back end is not for the loop of {model.machine.name}")
        return lockstep(
            referee,
            backend,
            max_steps=max_steps,
            progress=progress,
            observer=observer,
            advise=advise,
        )


def starting_queue(model: Model, program: Any, tape: str | None = None) -> Tokens:
    """What the loop holds before the first pass."""
    return referee_for(model, program, tape=tape).start


class Common(TypedDict, total=False):
    """What every run takes."""

    max_steps: int | None
    progress: Progress
    observer: Observer | None


def run_program(
    model: Model,
    program: str | Path,
    on: Opened | None = None,
    *,
    pc: int = 0,
    read_byte: Callable[[], int | None] = lambda: None,
    on_output: Callable[[bytes], object] = lambda data: None,
    **common: Unpack[Common],
) -> SubleqRun:
    """Run a SUBLEQ program file or example. `read_byte` returns None at the end of the input."""
    terminal = Terminal(read_byte, on_output)
    return cast(SubleqRun, run(model, program, on, pc=pc, terminal=terminal, **common))


def run_turing(
    model: Model,
    program: Any,
    on: Opened | None = None,
    *,
    tape: str | None = None,
    **common: Unpack[Common],
) -> TapeRun:
    """Run a Turing machine. `tape` replaces the input that its file gives."""
    return cast(TapeRun, run(model, program, on, tape=tape, **common))


def run_text(
    model: Model,
    prompt: Sequence[int],
    on: Opened | None = None,
    *,
    stop: int | None = None,
    temperature: float = 0.0,
    seed: int = 0,
    **common: Unpack[Common],
) -> TextRun:
    """Append tokens to `prompt` up to the token `stop`, `max_steps`, or a full context."""
    ran = run(model, prompt, on, stop=stop, temperature=temperature, seed=seed, **common)
    return cast(TextRun, ran)


def run_micropy(
    model: Model, program: Any, on: Opened | None = None, *, seed: int = 0, **common: Unpack[Common]
) -> MicroPyRun:
    """Run a MicroPy program. A `seed` other than 0 gives the names random tokens."""
    return cast(MicroPyRun, run(model, program, on, seed=seed, **common))


def run_custom(
    model: Model, state: Any, on: Opened | None = None, **common: Unpack[Common]
) -> StateRun:
    """Run a machine of your own, from a state that its `encode` takes."""
    if not isinstance(model.machine, Custom):
        raise LoopwireError(f"the machine {model.machine.name} is not a custom one")
    return cast(StateRun, run(model, state, on, **common))
