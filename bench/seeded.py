"""Checks one random design for each seed, under cocotb."""

import argparse

from bench.figures import Figures


def check_seeds(check, description, *, count, what="graphs"):
    """`check(seed)` raises at a difference, and returns how many values it compared."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--first", type=int, default=0, help="the first seed")
    arguments.add_argument("--count", type=int, default=count)
    options = arguments.parse_args()
    values = sum(map(check, range(options.first, options.first + options.count)))
    with Figures() as figures:
        figures.add(f"{what} that are bit-exact", options.count)
        figures.add("values compared", values)
