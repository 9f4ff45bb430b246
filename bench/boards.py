"""Builds bitstreams, and compares the estimates with what was routed."""

from itertools import product

from bench.figures import Figures, parser
from bench.routing import estimates, routed
from loopwire.boards.fit import design_for
from loopwire.model.model import load_model

TOLERANCES = {"multipliers": 0.10, "block_rams": 0.10, "luts": 0.25}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("boards", nargs="*", default=["icebreaker", "ulx3s-25f", "ulx3s-85f"])
    arguments.add_argument("--seeds", type=int, nargs="+", default=[1], help="the placer's")
    arguments.add_argument("--program", help="bake this in")
    options = arguments.parse_args()
    model = load_model(options.model)
    with Figures() as figures:
        for board, seed in product(options.boards, options.seeds):
            name = board if seed == 1 else f"{board}-seed-{seed}"
            report = routed(figures, name, model, board, program=options.program, seed=seed)
            if board == "ulx3s-85f" and options.model in ("subleq", "turing"):
                figures.add(f"{name}: clock", report.clock_mhz, at_least=100, quiet=True)
                most = 1 if report.queue_tokens else None
                figures.add(f"{name}: cycles", report.cycles_per_pass, at_most=most, quiet=True)
            for resource, estimate in estimates(design_for(model, board), board).items():
                error, most = abs(estimate / getattr(report, resource) - 1), TOLERANCES[resource]
                figures.add(f"{name}: {resource}, error of the estimate", error, at_most=most)


if __name__ == "__main__":
    main()
