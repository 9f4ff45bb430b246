"""The commands that run a program: run and sim."""

import sys
from enum import StrEnum
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Exit, Option

from loopwire.boards import DEFAULT_BOARD
from loopwire.cli import options
from loopwire.cli.console import Display, LiveLine, echo, note, show, show_progress
from loopwire.cli.watching import LiveView
from loopwire.machines.errors import LoopwireError
from loopwire.machines.terminal import Terminal
from loopwire.model.files import atomic_file, require_apart, require_output

Program = Annotated[
    str | None,
    Argument(metavar="[PROGRAM]", help="A program's file or name, or an encoder's inputs."),
]
Prompt = Annotated[str | None, Option(metavar="N,N...", help="Text: the prompt, as token ids.")]
Words = Annotated[
    str | None, Option("--text", metavar="WORDS", help="Text: the prompt, for the tokenizer.")
]
Stop = Annotated[
    int | None,
    Option(
        metavar="TOKEN",
        help="Text: end after this token id; -1 for none. [default: the model's end token]",
    ),
]
Temperature = Annotated[
    float, Option(metavar="T", help="Text: 0, the default, takes the likeliest token.")
]
Seed = Annotated[
    int, Option(metavar="N", help="Text: equal seeds give equal samples. MicroPy: shuffle names.")
]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="OUT.npy", help="Encoder: write the outputs.")
]

_MACHINE_OPTIONS = ("labels", "pc", "input", "prompt", "text", "stop", "temperature", "seed")
_SYNONYMS = {"tape": "input"}
"""The options of a machine's runs that have another name on the command line."""
_ZERO_BY_DEFAULT = ("pc", "temperature", "seed")
_READ_BYTES = 1 << 16


class On(StrEnum):
    INT = "int"
    FLOAT = "float"
    RTL = "rtl"
    BOARD = "board"


class _Console:
    """Standard input and output as a program's terminal."""

    def __init__(self, *, silent: bool) -> None:
        self._silent, self.in_a_line = silent, False

    def terminal(self, display: Display) -> Terminal:
        def read(most: int = _READ_BYTES) -> bytes:
            display.clear()
            return cast(BufferedIOBase, sys.stdin.buffer).read1(most)

        def write(data: bytes) -> None:
            if data and not self._silent:
                display.clear()
                echo(data)
                self.in_a_line = not data.endswith(b"\n")

        return Terminal(lambda: next(iter(read(1)), None), write, read)


def _machine_options(known: list[str], model: str, given: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, by the machine's `known` names for them. Others are refused."""
    names = {_SYNONYMS.get(name, name): name for name in known}
    used = {
        option: value
        for option, value in given.items()
        if value is not None and (value or option not in _ZERO_BY_DEFAULT)
    }
    for option in sorted(used.keys() - names.keys()):
        taken = ", ".join(f"--{name}" for name in given if name in names)
        rest = f", which takes {taken}" if taken else ""
        raise LoopwireError(f"--{option} is not for {model}{rest}")
    return {names[option]: value for option, value in used.items()}


def _execute(
    model: str,
    program: str | None,
    *,
    machine: str | None,
    board: str,
    multipliers: int | None,
    engine: str,
    output: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """The body of both commands, which takes all their parameters."""
    from loopwire._model import load
    from loopwire._run import run_on
    from loopwire.sim.run import options_of

    loaded, console = load(model, machine), _Console(silent=as_json)
    known, labels = options_of(loaded.machine), given["labels"]
    given |= _machine_options(known, model, {name: given.pop(name) for name in _MACHINE_OPTIONS})
    if program is None and "prompt" not in known:
        raise LoopwireError(f"give a PROGRAM for {model} to run; `loopwire list` shows some")
    if output and not loaded.machine.gives_arrays:
        raise LoopwireError(f"--output is for an encoder, not for {model}")
    if output:
        require_output(output, model, program, labels)
        require_apart(output, given["html"], given.get("waves"))

    def advise(advice: str) -> None:
        display.clear()
        note(f"Note: {advice}")

    with show_progress() as display:
        if isinstance(display, LiveLine) and not as_json:
            given["observer"] = view = LiveView()
            display.view = view.lines
        ran, playback = run_on(
            loaded,
            None if program is None else Path(program),
            core=lambda: loaded.compile(board, multipliers=multipliers, engine=engine).core,
            board=board,
            model_file=model,
            terminal=console.terminal(display) if "terminal" in known else None,
            progress=display,
            advise=advise,
            **given,
        )
    if output and not (ran.mismatch or ran.limit):
        import numpy as np

        with atomic_file(output) as scratch, scratch.open("wb") as file:
            np.save(file, ran.output)
    lines = [""] * console.in_a_line + [ran.summary(), *ran.lines()]
    show(ran.as_json(), lines, as_json=as_json)
    for remark in ran.notes():
        note(f"Note: {remark}")
    if playback:
        part = f", with {playback.frames:,} of the steps" if playback.sampled else ""
        note(f"Wrote {given['html']}{part}.")
    if ran.mismatch:
        note(f"Mismatch at step {ran.mismatch.step}: {ran.mismatch.description}")
        raise Exit(1)
    if ran.limit:
        note(f"Error: {ran.limit}")
        raise Exit(2)


def run(
    model: options.Model,
    program: Program = None,
    on: Annotated[On, Option(help="What computes the steps.")] = On.INT,
    port: Annotated[
        str | None,
        Option(metavar="DEVICE", help="A serial port, or `virtual`. [default: the only board's]"),
    ] = None,
    build: Annotated[
        Path | None, Option(metavar="DIR", help="The folder that the board was flashed from.")
    ] = None,
    max_steps: options.MaxSteps = None,
    pc: options.Pc = 0,
    input: options.Input = None,
    prompt: Prompt = None,
    text: Words = None,
    stop: Stop = None,
    temperature: Temperature = 0.0,
    seed: Seed = 0,
    board: options.Board = DEFAULT_BOARD,
    multipliers: options.Multipliers = None,
    engine: options.Engine = "auto",
    labels: options.Labels = None,
    output: Output = None,
    html: options.Html = None,
    machine: options.Machine = None,
    as_json: options.Json = False,
) -> None:
    """Run a program or continue a text, and check each step."""
    if on is not On.BOARD and (port is not None or build):
        raise LoopwireError("--port and --build are for --on board; try --on board --port virtual")
    _execute(**locals())


def sim(
    model: options.Model,
    program: Program = None,
    simulator: Annotated[
        str | None, Option(metavar="verilator|icarus", help="[default: the first one installed]")
    ] = None,
    waves: Annotated[Path | None, Option(metavar="FILE", help="Write a VCD waveform.")] = None,
    max_steps: options.MaxSteps = None,
    pc: options.Pc = 0,
    input: options.Input = None,
    prompt: Prompt = None,
    text: Words = None,
    stop: Stop = None,
    temperature: Temperature = 0.0,
    seed: Seed = 0,
    board: options.Board = DEFAULT_BOARD,
    multipliers: options.Multipliers = None,
    engine: options.Engine = "auto",
    labels: options.Labels = None,
    output: Output = None,
    html: options.Html = None,
    machine: options.Machine = None,
    as_json: options.Json = False,
) -> None:
    """Run a program on the Verilog under cocotb, checking every clock."""
    _execute(**locals(), on="cocotb")
