"""Builds the memory machines for the ULX3S, and runs their synthesized netlists."""

import argparse

from bench.figures import Figures, progress
from bench.routing import netlist_of, routed
from loopwire.boards.board import find_board
from loopwire.boards.fit import design_for
from loopwire.boards.gateware.computer import Computer
from loopwire.boards.netlist import on_netlist, open_netlist
from loopwire.model.model import load_model
from loopwire.sim.run import run

LEAST_STEPS_A_SECOND = 2_500_000

BUILDS = {
    "subleq16": ("subleq16", "ulx3s-85f", "hello", False),
    "turing-direct": ("turing-direct", "ulx3s-85f", "bb4", False),
    "terminal": ("subleq16", "ulx3s-85f", "hello", True),
    "subleq16-45f": ("subleq16", "ulx3s-45f", None, False),
}
"""The model, the board, a program for the netlist, and whether that is baked in with a terminal."""


def netlist_agrees(model, board, program, terminal, netlist):
    design = design_for(model, board)
    if not terminal:
        ran = run(model, program, on_netlist(model, design, board, netlist, progress=progress))
        return ran.halted and ran.agrees
    computer = Computer(model=model, design=design, board=find_board(board), terminal=True)
    port, right = open_netlist(computer, netlist, progress=progress), run(model, program)
    port.write(b"\n")
    return right.agrees and port.read(len(right.output) + 1) == right.output


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("builds", nargs="*", default=BUILDS, help=f"of {', '.join(BUILDS)}")
    with Figures() as figures:
        for name in arguments.parse_args().builds:
            machine, board, program, terminal = BUILDS[name]
            model = load_model(machine)
            baked = {"program": program, "terminal": True} if terminal else {}
            report = routed(figures, name, model, board, **baked)
            rate = report.passes_per_second
            figures.add(f"{name}: steps a second", rate, at_least=LEAST_STEPS_A_SECOND)
            if program:
                agrees = netlist_agrees(model, board, program, terminal, netlist_of(report))
                figures.add(f"{name}: netlist runs {program} right", int(agrees), at_least=1)


if __name__ == "__main__":
    main()
