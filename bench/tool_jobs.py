"""The command lines that `bench.tools` times."""

import shlex
from collections.abc import Mapping
from typing import NamedTuple

from bench.figures import CHECKPOINT, ROOT

MACHINES = ("subleq16", "subleq", "turing-direct", "turing", "micropy", "text", "encoder")
SIZES = ("usual", "tenfold")

_DESIGN = "boards.fit.design_for"
_QUANTIZE = "quantize.api.quantize_file"
_INPUTS = shlex.quote(str(ROOT / "bench/tool_inputs.py"))


class ToolJob(NamedTuple):
    """`lines` has the usual command line and, if the job has a `size`, one of ten times that.

    A `cold` job starts with no simulator built. A `long` one is left out unless it is asked for.
    """

    machine: str
    name: str
    size: str
    lines: tuple[str, ...]
    functions: tuple[str, ...]
    cold: bool = False
    long: bool = False
    most: Mapping[str, float] = {}
    """The targets at the usual size, by the fields of a cost."""
    most_tenfold: Mapping[str, float] = {}

    @property
    def command(self):
        return self.name.partition(",")[0]


def _counted(machine, name, what, count, line, *functions):
    lines = line.format(count), line.format(10 * count)
    return ToolJob(machine, name, f"{count:,} {what}", lines, functions)


def _sized(machine, name, line, *functions, **others):
    return ToolJob(machine, name, "parameters", tuple(map(line.format, SIZES)), functions, **others)


def _train(machine, steps, tenfold):
    line = f"train {machine} --steps {steps} --seed 2027 -o {machine}"
    lines = f"{line}-usual.pt", f"{line}-tenfold.pt {tenfold}"
    return ToolJob(machine, "train", "parameters", lines, ("train.api.train",))


def _quantize(machine, options):
    line = f"quantize {machine}-{{0}}.pt -o {machine}-{{0}}.safetensors {options}"
    return _sized(machine, "quantize", line, _QUANTIZE)


def _compiling(machine, model="{machine}-{size}.safetensors", sizes=SIZES):
    def job(name, line, *functions, **others):
        lines = tuple(line.format(machine=machine, size=size) for size in sizes)
        return ToolJob(machine, name, "parameters" * (len(sizes) > 1), lines, functions, **others)

    generating, most = (_DESIGN, "hdl.generate.generate"), {"seconds": 30}
    yield job("generate", f"generate {model} -o {{machine}}-{{size}}", *generating, most=most)
    yield job("report", f"report {model} -o report.html", "report.overview.write_report")


def _build(machine, given):
    """The figures of the boards have the time of each larger build."""
    line = f"build {given} -o built"
    return ToolJob(machine, "build", "", (line,), ("boards.build.build",), long=True)


def _running(machine, program, *, cpu, rtl, sim, **others):
    """Each number is the usual steps: on the CPU, on RTL, under cocotb, or of the job so named."""
    given, function = f"{program} --max-steps {{}}", "sim.run.run"
    for name, option, *more in (
        ("run", ""),
        ("float", "--on float"),
        ("html", "--html run.html", "report.playback.write_playback"),
    ):
        steps = others.get(name, cpu)
        yield _counted(machine, name, "steps", steps, f"run {given} {option}", function, *more)
    for name, steps, line in (
        ("rtl", rtl, f"run {given} --on rtl"),
        ("virtual", others.get("virtual", rtl), f"run {given} --on board --port virtual"),
        ("sim", sim, f"sim {given}"),
    ):
        yield ToolJob(
            machine, f"{name}, first", "", (line.format(1),), (_DESIGN, function), cold=True
        )
        yield _counted(machine, name, "steps", steps, line, _DESIGN, function)


def _reading(machine, suffix, model=None):
    """The larger file is near a limit of its format or its machine. One step is run."""
    line = f"run {model or machine} {machine}-{{0}}.{suffix} --max-steps 1"
    job = _sized(machine, f"read, .{suffix}", line, "sim.run.run", most_tenfold={"seconds": 10})
    return job._replace(size="file")


def _tune(machine, steps):
    line = f"tune {machine} -o tuned.safetensors --steps {{}}"
    return _counted(machine, "tune", "steps", steps, line, "train.tuning.tune")


def _subleq():
    yield _train("subleq", 10, "--width 72")
    yield _quantize("subleq", "--weight-bits 8 --activation-bits 8")
    line = f"quantize {shlex.quote(str(CHECKPOINT))} -o searched.safetensors"
    most = {"seconds": 120, "megabytes": 2048}
    yield ToolJob("subleq", "quantize, searching", "", (line,), (_QUANTIZE,), long=True, most=most)
    yield _tune("subleq", 5)
    line = "verify subleq --states {0} --search-states {0} --seed 2027"
    yield _counted("subleq", "verify", "states", 2_000, line, "sim.verify.verify")
    yield from _compiling("subleq")
    line = "generate subleq -o on-bus --name subleq --bus axi-lite"
    yield ToolJob("subleq", "generate, --bus", "", (line,), (_DESIGN, "hdl.generate.generate"))
    yield from _running("subleq", "subleq program.sq", cpu=500, rtl=30, sim=1)


def _turing():
    yield _train("turing", 100, "--width 160 --hidden 176")
    yield _quantize("turing", "--weight-bits 5 --activation-bits 8")
    yield _tune("turing", 20)
    yield ToolJob("turing", "verify", "", ("verify turing",), ("sim.verify.verify",), long=True)
    yield from _compiling("turing")
    yield _reading("turing", "tm")
    yield from _running("turing", "turing program.tm", cpu=500, rtl=10, sim=1)


def _text():
    options = f"--machine text --weight-bits 8 --activation-bits 12 --module {_INPUTS}:{{0}}"
    yield (job := _quantize("text", f"{options} --context 64"))
    line = f"quantize text-long.pt -o text-long.safetensors {options.format('long')} --context 640"
    yield job._replace(name="quantize, context", size="context", lines=(job.lines[0], line))
    yield from _compiling("text")
    program = "text-long.safetensors --prompt 0 --temperature 1"
    yield from _running("text", program, cpu=60, rtl=60, sim=2)


def _micropy(model):
    yield _train("micropy", 1, "--width 448 --hidden 544")
    yield _quantize("micropy", "--weight-bits 8 --activation-bits 9 --context 768")
    line = f"verify {model} --states {{}} --seed 2027"
    yield _counted("micropy", "verify", "steps", 300, line, "sim.verify.verify")
    yield from _compiling("micropy")
    yield _reading("micropy", "micropy", model)
    yield from _running("micropy", f"{model} program.micropy", cpu=20, rtl=3, sim=1)


def _memory(machine, program, *suffixes):
    """Each of these networks has one size."""
    for name, line, function in (
        ("train", f"train {machine} --seed 2027 -o {machine}.pt", "train.api.train"),
        ("quantize", f"quantize {machine}.pt -o {machine}.safetensors", _QUANTIZE),
        ("verify", f"verify {machine}", "sim.verify.verify"),
    ):
        yield ToolJob(machine, name, "", (line,), (function,))
    yield from _compiling(machine, machine, SIZES[:1])
    yield _build(machine, machine)
    yield from (_reading(machine, suffix) for suffix in suffixes)
    steps = {"cpu": 1_000_000, "float": 1_000, "html": 1_000, "rtl": 100_000, "sim": 100}
    yield from _running(machine, f"{machine} {program}", **steps)


def _encoder():
    module = f"--machine encoder --module {_INPUTS}:encoder_{{0}} --calibration encoder.npy"
    yield _quantize("encoder", f"{module} --weight-bits 8 --activation-bits 10")
    yield from _compiling("encoder")
    model = "encoder-usual.safetensors"
    yield _build("encoder", f"{model} --board icebreaker")
    yield _reading("encoder", "csv", model)
    yield from _running("encoder", f"{model} encoder-inputs.npy", cpu=2_000, rtl=20, sim=1)


def all_jobs(micropy="micropy"):
    """`micropy` is the model that runs MicroPy's programs."""
    return [
        ToolJob("any", "help", "", ("--help",), (), most={"seconds": 0.3}),
        ToolJob("any", "list", "", ("list",), ("boards.tools.installed_tools",)),
        *_memory("subleq16", "program.sq", "sq", "dec"),
        *_subleq(),
        *_memory("turing-direct", "program.tm", "tm", "yaml"),
        *_turing(),
        *_micropy(shlex.quote(micropy)),
        *_text(),
        *_encoder(),
    ]
