"""MicroPy's accuracy: each family of examples on random inputs, and steps of random programs."""

import random

from bench.figures import Figures, parser, progress
from bench.micropy_inputs import LARGEST, cases
from loopwire.machines.micropy.evaluator import evaluate
from loopwire.model.model import load_model
from loopwire.sim.micropy_verify import verify_micropy
from loopwire.sim.run import on_floats, on_integers, run_micropy

MOST_PARAMETERS = 600_000
STEPS_PER_WRONG = 100_000


def measure_family(figures, model, family, options):
    right = python_agrees = steps = tokens = 0
    on = on_integers if options.on == "int" else on_floats
    for number, case in enumerate(cases(family, options.inputs, random.Random(options.seed)), 1):
        wanted, run = evaluate(case.program), run_micropy(model, case.program, on(model))
        python_agrees += case.is_right(wanted)
        alike = (run.result, run.attributes) == (wanted.result, wanted.attributes)
        right += alike and not run.mismatch
        steps, tokens = steps + run.steps, tokens + run.tokens
        if run.mismatch:
            print(f"  {family}, input {number}, step {run.mismatch.step}: ", end="")
            print(run.mismatch.description)
    figures.add(f"{family}: evaluations as in Python", python_agrees, at_least=options.inputs)
    figures.add(f"{family}: right runs ({steps:,} steps)", right, at_least=options.inputs)
    return tokens


def main():
    arguments = parser(__doc__)
    arguments.set_defaults(model="micropy")
    arguments.add_argument("--inputs", type=int, default=20, help="for each family")
    arguments.add_argument("--steps", type=int, default=500_000, help="of random programs, or 0")
    arguments.add_argument("--on", choices=["int", "float"], default="int", help="for the examples")
    arguments.add_argument("--seed", type=int, default=2028)
    options = arguments.parse_args()
    model = load_model(options.model)
    with Figures() as figures:
        figures.add("parameters", model.parameters, at_most=MOST_PARAMETERS)
        tokens = sum(measure_family(figures, model, family, options) for family in LARGEST)
        figures.add("tokens emitted in those runs", tokens)
        if not options.steps:
            return
        found = verify_micropy(model, steps=options.steps, seed=options.seed, progress=progress)
        figures.add("random programs", found.programs)
        figures.add("their tokens", found.tokens)
        figures.add("their longest context", found.longest_context)
        # A shorter run cannot tell whether so low a rate is met.
        most = found.checked // STEPS_PER_WRONG or None
        figures.add(f"of their {found.checked:,} steps, wrong", found.wrong, at_most=most)
        figures.add("least margin", found.worst_margin)
        figures.add("usual margin", found.usual_margin)


if __name__ == "__main__":
    main()
