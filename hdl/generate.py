"""A design as files for other people's projects."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from loopwire.hdl.buses import bus_files, require_bus
from loopwire.hdl.buses.registers import RegisterMap
from loopwire.hdl.core import Core
from loopwire.hdl.export.blocks import Blocks, comment
from loopwire.hdl.export.folder import write_folder
from loopwire.hdl.export.interface import Interface
from loopwire.hdl.export.names import Names
from loopwire.hdl.export.testbench import testbench
from loopwire.hdl.ports import Exchange
from loopwire.machines.wording import counted
from loopwire.model.files import require_folder
from loopwire.model.progress import Progress, silent


@dataclass(frozen=True, kw_only=True)
class CoreReport:
    """`cycles_per_pass` is exact unless `streamed`. `luts` and `block_rams` are estimates."""

    cycles_per_pass: int
    multipliers: int
    logic_multipliers: int
    luts: int
    block_rams: int
    streamed: bool
    stream_bytes: int
    fits: bool
    engine: str
    lanes: int | None = None
    depth: int | None = None
    array_use: float | None = None
    """The share of the folded engine's multiplier cycles that do useful work."""
    queue_tokens: int | None = None
    """What the lag loop's queue can hold."""
    full_speed_tokens: int | None = None
    """The shortest queue on which a pass takes `cycles_per_pass`."""
    context_tokens: int | None = None
    """What the append loop's context can hold."""
    latency_cycles: int | None = None
    """From an encoder's first input beat to its last output beat."""


def describe_core(design: Core) -> CoreReport:
    resources = design.resources
    return CoreReport(
        cycles_per_pass=design.cycles_per_pass,
        multipliers=resources.multipliers,
        luts=resources.luts,
        block_rams=resources.block_rams,
        streamed=design.streamed,
        stream_bytes=2 * resources.stream_words,
        fits=not resources.excess(design.target),
        **design.details(),
    )


def _header(design: Core, names: Names, interface: Interface) -> str:
    about = "about " if design.streamed else ""
    return comment(
        f"Module {names.core}: a transformer, and the loop that feeds it. "
        f"A forward pass takes {about}{counted(design.cycles_per_pass, 'clock')}. "
        "Loopwire generated it, so change the model or the options rather than this file.",
        "\n".join(f"`{port.name}`: {port.meaning}" for port in interface.ports.values()),
    )


def generate(
    design: Core,
    folder: str | Path,
    *,
    device: str | None = None,
    name: str | None = None,
    bus: str | None = None,
    inline: bool | None = None,
    vectors: Sequence[Exchange] = (),
    extra: Mapping[str, str] = {},
    progress: Progress = silent,
    advise: Callable[[str], object] = warnings.warn,
) -> CoreReport:
    """Write the Verilog, `ports.json`, `report.json` and, if it is streamed, `weights.bin`.

    With a `device`, multipliers are that device's primitives. A `name` prefixes every module and
    file. If `inline`, the core is one file with its memories' contents, as an unnamed one is by
    default. A `bus` adds a wrapper with registers. The `vectors` of `sim.vectors` add a testbench.
    `extra` has the texts of more files, by their names.
    """
    require_bus(bus)
    require_folder(Path(folder))
    names, report, interface = Names(name), describe_core(design), Interface.of(design)
    progress("writing Verilog", 0, None)
    blocks = Blocks(design.verilog_for(device) if device else design.verilog, names)
    header = _header(design, names, interface)
    texts = blocks.files(names.core, header, inline=name is None if inline is None else inline)
    if bus:
        texts |= bus_files(bus, RegisterMap.of(design, interface), names)
    texts[names.sources] = "".join(f"{file}\n" for file in texts if file.endswith(".v"))
    weights = names.document("weights.bin")
    if vectors:
        bench = testbench(design, names, interface, vectors, blocks.memories, weights)
        texts[names.testbench] = bench
    documents = {
        "ports.json": {
            "module": names.core,
            "positions": design.graph.positions,
            "ports": [port._asdict() for port in interface.ports.values()],
            **design.port_formats(),
        },
        "report.json": asdict(report) | design.parts(),
    }
    for file, document in documents.items():
        texts[names.document(file)] = json.dumps(document, indent=2) + "\n"

    files = {file: text.encode() for file, text in {**texts, **extra}.items()}
    if design.streamed:
        files[weights] = design.weight_stream.tobytes()
    if kept := write_folder(Path(folder), names, files):
        listed = ", ".join(file.name for file in kept)
        advise(f"Files in {folder} that may hold changes of yours were kept as {listed}.")
    return report
