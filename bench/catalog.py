"""Builds `turing` for each board that has open tools, and `subleq` for the Tang Nano 20K."""

import argparse

from bench.figures import Figures
from bench.routing import routed
from loopwire.boards.board import BOARDS
from loopwire.boards.families import has_open_tools
from loopwire.model.model import load_model

BUILDS = [
    *(f"turing:{name}" for name, board in BOARDS.items() if has_open_tools(board.family)),
    "subleq:tangnano20k",
]


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("builds", nargs="*", default=BUILDS, metavar="MODEL:BOARD[:MULTIPLIERS]")
    with Figures() as figures:
        for name in arguments.parse_args().builds:
            model, board, *most = name.split(":")
            multipliers = int(most[0]) if most else None
            routed(figures, name, load_model(model), board, multipliers=multipliers)


if __name__ == "__main__":
    main()
