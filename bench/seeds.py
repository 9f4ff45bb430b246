"""Trains SUBLEQ from nothing with each seed, quantizes it, and runs the 804 programs.

Files that are already in build/bench/seeds are kept, and a run that was cut off resumes.
"""

import argparse
import json
from dataclasses import asdict

from bench.cases import count_right, read_cases
from bench.figures import OUTPUT, Figures, progress
from loopwire.model.model import load_model
from loopwire.quantize.api import quantize_checkpoint
from loopwire.sim.verify import verify
from loopwire.train.subleq import train_subleq

FOLDER = OUTPUT / "seeds"
WIDTHS = {"weight_bits": 8, "activation_bits": 8}


def once(path, make):
    """The report of the call that made `path`."""
    record = path.with_name(f"{path.name}.json")
    if not record.exists():
        record.write_text(json.dumps(asdict(make(path))))
    return json.loads(record.read_text())


def measure(figures, seed):
    checkpoint, path = FOLDER / f"{seed}.pt", FOLDER / f"{seed}.safetensors"
    trained = once(checkpoint, lambda path: train_subleq(path, seed=seed, progress=progress))
    quantize_checkpoint(checkpoint, path, **WIDTHS, progress=progress)
    model, cases = load_model(path), read_cases()
    found = verify(model, states=30_000, search_states=100_000, progress=progress)
    right = count_right(model, cases)
    figures.add(f"seed {seed}: parameters", trained["parameters"], at_most=25_000)
    figures.add(f"seed {seed}: minutes to train", trained["seconds"] / 60, at_most=60)
    figures.add(f"seed {seed}: wrong of {found.checked:,} states", found.wrong)
    figures.add(f"seed {seed}: least over usual margin", found.worst_margin / found.usual_margin)
    figures.add(f"seed {seed}: cases right", right)
    return right == len(cases)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2])
    seeds = arguments.parse_args().seeds
    with Figures() as figures:
        perfect = sum(measure(figures, seed) for seed in seeds)
        figures.add("seeds with every case right", perfect, at_least=-(-2 * len(seeds) // 3))


if __name__ == "__main__":
    main()
