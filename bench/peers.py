"""The FPGA against the same network as compiled C, on one CPU thread at batch 1.

The FPGA's figure is the PLL's clock, met after routing, over simulated cycles. The peer's is its
fastest round in CPU time, so that other load does not flatter the FPGA. It is compiled twice: for
this CPU, and for AVX2, which is all that many CPUs have.
"""

import argparse
import platform
from pathlib import Path

from bench.c.workloads import workload_of
from bench.figures import Figures
from bench.routing import routed
from loopwire.boards.board import find_board
from loopwire.boards.fit import design_for
from loopwire.model.model import load_model

BOARD = "ulx3s-85f"
CPUS = {"this CPU": "native"} | ({"AVX2": "x86-64-v3"} if platform.machine() == "x86_64" else {})

LEAST_C_RATES = {"subleq": 16_000, "gategpt": 655_000, "stories260K": 8_700, "digits": 680_000}
"""What hand-written C reaches with AVX2. A slower peer would be no fair one."""
LEAST_RATES = {"subleq": 45_000}
LEAST_LEADS = {"subleq": 2.5}


def c_rate(figures, name, model):
    """Adds the peer's figures, and returns its best rate in passes a second."""
    workload, rates = workload_of(model), []
    for label, cpu in CPUS.items():
        rate, wrong = workload.measure(cpu=cpu)
        least = LEAST_C_RATES.get(name)
        figures.add(f"{name}: passes a second in C, for {label}", round(rate), at_least=least)
        figures.add(f"{name}: wrong answers in C, for {label}", wrong, at_most=0, quiet=True)
        rates.append(rate)
    return max(rates)


def routed_rate(figures, name, model):
    return routed(figures, name, model, BOARD).passes_per_second


def estimated_rate(figures, name, model):
    return find_board(BOARD).clock_mhz * 1e6 / design_for(model, BOARD).cycles_per_pass


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("models", nargs="*", default=["subleq"], help="files or bundled names")
    arguments.add_argument("--unrouted", action="store_true", help="assume the board's usual clock")
    arguments.add_argument("--c-only", action="store_true", help="leave the FPGA out")
    options = arguments.parse_args()
    label, fpga_rate = (
        ("estimated", estimated_rate) if options.unrouted else ("routed", routed_rate)
    )
    with Figures() as figures:
        for path in options.models:
            name, model = Path(path).stem, load_model(path)
            peer = c_rate(figures, name, model)
            if not options.c_only:
                rate, least = fpga_rate(figures, name, model), LEAST_RATES.get(name)
                figures.add(f"{name}: passes a second on {BOARD}, {label}", rate, at_least=least)
                figures.add(
                    f"{name}: times C, {label}", rate / peer, at_least=LEAST_LEADS.get(name)
                )


if __name__ == "__main__":
    main()
