"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[str, Argument(metavar="MODEL", help="A model file, or a bundled model's name.")]
Program = Annotated[
    str, Argument(metavar="PROGRAM", help="A program file, or a bundled program's name.")
]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

Html = Annotated[Path | None, Option(metavar="FILE", help="Write a page that plays the run back.")]

Board = Annotated[str, Option(metavar="NAME", help="The board to size the design for.")]
Multipliers = Annotated[
    int | None, Option(metavar="N", help="Use at most this many DSP blocks. [default: the board's]")
]
Engine = Annotated[
    str,
    Option(
        metavar="auto|folded|unrolled", help="The kind of engine; auto is the fastest that fits."
    ),
]

MaxSteps = Annotated[int | None, Option(metavar="N", help="End the run after this many steps.")]
Pc = Annotated[int, Option(metavar="N", help="The address of the first instruction.")]
Input = Annotated[
    str | None,
    Option(
        "--input",
        metavar="TEXT",
        help="What a SUBLEQ program reads [default: standard input], or a Turing machine's tape "
        "[default: its file's].",
    ),
]
