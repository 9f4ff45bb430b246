"""Synthesis, place and route, and packing, with Yosys and nextpnr.

Each step works in a folder and leaves its log there. Tools get only relative paths, because
YoWASP's builds see a temporary folder of their own.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from loopwire.boards.families import Cell, Part, Tool
from loopwire.boards.router_log import BadRoute, PlacerStuck, RouterLog
from loopwire.boards.tools import YOSYS, find_tool
from loopwire.machines.errors import LoopwireError
from loopwire.model.progress import Progress, silent
from loopwire.sim.rtl.subprocesses import run_command

NETLIST = "netlist.json"
ROUTED = "routed.json"
REPORT = "nextpnr.json"

_READERS = {".v": "read_verilog", ".sv": "read_verilog -sv", ".il": "read_rtlil"}
_APPLY_MARKS = (
    "proc",
    "memory_collect",
    # Amaranth's memories give the old word when a read meets a write, and Yosys would put a bypass
    # after each block RAM to do the same. A memory marked `no_rw_check` needs none.
    # A port read from Verilog has no clock yet, and Yosys heeds the mark itself when it adds one.
    "setparam -set RD_COLLISION_X_MASK 1'b1 a:no_rw_check r:RD_PORTS=1 %i r:WR_PORTS=1 %i"
    " r:RD_CLK_ENABLE=1'b1 %i",
    # Copies of a register that are marked `preserve` must not be merged.
    "setattr -set keep 1 a:preserve %ci1 t:$dff %i",
)
_PATIENCE = (20, 40, 200)
"""For each seed in turn, how many thousand arcs the router may take to make any progress."""


@dataclass(frozen=True, kw_only=True)
class Routed:
    """What nextpnr reports. `luts` counts logic cells; `fmax_mhz` is that of the slowest clock."""

    fmax_mhz: float
    safe_mhz: float
    """An estimate that also allows for the delays which nextpnr understates."""
    luts: int
    multipliers: int
    block_rams: int
    seed: int


def _plain(name: str) -> str:
    """Yosys scripts have no dependable quoting, so a name must need none."""
    if not re.fullmatch(r"\w[\w.-]*", name, flags=re.ASCII):
        raise LoopwireError(f"{name!r} must consist of letters, digits, '_', '.' and '-'")
    return name


def _run(
    tool: Tool, arguments: Sequence[str], folder: Path, on_line: Callable[[str], None] | None = None
) -> None:
    with (folder / f"{tool.name}.log").open("a", buffering=1, encoding="utf-8") as log:

        def follow(line: str) -> None:
            log.write(line)
            if on_line:
                on_line(line)

        outcome = run_command([find_tool(tool), *arguments], folder=folder, on_line=follow)
    if outcome.status:
        usage = re.findall(r"(\w+):\s+(\d+)/\s*(\d+)\s+\d+%", outcome.output)
        excess = [
            f"{used} {cell} where the part has {has}"
            for cell, used, has in usage
            if int(used) > int(has)
        ]
        cause = f"the design needs {', '.join(excess)}" if excess else outcome.cause
        if "has no driver" in cause:
            cause += " If it holds a product, give each multiplier a register of its own."
        raise LoopwireError(f"{tool.name} failed: {cause}")


def _require_defined(cells: dict[str, Cell], part: Part) -> None:
    """Yosys 0.71 can tie the readers of a `keep` wire to x. That routes, and computes wrongly."""
    for name, cell in cells.items():
        if cell["type"].startswith(part.logic_cells) and ["x"] in cell["connections"].values():
            raise LoopwireError(f"Yosys left an input of {name} undefined; try another version")


def synthesize(
    folder: Path,
    sources: Sequence[str],
    part: Part,
    *,
    top: str,
    only_pin: str | None = None,
    progress: Progress = silent,
) -> Path:
    """Turn Verilog or RTLIL files in `folder` into `netlist.json` there.

    With `only_pin`, the other ports keep their logic but take no pin.
    """
    script, top = [], _plain(top)
    for source in sources:
        if Path(source).suffix not in _READERS:
            raise LoopwireError(f"{source!r} is neither Verilog nor RTLIL")
        script.append(f"{_READERS[Path(source).suffix]} {_plain(source)}")
    # Only the folded engine keeps copies of registers.
    pipelined = any(b"preserve" in (folder / source).read_bytes() for source in sources)
    synthesis = part.pipelined_synthesis if pipelined else part.synthesis
    script += [*_APPLY_MARKS, *synthesis(top)]
    if only_pin:
        script.append(f"delete -port {top}/x:* {top}/w:{_plain(only_pin)} %d")
    script.append(f"write_json {NETLIST}")
    (folder / "synthesize.ys").write_text("\n".join(script) + "\n")
    progress("synthesizing", 0, None)
    _run(YOSYS, ["synthesize.ys"], folder)
    netlist = json.loads((folder / NETLIST).read_bytes())
    _require_defined(netlist["modules"][top]["cells"], part)
    part.finish_netlist(netlist["modules"][top])
    # ABC leaves unused variants of the library's cells, whose settings would count as the design's.
    used = {cell["type"] for cell in netlist["modules"][top]["cells"].values()}
    for name in netlist["modules"].keys() - used:
        if name.startswith("$paramod"):
            del netlist["modules"][name]
    (folder / NETLIST).write_text(json.dumps(netlist))
    return folder / NETLIST


def _route_with_some_seed(
    folder: Path,
    part: Part,
    arguments: list[str],
    placer: list[str],
    first_seed: int,
    progress: Progress,
) -> int:
    again = ""
    for seed, patience in enumerate(_PATIENCE, first_seed):
        progress(f"loading the netlist{again}", 0, None)
        log = RouterLog(progress, patience, part.false_holds)
        try:
            _run(part.router, [*arguments, *placer, f"--seed={seed}"], folder, log)
            return seed
        except PlacerStuck:
            progress("starting again with the default placer", 0, None)
            return _route_with_some_seed(folder, part, arguments, [], seed, progress)
        except BadRoute as error:
            again, fault = f" again, with seed {seed + 1}, as {error}", error
    raise LoopwireError(
        f"none of {len(_PATIENCE)} seeds gave a route, and with the last, {fault}; "
        "a design with fewer multipliers is easier to route"
    )


def route(
    folder: Path,
    part: Part,
    *,
    target_mhz: float,
    constraints: str | None = None,
    seed: int = 1,
    progress: Progress = silent,
) -> Routed:
    """Place and route `netlist.json`, into `routed.json` and `nextpnr.json`.

    Missing the target is no error. After a stall or a hold violation, the router starts again with
    the next seed. `constraints` names a file in `folder`; without one, nextpnr picks the pins.
    """
    netlist = (folder / NETLIST).read_bytes()
    arguments = [
        *part.router_options(netlist, constraints),
        f"--json={NETLIST}",
        f"--report={REPORT}",
        f"--freq={target_mhz}",
        f"--write={ROUTED}",
        "--timing-allow-fail",
    ]
    seed = _route_with_some_seed(
        folder, part, arguments, part.better_placer(netlist), seed, progress
    )
    report = json.loads((folder / REPORT).read_text())
    if not report["fmax"]:
        raise LoopwireError("nextpnr found no path from one register to another to time")
    luts, multipliers, block_rams = (
        report["utilization"].get(cell, {"used": 0})["used"] for cell in part.counted_cells
    )
    fmax_mhz = min(clock["achieved"] for clock in report["fmax"].values())
    return Routed(
        fmax_mhz=fmax_mhz,
        safe_mhz=1000 / part.safe_period(1000 / fmax_mhz, netlist),
        luts=luts,
        multipliers=multipliers,
        block_rams=block_rams,
        seed=seed,
    )


def pack(folder: Path, part: Part, *, progress: Progress = silent) -> Path:
    """Turn `routed.json` in `folder` into a bitstream there."""
    progress("writing the bitstream", 0, None)
    if part.configuration:
        as_it_is = [f"--json={ROUTED}", "--no-pack", "--no-place", "--no-route"]
        _run(part.router, [*part.device_options, *as_it_is, part.configuration], folder)
    _run(part.packer, part.packer_options(), folder)
    return folder / part.bitstream


def route_verilog(
    verilog: str,
    folder: Path,
    part: Part,
    *,
    top: str,
    target_mhz: float,
    progress: Progress = silent,
) -> Routed:
    """Measure a bare module whose clock is `clk`. Paths from and to its ports are not timed."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "design.v").write_text(verilog, encoding="utf-8")
    synthesize(folder, ["design.v"], part, top=top, only_pin="clk", progress=progress)
    return route(folder, part, target_mhz=target_mhz, progress=progress)
