"""MicroPy on the ULX3S-85F: under cocotb, whole on RTL, and routed; and how fast that makes it.

Parts: `clocks` checks a short program clock by clock, `build` routes the design, and `solver` runs
the SAT solver on RTL and gives its rates, at the routed clock if `build` is among the parts.
"""

from bench.figures import Figures, parser, progress
from bench.routing import routed
from loopwire.boards.board import find_board
from loopwire.boards.fit import design_for
from loopwire.machines.micropy.loader import parse_program
from loopwire.model.model import load_model
from loopwire.sim.run import on_bench, on_rtl, run_micropy

BOARD = find_board("ulx3s-85f")
PARTS = ("clocks", "build", "solver")
SHORT = """
BIT, A = Attr("bit"), Obj("a")


def set_bit(cell):
    return Assert(cell, BIT, true_)


facts = [(A, BIT, false_)]
program = set_bit(A)
"""


def add_run(figures, part, run):
    if run.mismatch:
        print(f"{part}: step {run.mismatch.step}: {run.mismatch.description}")
    figures.add(
        f"{part}: halts as the interpreter", int(run.halted and not run.mismatch), at_least=1
    )
    for count in ("steps", "tokens", "passes", "cycles"):
        figures.add(f"{part}: {count}, simulated", getattr(run, count) or 0)


def main():
    arguments = parser(__doc__)
    arguments.set_defaults(model="micropy")
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments.add_argument("--multipliers", type=int, help="fewer route sooner")
    arguments.add_argument("--clock-mhz", type=float, help="the fastest to use")
    options = arguments.parse_args()
    model = load_model(options.model)
    design = design_for(model, BOARD, multipliers=options.multipliers)
    mhz, label = BOARD.clock_mhz, "target"
    with Figures() as figures:
        figures.add("bytes of weights off chip", 2 * design.resources.stream_words, at_most=0)
        figures.add("lanes of the array", design.plan.shape.lanes)
        figures.add("depth of the array", design.plan.shape.depth)
        if "clocks" in options.parts:
            with figures.timed("clocks: CPU minutes"):
                run = run_micropy(model, parse_program(SHORT), on_bench(design, progress=progress))
                add_run(figures, "clocks", run)
        if "build" in options.parts:
            asked = {"multipliers": options.multipliers, "clock_mhz": options.clock_mhz}
            mhz, label = routed(figures, "build", model, BOARD, **asked).clock_mhz, "routed"
            figures.add("build: clock", mhz, at_least=BOARD.clock_mhz, quiet=True)
        if "solver" in options.parts:
            with figures.timed("solver: CPU minutes"):
                run = run_micropy(model, "sat-solve", on_rtl(design, progress=progress))
                add_run(figures, "solver", run)
            for count in ("steps", "tokens", "passes") if run.cycles else ():
                rate = getattr(run, count) * mhz * 1e6 / run.cycles
                figures.add(
                    f"solver: {count} a second, at the {label} {mhz:g} MHz",
                    rate,
                    at_least=25_000 if count == "tokens" and label == "routed" else None,
                )


if __name__ == "__main__":
    main()
