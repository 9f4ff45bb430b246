"""Builds a bitstream, and gives its figures. Several scripts ask for the same design, and routing
takes minutes, so a build is kept for as long as nothing that decides it has changed."""

import hashlib
import json
import re
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from bench.figures import OUTPUT, ROOT, cpu_seconds, progress
from loopwire.boards.bitstream import choose_clock
from loopwire.boards.board import find_board
from loopwire.boards.build import BuildReport, build
from loopwire.boards.fit import design_for, shell_luts
from loopwire.boards.gateware.computer import Computer
from loopwire.boards.gateware.top import write_sources
from loopwire.boards.toolchain import NETLIST
from loopwire.boards.tools import YOSYS
from loopwire.model.files import scratch_folder

BUILDS = OUTPUT / "builds"
MOST_MINUTES = 15

_FLOW = ("boards/families/*.py", "boards/floorplan.py", "boards/toolchain.py")
_SHOWN = (
    *("clock_mhz", "fmax_mhz", "seed", "lanes", "depth", "array_use", "multipliers"),
    *("logic_multipliers", "block_rams", "luts", "cycles_per_pass", "passes_per_second"),
)


def _digest(model, design, board, options):
    """Of the circuit, the options, the tools' versions and the code that runs the tools.

    Where the circuit's source lines stand does not count.
    """
    clock = choose_clock(board)
    shell = Computer(model=model, design=design, board=board).shell(clock.hz)
    with scratch_folder() as folder:
        write_sources(board, shell, clock, folder)
        flow = [path for pattern in _FLOW for path in sorted(ROOT.glob(pattern))]
        contents = [path.read_bytes() for path in (*sorted(folder.iterdir()), *flow)]
    contents = [re.sub(rb" *attribute \\src .*\n", b"", content) for content in contents]
    versions = [version(tool.package) for tool in (YOSYS, board.part.router)]
    described = repr((board.name, sorted(options.items()), versions)).encode()
    return hashlib.sha256(b"".join([described, *contents])).hexdigest()[:16]


def routed(figures, name, model, board, *, most_minutes=MOST_MINUTES, **options):
    """Adds the figures of `build(model, ..., board, **options)`, and returns its report."""
    board = find_board(board)
    options = {"seed": 1} | {key: value for key, value in options.items() if value is not None}
    design = design_for(model, board, multipliers=options.get("multipliers"))
    folder = BUILDS / f"{board.name}-{_digest(model, design, board, options)}"
    record = folder.with_name(f"{folder.name}.json")
    if not record.exists():
        started = cpu_seconds()
        report = build(model, folder, board, **options, keep_netlist=True, progress=progress)
        record.write_text(json.dumps([(cpu_seconds() - started) / 60, asdict(report)]))
    minutes, fields = json.loads(record.read_text())
    report = BuildReport(**fields)

    figures.add(f"{name}: CPU minutes to build", minutes, at_most=most_minutes)
    for field in _SHOWN:
        if fields[field] is not None:
            figures.add(f"{name}: {field}", fields[field])
    figures.add(f"{name}: safe_mhz", report.safe_mhz, at_least=report.clock_mhz)
    for resource, estimate in estimates(design, board).items():
        figures.add(f"{name}: {resource}, estimated", estimate)
    return report


def estimates(design, board):
    """What sizing expects the whole top level to take."""
    needs, shell = design.resources, shell_luts(find_board(board), streamed=design.streamed)
    return {
        "multipliers": needs.multipliers,
        "block_rams": needs.block_rams,
        "luts": needs.luts + shell,
    }


def netlist_of(report):
    return Path(report.bitstream).with_name(NETLIST)
