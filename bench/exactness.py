"""`verify` at length: the sweeps, ten million random states and long searches."""

from bench.figures import Figures, parser, progress
from loopwire.model.model import load_model
from loopwire.sim.verify import verify


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--states", type=int, default=10_000_000)
    arguments.add_argument("--search-states", type=int, default=1_000_000)
    options = arguments.parse_args()
    found = verify(
        load_model(options.model),
        states=options.states,
        search_states=options.search_states,
        seed=2027,
        progress=progress,
    )
    with Figures() as figures:
        figures.add("usual margin", found.usual_margin)
        for part in found.parts:
            figures.add(f"{part.checked:,} {part.name}: wrong", part.wrong, at_most=0)
            figures.add(f"{part.checked:,} {part.name}: least margin", part.worst_margin)
        for name, gap in found.least_gaps.items():
            figures.add(f"{name}: least gap", gap)
        figures.add(f"of {found.compared:,} states, decided otherwise in float", found.changed)


if __name__ == "__main__":
    main()
