"""The commands that make hardware of a model: generate, build and flash."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from loopwire.boards import DEFAULT_BOARD
from loopwire.cli import options
from loopwire.cli.console import note, show, show_progress
from loopwire.machines.wording import counted

if TYPE_CHECKING:
    from loopwire.hdl.generate import CoreReport


def _engine_lines(report: "CoreReport", label: str) -> list[str]:
    place = f"streamed ({report.stream_bytes:,} bytes)" if report.streamed else "on chip"
    in_logic = f" and {report.logic_multipliers} in logic" if report.logic_multipliers else ""
    if report.array_use is None:
        queue = f", at full speed from {report.full_speed_tokens} tokens in the queue"
        lines = [f"Unrolled{queue if report.full_speed_tokens else ''}."]
    else:
        array = f"A {report.lanes} x {report.depth} array, {report.array_use:.0%} busy"
        lines = [f"{array}; weights {place}."]
    if report.latency_cycles:
        lines.append(
            f"From an input's first beat to its last score: {report.latency_cycles:,} cycles."
        )
    if report.queue_tokens:
        lines.append(f"The queue holds {report.queue_tokens:,} tokens.")
    return [
        *lines,
        f"{counted(report.multipliers, 'multiplier')}{in_logic}, "
        f"{counted(report.block_rams, 'block RAM')}, {report.luts:,} logic cells ({label}).",
    ]


def generate(
    model: options.Model,
    output: options.Folder,
    board: options.Board = DEFAULT_BOARD,
    multipliers: options.Multipliers = None,
    engine: options.Engine = "auto",
    primitives: Annotated[
        bool, Option("--primitives", help="Use the board's DSP primitives, as `build` does.")
    ] = False,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Prefix every module and file with this.")
    ] = None,
    bus: Annotated[
        str | None,
        Option(metavar="wishbone|axi-lite", help="Add registers on this bus, and a C header."),
    ] = None,
    inline: Annotated[
        bool | None,
        Option(
            "--inline/--split",
            help="One file, or one for each block and memory. A named core is split by default.",
            show_default=False,
        ),
    ] = None,
    machine: options.Machine = None,
    as_json: options.Json = False,
) -> None:
    """Write a model's core as Verilog, with a testbench."""
    from loopwire.boards.board import find_board
    from loopwire.boards.fit import design_for, misfit
    from loopwire.boards.vendor import vendor_files
    from loopwire.hdl.buses import require_bus
    from loopwire.hdl.export.names import Names
    from loopwire.hdl.generate import generate
    from loopwire.model.model import load_model
    from loopwire.sim.vectors import vectors

    names = Names(name)
    require_bus(bus)
    loaded, chosen = load_model(model, machine), find_board(board)
    design = design_for(loaded, chosen, multipliers=multipliers, engine=engine)
    device = chosen.part.device if primitives else None
    with show_progress() as progress:
        runs, extra = vectors(loaded, design, note), vendor_files(loaded, design, chosen, name)
        report = generate(
            design,
            output,
            device=device,
            name=name,
            bus=bus,
            inline=inline,
            vectors=runs,
            extra=extra,
            progress=progress,
            advise=note,
        )
    if problem := misfit(design, chosen, as_written=True):
        note(f"Note: {problem}.")
    verilog = output / f"{names.core}.v"
    about = "about " if report.streamed else ""
    lines = [f"Wrote {verilog}: {about}{counted(report.cycles_per_pass, 'cycle')} per pass."]
    if not problem:
        mhz = chosen.clock_mhz
        speed = f"{mhz * 1e6 / report.cycles_per_pass:,.0f} passes a second"
        lines.append(f"On {chosen.name} at {mhz:g} MHz, that is {speed} (estimated until built).")
    sources, bench = output / names.sources, str(output / names.testbench) if runs else None
    lines.append(f"{sources} lists the Verilog files" + (f"; {bench} tests them." if runs else "."))
    if extra:
        lines.append(f"For the vendor's tools, there is also {', '.join(extra)}.")
    fields = {"verilog": str(verilog), "sources": str(sources), "testbench": bench}
    fields |= asdict(report)
    show(fields, lines + _engine_lines(report, "estimated"), as_json=as_json)


def build(
    model: options.Model,
    output: options.Folder,
    board: options.Board = DEFAULT_BOARD,
    multipliers: options.Multipliers = None,
    engine: options.Engine = "auto",
    program: Annotated[
        str | None, Option("--program", metavar="PROGRAM", help="Run this from power-up.")
    ] = None,
    tape: Annotated[
        str | None,
        Option("--input", metavar="TAPE", help="The tape for that program, if it has one."),
    ] = None,
    show_cell: Annotated[
        int | None, Option(metavar="N", help="Show this cell on the LEDs when the program halts.")
    ] = None,
    terminal: Annotated[
        bool, Option("--terminal", help="Make the serial port that program's input and output.")
    ] = False,
    clock_mhz: Annotated[
        float | None, Option(metavar="MHZ", help="The fastest clock to use. [default: no limit]")
    ] = None,
    machine: options.Machine = None,
    as_json: options.Json = False,
) -> None:
    """Make a bitstream for a board."""
    from loopwire.boards.build import build
    from loopwire.model.model import load_model

    with show_progress() as progress:
        report = build(
            load_model(model, machine),
            output,
            board,
            multipliers=multipliers,
            engine=engine,
            program=program,
            tape=tape,
            show_cell=show_cell,
            terminal=terminal,
            clock_mhz=clock_mhz,
            progress=progress,
        )
    lines = [
        f"Wrote {report.bitstream}, checked on the {report.checked_on}.",
        *_engine_lines(report, "routed"),
        f"{report.clock_mhz:.1f} MHz (routed for {report.fmax_mhz:.1f}, "
        f"estimated safe up to {report.safe_mhz:.1f}) over "
        f"{counted(report.cycles_per_pass, 'cycle')}: "
        f"{report.passes_per_second:,.1f} passes a second.",
    ]
    if report.clock_partly_estimated:
        lines.append(
            "That clock is partly estimated: nextpnr does not time this FPGA's DSP blocks."
        )
    if terminal:
        lines.append(
            "Flash it, open its serial port, and type. The program starts at the first key:\n"
            f"  python -m serial.tools.miniterm PORT {report.baud} --echo --eol LF"
        )
    show(asdict(report), lines, as_json=as_json)


def flash(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `build` wrote.")],
    persist: Annotated[
        bool, Option("--persist", help="Write the board's flash, so that it lasts.")
    ] = False,
    unprotect: Annotated[
        bool, Option("--unprotect", help="Overwrite a protected flash, and any bootloader in it.")
    ] = False,
    cable: Annotated[
        str | None, Option(metavar="NAME", help="A JTAG adapter, as openFPGALoader names it.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Put a bitstream on its board."""
    from loopwire.boards.flash import flash

    with show_progress() as progress:
        done = flash(folder, persist=persist, unprotect=unprotect, cable=cable, progress=progress)
    lines = [f"Flashed {done.board}{'' if done.persistent else ', until it loses power'}."]
    if done.needs_upload:
        lines.append("The first `loopwire run --on board` will upload the weights.")
    if done.setup:
        lines.append(done.setup)
    show(asdict(done), lines, as_json=as_json)
