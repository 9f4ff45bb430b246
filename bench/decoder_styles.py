"""Each style of PyTorch module on RTL: bit-exact, its cycles, and how busy its multipliers are."""

import argparse

from bench.figures import Figures
from loopwire.boards.fit import design_for
from loopwire.hdl.generate import describe_core
from loopwire.model.importers.module import import_module
from loopwire.quantize.api import quantize_text
from loopwire.sim.run import on_bench, on_rtl, run_text
from tests.styles import STYLES, Size, create

USUAL = Size(context=16, vocabulary=27, width=24)
"""That of gateGPT."""

SIZES = {
    "usual": USUAL,
    "tenfold": USUAL._replace(context=160, width=56, layers=2),
}


def measure(style, size, options, figures):
    graph = import_module(create(style, size), size.context).graph
    model, _ = quantize_text(graph, weight_bits=8, activation_bits=8, choices=256)
    design = design_for(model, multipliers=options.multipliers)
    report = describe_core(design)
    print(
        f"{style}: {model.parameters:,} parameters; a {report.lanes} x {report.depth} array, "
        f"{report.array_use:.0%} busy; {report.multipliers} multipliers and "
        f"{report.logic_multipliers} in logic; {report.block_rams} block RAMs; "
        f"{report.cycles_per_pass:,} cycles a token{' (streamed)' * report.streamed}",
        flush=True,
    )
    figures.add(f"{style}: cycles a token, scheduled", report.cycles_per_pass, quiet=True)
    figures.add(f"{style}: array use", report.array_use, quiet=True)
    if options.on != "schedule":
        on = on_rtl(design) if options.on == "rtl" else on_bench(design, simulator="icarus")
        run = run_text(model, [0], on, max_steps=options.tokens, temperature=1, seed=1)
        figures.add("  tokens that are the integer model's", run.steps - bool(run.mismatch))
        figures.add("  mismatches", int(bool(run.mismatch)), at_most=0)
        figures.add("  cycles a token, simulated", run.cycles // run.passes)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("styles", nargs="*", default=STYLES)
    arguments.add_argument("--size", choices=SIZES, default="usual")
    arguments.add_argument("--multipliers", type=int, default=63)
    arguments.add_argument("--tokens", type=int, help="by default, to a full context")
    arguments.add_argument(
        "--on",
        choices=["rtl", "cocotb", "schedule"],
        default="rtl",
        help="cocotb checks every write; schedule simulates nothing",
    )
    options = arguments.parse_args()
    with Figures() as figures:
        for style in options.styles:
            measure(style, SIZES[options.size], options, figures)


if __name__ == "__main__":
    main()
