"""Random graphs in the lag loop, on both engines, with every clock checked under cocotb."""

import argparse
import random

from bench.figures import Figures
from loopwire.machines.lag import Emission, Spelling
from loopwire.sim.core import drive_core
from loopwire.sim.watched import watch
from tests.graphs import random_integer_graph
from tests.lags import ANSWER, PLAIN, assert_runs_as_defined, lag_design, random_queue


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--first", type=int, default=0, help="the first seed")
    arguments.add_argument("--count", type=int, default=20)
    options, values = arguments.parse_args(), 0
    for seed in range(options.first, options.first + options.count):
        pick = random.Random(seed).choice
        sizes = {"width": pick([2, 3, 5]), "hidden": pick([1, 4, 6]), "heads": pick([1, 2])}
        graph = random_integer_graph(seed, positions=pick([1, 2, 3, 3, 4]), layers=1, **sizes)
        emissions = [
            Emission(mask=0xF, code=pick(range(16)), tokens=()),
            Emission(mask=3, code=pick(range(4)), tokens=(Spelling(keep=1), ANSWER)),
            *PLAIN,
        ]
        engine = "unrolled" if seed % 5 else "folded"
        design = lag_design(graph, emissions, engine=engine, multipliers=pick([1, 20, 999]))
        print(f"  seed {seed}: {engine}, {design.resources.luts:,} logic cells", flush=True)
        with watch(design, simulator="icarus") as pins:
            core = drive_core(design, pins)
            for length in (graph.positions, 30, 63):
                queue = random_queue(graph, length, seed)
                assert_runs_as_defined(core, queue, 2 if design.folded else length)
            values += pins.values_checked
    with Figures() as figures:
        figures.add("graphs that are bit-exact", options.count)
        figures.add("values compared", values)


if __name__ == "__main__":
    main()
