"""Loading programs, from files or by the name of a bundled example."""

from pathlib import Path

from loopwire.machines.errors import LoopwireError
from loopwire.machines.library import Library
from loopwire.machines.source import require_size, within
from loopwire.machines.subleq.assembler import assemble
from loopwire.machines.subleq.image import is_image, parse_image, refuse_lookalikes
from loopwire.machines.subleq.machine import Subleq

MAX_PROGRAM_BYTES = 256 * 1024

_LIBRARY = Library(package="loopwire.machines.subleq", max_bytes=MAX_PROGRAM_BYTES)

bundled_programs = _LIBRARY.names


def load_program(source: str | Path, machine: Subleq) -> list[int]:
    """Every cell of the program in a file or, if there is no such file, of a bundled one."""
    return parse_program(_LIBRARY.read(source), machine, str(source))


def parse_program(text: str, machine: Subleq, name: str = "program") -> list[int]:
    """Every cell of a number image or of assembly. Messages call the text `name`."""
    with within(name):
        require_size(len(text), MAX_PROGRAM_BYTES)
        if is_image(text):
            cells = parse_image(text, machine.cells)
        else:
            refuse_lookalikes(text)
            cells = assemble(text, machine.cells)
        if not cells:
            raise LoopwireError("the program is empty")
    return cells + [0] * (machine.cells - len(cells))
