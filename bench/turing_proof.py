"""Proves a Turing model right on every window that a run can meet."""

import time

from bench.figures import OUTPUT, Figures, parser, progress
from bench.sparsity import nonzero_weights
from loopwire.model.model import load_model
from loopwire.quantize.api import quantize_checkpoint
from loopwire.sim.verify import verify
from loopwire.train.turing import train_turing


def trained_model(figures):
    checkpoint, path = OUTPUT / "turing.pt", OUTPUT / "turing.safetensors"
    trained = train_turing(checkpoint, progress=progress)
    figures.add("parameters trained", trained.parameters)
    figures.add("seconds to train", trained.seconds)
    quantize_checkpoint(checkpoint, path, progress=progress)
    figures.add("is the bundled model", load_model(path).digest == load_model("turing").digest)
    return path


def main():
    arguments = parser(__doc__)
    arguments.set_defaults(model="turing")
    arguments.add_argument("--train", action="store_true", help="make the model from nothing")
    options = arguments.parse_args()
    with Figures() as figures:
        model = load_model(trained_model(figures) if options.train else options.model)
        started = time.process_time()
        found = verify(model, progress=progress)
        figures.add("CPU seconds to prove", time.process_time() - started)
        figures.add("parameters kept", found.parameters)
        figures.add("nonzero weights", nonzero_weights(model))
        figures.add(f"of {found.checked:,} windows, wrong", found.wrong, at_most=0)
        figures.add("least margin", found.worst_margin)


if __name__ == "__main__":
    main()
