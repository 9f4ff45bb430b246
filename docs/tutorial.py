"""A computer for Euclid's algorithm, from its step function to a bitstream."""

from loopwire.boards.build import build
from loopwire.boards.fit import design_for
from loopwire.machines.custom import Custom
from loopwire.machines.machine import Guard
from loopwire.model.model import load_model
from loopwire.quantize.api import quantize_checkpoint
from loopwire.sim.run import on_rtl, run_custom
from loopwire.sim.verify import verify
from loopwire.train.custom import train_custom


class Euclid(Custom):
    """A state is two numbers from 0 to 7."""

    def advance(self, state):
        a, b = state
        return min(a, b), abs(a - b)

    # A guard passes while its token is below a limit, so 0 becomes the highest token.
    def encode(self, state):
        return [7 - number for number in state]

    def decode(self, tokens):
        return tuple(7 - token for token in tokens)


machine = Euclid(positions=2, vocabulary=8, guards=(Guard(position=0, limit=7),))

train_custom(machine, "euclid.pt", width=12, depth=1, heads=1, hidden=48, steps=800)
quantize_checkpoint("euclid.pt", "euclid.safetensors", machine=machine, states=2000)
model = load_model("euclid.safetensors", machine)
print("exact on every state:", verify(model).proved)

design = design_for(model, "icebreaker", multipliers=4)
run = run_custom(model, (6, 4), on_rtl(design))
assert run.halted and run.mismatch is None
print("gcd(6, 4) =", machine.decode(run.state.tolist())[1])

report = build(model, "euclid", "icebreaker", multipliers=4)
print(f"{report.bitstream}: {report.passes_per_second:,.0f} steps a second")
