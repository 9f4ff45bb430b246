"""Trains a memory machine from nothing with each seed, quantizes it, and proves it."""

import argparse

from bench.figures import OUTPUT, Figures, progress
from bench.sparsity import nonzero_weights
from loopwire.model.model import load_model
from loopwire.model.symbolic.proof import prove
from loopwire.quantize.api import quantize_checkpoint
from loopwire.train.api import train


def measure(figures, machine, seed, steps):
    checkpoint = OUTPUT / "seeds" / f"{machine}-{seed}.pt"
    path = checkpoint.with_suffix(".safetensors")
    with figures.timed(f"seed {seed}: CPU minutes to train", at_most=60):
        trained = train(machine, checkpoint, seed=seed, steps=steps, progress=progress)
    quantize_checkpoint(checkpoint, path, progress=progress)
    model = load_model(path)
    figures.add(f"seed {seed}: parameters", trained.parameters)
    figures.add(f"seed {seed}: nonzero weights", nonzero_weights(model))
    figures.add(f"seed {seed}: is the bundled model", model.digest == load_model(machine).digest)
    return prove(model.integer_graph, model.machine) is None


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("machine", choices=["subleq16", "turing-direct"])
    arguments.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments.add_argument("--steps", type=int, help="of a stage; with fewer, repairs are needed")
    options = arguments.parse_args()
    with Figures() as figures:
        seeds = options.seeds
        proved = sum(measure(figures, options.machine, seed, options.steps) for seed in seeds)
        figures.add("seeds that end proved", proved, at_least=-(-2 * len(seeds) // 3))


if __name__ == "__main__":
    main()
