"""Programs for the 16-bit machine, in the formats of the small one."""

from collections.abc import Mapping
from pathlib import Path

from loopwire.machines.library import Library
from loopwire.machines.machine import Witness
from loopwire.machines.subleq.program import parse_program
from loopwire.machines.subleq.source import Memory
from loopwire.machines.wording import as_flags

MEMORY = Memory(cells=1 << 16, words=range(-(1 << 15), 1 << 16))
"""A word may be written with a sign or without: -1 is 65535."""

PORT = MEMORY.cells - 1
_CELLS_PER_LINE = 16

_LIBRARY = Library(
    package="loopwire.machines.subleq16",
    borrowed=("loopwire.machines.subleq",),
    max_bytes=MEMORY.max_file_bytes,
)

bundled_programs = _LIBRARY.names


def load_program(source: str | Path) -> list[int]:
    """Every cell of the program in a file or, if there is no such file, of a bundled one."""
    return parse_program(_LIBRARY.read(source), MEMORY, str(source))


def starting_at(pc: int, cells: Mapping[int, int]) -> Witness:
    """An image of these cells, with the options that start it there with that byte at the port."""
    byte = cells.get(PORT, PORT)
    typed = bytes([byte]) if byte < 256 else b""
    words = [str(cells.get(address, 0)) for address in range(max(cells.keys() - {PORT}) + 1)]
    starts = range(0, len(words), _CELLS_PER_LINE)
    lines = [" ".join(words[start : start + _CELLS_PER_LINE]) for start in starts]
    options = {"pc": pc} | ({"input": typed} if PORT in cells else {})
    return Witness("dec", "\n".join([f"# Run this with {as_flags(options)}", *lines, ""]), options)
