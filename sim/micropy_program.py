"""A MicroPy program as the first context of a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loopwire.machines.errors import LoopwireError
from loopwire.machines.micropy.interpreter import Interpreter, PastLimit
from loopwire.machines.micropy.language import MissingAttribute, Program
from loopwire.machines.micropy.loader import load_program
from loopwire.machines.micropy.machine import MicroPy
from loopwire.machines.micropy.prompt import Prompt
from loopwire.machines.micropy.trials import named
from loopwire.model.model import Model

MicroPyProgram = str | Path | Program
"""A file, a bundled name, or the program itself."""


def micropy_of(model: Model) -> MicroPy:
    if not isinstance(model.machine, MicroPy):
        raise LoopwireError(f"the machine {model.machine.name} does not run MicroPy programs")
    return model.machine


@contextmanager
def naming(
    program: MicroPyProgram, faults: tuple[type[Exception], ...] = (PastLimit, MissingAttribute)
) -> Iterator[None]:
    """Puts the file's name in front of what the interpreter finds wrong with it."""
    try:
        yield
    except faults as error:
        if not isinstance(program, Program):
            error.args = (f"{program}: {error}",)
        raise


def prompt_for(model: Model, program: MicroPyProgram, seed: int = 0) -> Prompt:
    """Raises `LoopwireError` if the program has too many names, or does not fit the context."""
    positions = micropy_of(model).positions
    if seed < 0:
        raise LoopwireError(f"a seed is 0 or more, not {seed}")
    loaded = program if isinstance(program, Program) else load_program(program)
    with naming(program, (LoopwireError,)):
        return Interpreter(named(loaded, seed), positions).prompt
