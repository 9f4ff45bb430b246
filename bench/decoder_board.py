"""gateGPT on the ULX3S-85F with 63 multipliers, against the core that was written for it by hand.

By default, the model is the one that `bench.gategpt` wrote.
"""

import argparse

from bench.figures import GATEGPT_MODEL, Figures, progress
from bench.routing import estimates, routed
from loopwire.boards.fit import design_for
from loopwire.model.model import load_model
from loopwire.sim.run import on_rtl, run_text

BOARD, MULTIPLIERS = "ulx3s-85f", 63
ALEX = [1 + ord(letter) - ord("a") for letter in "alex"]
SEEDS = 200


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("model", nargs="?", default=GATEGPT_MODEL)
    model = load_model(arguments.parse_args().model)
    design = design_for(model, BOARD, multipliers=MULTIPLIERS)
    with Figures() as figures:
        name = run_text(model, [0], on_rtl(design, progress=progress), stop=0)
        figures.add("writes alex, on RTL", int(name.tokens == [*ALEX, 0]), at_least=1)
        runs = [run_text(model, [0], on_rtl(design), temperature=1, seed=n) for n in range(SEEDS)]
        figures.add("tokens sampled to a full context, on RTL", sum(run.steps for run in runs))
        figures.add("runs with a mismatch", sum(bool(run.mismatch) for run in runs), at_most=0)
        cycles = sum(run.cycles for run in runs) / sum(run.steps for run in runs)
        figures.add("cycles a token, mean over the context, simulated", cycles)

        report = routed(figures, "gategpt", model, BOARD, multipliers=MULTIPLIERS)
        figures.add("tokens a second", report.clock_mhz * 1e6 / cycles, at_least=344_000)
        figures.add("multipliers, routed", report.multipliers, at_most=MULTIPLIERS)
        figures.add("logic cells, routed", report.luts, at_most=19_880)
        error = abs(estimates(design, BOARD)["luts"] / report.luts - 1)
        figures.add("logic cells, error of the estimate", error, at_most=0.25)


if __name__ == "__main__":
    main()
