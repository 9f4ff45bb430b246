"""The scripts behind the figures in the docs, as `python -m bench` runs them."""

from collections.abc import Callable
from typing import NamedTuple

from bench import needs
from bench.figures import (
    DIGITS_WEIGHTS,
    EFORTH,
    GATEGPT_WEIGHTS,
    GPT2,
    MINILM,
    PYTHIA,
    SHARED,
    STORIES,
)
from bench.tool_jobs import MACHINES

_VERILATOR, _ICARUS = needs.simulator("verilator"), needs.simulator("icarus")
_CASES = needs.file(SHARED / "cases/subleq-804.jsonl")
_EFORTH = needs.file(EFORTH)
_GATEGPT = needs.file(GATEGPT_WEIGHTS)
_TRANSFORMERS = needs.package("transformers", "dev")

_ROUTES, _TRAINS, _LONG = "it routes", "it trains", "it has no short form"


class Section(NamedTuple):
    """A line is a module of `bench`, with its arguments. `quick` is the lines of the quick form,
    or why it has none, or None if they are the same. A section `on_request` gives no figure."""

    about: str
    lines: list[str]
    quick: list[str] | str | None = None
    needs: tuple[Callable[[], str | None], ...] = ()
    on_request: bool = False


SECTIONS = {
    "tools": Section(
        "The time and memory of every command",
        [f"tools --long --machines {machine}" for machine in ("any", *MACHINES)],
        ["tools --usual-only --commands help list quantize verify generate report run float html"],
        (_VERILATOR,),
    ),
    "simulators": Section(
        "The speed of the integer model and of each simulator",
        ["simulators"],
        ["simulators --simulators verilator"],
        (_VERILATOR, _ICARUS),
    ),
    "peers": Section(
        "The FPGA against compiled C",
        ["peers", "peers --c-only subleq16 turing turing-direct micropy"],
        ["peers --unrouted"],
        (needs.c_compiler,),
    ),
    "gategpt-peer": Section(
        "gateGPT as compiled C",
        ["gategpt", "peers --c-only build/bench/gategpt.safetensors"],
        "it quantizes",
        (_GATEGPT, needs.c_compiler),
    ),
    "subleq-cases": Section("804 programs, on integers and on RTL", ["cases"], needs=(_CASES,)),
    "subleq-exactness": Section(
        "Sweeps, random states and searches",
        ["exactness"],
        ["exactness --states 50000 --search-states 20000"],
    ),
    "subleq-seeds": Section("Training from nothing, thrice", ["seeds"], _TRAINS, (_CASES,)),
    "subleq-tuning": Section("What `tune` gains at 4-bit weights", ["tuning"], _TRAINS),
    "published": Section(
        "SUBLEQ networks of the published size, through the SDRAM",
        ["published"],
        _LONG,
        (needs.file(SHARED / "checkpoints/subleq-d64.pt"),),
    ),
    "turing-proof": Section("Every window of the bundled network", ["turing_proof"]),
    "turing-training": Section("The same of one trained anew", ["turing_proof --train"], _TRAINS),
    "turing-passes": Section("The sieve, BB(4) and random machines", ["turing_passes"]),
    "turing-two-states": Section("All 20,736 machines, on RTL", ["turing_two_states"], _LONG),
    "verilog-proof": Section(
        "The Verilog of a memory machine, proved",
        ["memory.verilog", "memory.verilog --model turing-direct"],
    ),
    "memory-training": Section(
        "Training subleq16 and turing-direct from nothing, thrice each",
        ["memory.training subleq16", "memory.training turing-direct"],
        _TRAINS,
    ),
    "memory-network": Section(
        "Their checkpoints in plain PyTorch, and their proofs with a matrix zeroed",
        ["memory.network subleq16", "memory.network turing-direct"],
    ),
    "memory-proof": Section(
        "Their proofs, and the program files that show a halved weight",
        ["memory.proof subleq16", "memory.proof turing-direct"],
    ),
    "memory-runs": Section("eForth and BB(5), on integers", ["memory.runs"], needs=(_EFORTH,)),
    "memory-rtl": Section(
        "eForth, the sieve, BB(5) and all two-state machines, on the memory loop's RTL",
        ["memory.runs --on rtl", "turing_two_states --model turing-direct"],
        _LONG,
        (_EFORTH,),
    ),
    "gategpt": Section(
        "gateGPT against PyTorch", ["gategpt"], ["gategpt --names 4000"], (_GATEGPT,)
    ),
    "stories": Section(
        "stories260K: quantized, on RTL, in C, streamed and routed",
        ["stories"],
        ["stories --parts on_chip"],
        (needs.file(STORIES), _TRANSFORMERS, _VERILATOR, needs.c_compiler),
    ),
    "pythia": Section(
        "Pythia-14m at 8 bits, and through the SDRAM",
        ["language_models pythia --context 32 --tokens 2"],
        ["language_models pythia --context 32"],
        (_TRANSFORMERS, _VERILATOR, needs.downloaded(PYTHIA)),
    ),
    "gpt2": Section(
        "GPT-2 at 8 bits",
        ["language_models gpt2 --choices 1024"],
        _LONG,
        (_TRANSFORMERS, needs.downloaded(GPT2)),
    ),
    "styles": Section(
        "Nine ways to write a decoder, at two sizes",
        ["decoder_styles", "decoder_styles --size tenfold"],
        ["decoder_styles --on schedule"],
        (_TRANSFORMERS,),
    ),
    "micropy": Section(
        "MicroPy's examples, and steps of random programs",
        ["micropy"],
        ["micropy --inputs 2 --steps 10000"],
    ),
    "random-graphs": Section(
        "Random graphs in the three loops, clock by clock",
        ["random_graphs --first 200 --count 40", "lag_graphs", "decoder_graphs"],
        ["random_graphs --first 200 --count 3", "lag_graphs --count 3", "decoder_graphs --count 3"],
        (_ICARUS,),
    ),
    "link-faults": Section(
        "A serial link that damages frames", ["link_faults"], ["link_faults --faults 50"]
    ),
    "netlists": Section(
        "What synthesis makes, simulated",
        [
            "netlist icebreaker --steps 2",
            "netlist icebreaker --model turing --steps 1",
            "netlist tangnano9k --model turing --steps 1",
            "netlist ulx3s-85f --model turing --steps 6",
            "netlist ulx3s-85f --steps 2",
        ],
        _LONG,
        (_VERILATOR,),
    ),
    "subleq-boards": Section(
        "SUBLEQ, routed",
        ["boards ulx3s-85f --seeds 1 2 3", "boards icebreaker --program fibonacci"],
        _ROUTES,
    ),
    "turing-boards": Section(
        "The Turing machine, routed", ["boards --model turing ulx3s-85f icebreaker"], _ROUTES
    ),
    "catalog": Section("The Turing machine on every board, routed", ["catalog"], _ROUTES),
    "xilinx": Section(
        "The Verilog for the Artys, mapped by Yosys", ["xilinx", "xilinx --model turing"], _ROUTES
    ),
    "encoder-styles": Section(
        "Styles of encoder and random graphs, on RTL",
        [
            "encoder_styles --multipliers 14",
            "encoder_styles --engine unrolled --multipliers 156",
            "encoder_styles --multipliers 14 --size 10 --inputs 4",
            "encoder_styles --random 8",
            "encoder_styles --random 8 --engine unrolled",
        ],
        ["encoder_styles vit bert --on schedule"],
        (_VERILATOR, _TRANSFORMERS),
    ),
    "minilm": Section(
        "MiniLM's embeddings, and through a simulated SDRAM",
        ["minilm"],
        _LONG,
        (_VERILATOR, _TRANSFORMERS, needs.downloaded(MINILM, "minilm")),
    ),
    "digits": Section(
        "The digits encoder on RTL, and routed",
        ["digits"],
        _ROUTES,
        (_VERILATOR, needs.file(DIGITS_WEIGHTS)),
    ),
    "memory-boards": Section(
        "subleq16 and turing-direct, routed, and their netlists",
        ["memory.boards"],
        _ROUTES,
        (_VERILATOR,),
    ),
    "gategpt-board": Section(
        "gateGPT on RTL, and routed", ["gategpt", "decoder_board"], _ROUTES, (_GATEGPT,)
    ),
    "micropy-board": Section(
        "MicroPy under cocotb, on RTL, and routed",
        ["micropy_board"],
        ["micropy_board --parts solver"],
        (_VERILATOR,),
    ),
    "bare-core": Section(
        "The core alone, routed",
        ["route_core --neutral", "route_core --model subleq16"],
        _ROUTES,
    ),
    "install": Section(
        "The README's commands, from a clone, a wheel and a git URL",
        ["install --sources clone wheel --skip story/", "install --sources git"],
        _LONG,
        (_VERILATOR, needs.file(STORIES)),
    ),
    "picture": Section("Writes docs/run.png anew", ["picture"], on_request=True),
}
