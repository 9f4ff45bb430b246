"""What `tune` gains where the bundled checkpoint is rounded to narrow weights."""

import argparse

from bench.figures import CHECKPOINT, OUTPUT, Figures, progress
from loopwire.model.model import load_model
from loopwire.quantize.api import quantize_checkpoint
from loopwire.sim.verify import verify
from loopwire.train.tuning import tune


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--weight-bits", type=int, default=4)
    bits = arguments.parse_args().weight_bits
    rounded, tuned = (OUTPUT / f"{name}-{bits}.safetensors" for name in ("rounded", "tuned"))
    quantize_checkpoint(CHECKPOINT, rounded, weight_bits=bits, activation_bits=8)
    report = tune(rounded, tuned, progress=progress)
    with Figures() as figures:
        figures.add("seconds to tune", report.seconds)
        for path in (rounded, tuned):
            found = verify(load_model(path), states=0, search_states=0, progress=progress)
            figures.add(f"{path.stem}: wrong of {found.checked:,} in the sweeps", found.wrong)


if __name__ == "__main__":
    main()
