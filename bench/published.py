"""Networks of the published size (width 256, 6 layers, 8 heads, MLP 1,024) through the SDRAM.

One is dense and random; the other is a trained checkpoint of width 64, widened without changing its
function. Both model files stay in build/bench, for `bench.boards --model`.
"""

import numpy as np
import torch

from bench.figures import OUTPUT, SHARED, Figures, progress
from loopwire.boards.backend import VIRTUAL, on_board
from loopwire.boards.board import find_board
from loopwire.boards.fit import design_for
from loopwire.model.model import load_model
from loopwire.quantize.api import quantize_checkpoint
from loopwire.sim.run import run_program
from tests.model.torch_reference import Encoder

SIZE = {"width": 256, "heads": 8, "layers": 6, "hidden": 1024, "positions": 33}
BOARD = find_board("ulx3s-85f")


def widened():
    """Every channel, head and hidden unit is repeated, and its readers divide by the count.

    The two new layers repeat old ones but write nothing.
    """
    small = torch.load(SHARED / "checkpoints/subleq-d64.pt", weights_only=True)["model_state"]
    stream, hidden = torch.arange(256) % 64, torch.arange(1024) % 128
    heads = (torch.arange(8)[:, None] % 4 * 16 + torch.arange(32) % 16).ravel()
    rows_and_columns = {
        "qkv": (torch.cat([heads, heads + 64, heads + 128]), stream),
        "out_proj": (stream, heads),
        "w1": (hidden, stream),
        "w2": (stream, hidden),
        "output_head": (torch.arange(256), stream),
    }
    large = Encoder(**SIZE)
    for name, tensor in large.state_dict().items():
        parts = name.split(".")
        is_new = parts[0] == "layers" and int(parts[1]) >= 4
        old = small[".".join([parts[0], str(int(parts[1]) - 4), *parts[2:]]) if is_new else name]
        if name.endswith("indices"):
            continue
        if parts[-2] not in rows_and_columns:
            tensor[:] = old[..., stream]
            continue
        rows, columns = rows_and_columns[parts[-2]]
        tensor[:] = (
            old[rows][:, columns] * old.shape[1] / len(columns) if old.ndim == 2 else old[rows]
        )
        if parts[-2] == "qkv":
            tensor[:256] /= 2**0.5  # A head's dot product doubles, and its scale falls by root 2.
        if is_new and parts[-2] in ("out_proj", "w2"):
            tensor.zero_()
    return large


def quantized(name, module, **widths):
    OUTPUT.mkdir(parents=True, exist_ok=True)
    path = OUTPUT / f"{name}.safetensors"
    checkpoint = module.save(OUTPUT / f"{name}.pt")
    report = quantize_checkpoint(checkpoint, path, **widths, progress=progress)
    model = load_model(path)
    return model, design_for(model, BOARD), report


def add_speed(figures, name, design, report, cycles):
    """The limit is a word of nothing but weights on every clock, or every multiplier busy."""
    weights = {id(p.weight): p.weight for p in design.plan.work.products if p.weight is not None}
    words = sum(weight.size for weight in weights.values()) * report.weight_bits / 16
    limit = max(words, design.multiply_adds / BOARD.multipliers)
    figures.add(f"{name}: parameters", report.parameters)
    figures.add(f"{name}: weight bits", report.weight_bits)
    figures.add(f"{name}: bytes streamed a pass", 2 * len(design.weight_stream), at_least=2 * words)
    figures.add(f"{name}: cycles per pass, simulated", cycles)
    figures.add(f"{name}: share of the limit", limit / cycles, at_least=0.7)
    figures.add(f"{name}: passes a second at {BOARD.clock_mhz} MHz", BOARD.clock_mhz * 1e6 / cycles)


def main():
    with Figures() as figures:
        # A random network gets every step wrong, so there is nothing to choose its widths by.
        model, design, report = quantized(
            "dense", Encoder(**SIZE), weight_bits=8, activation_bits=8
        )
        with on_board(model, design, BOARD, port=VIRTUAL, progress=progress) as board:
            states = model.machine.sample(np.random.default_rng(0), 3)
            outcomes = [board.advance(state, 1) for state in states]
        wrong = [outcome.tokens for outcome in outcomes] != model.integer_graph.step(states)
        figures.add("dense: tokens unlike the integer model's", int(wrong.sum()), at_most=0)
        add_speed(figures, "dense", design, report, outcomes[-1].cycles)

        model, design, report = quantized("widened", widened())
        run = run_program(model, "add", on_board(model, design, BOARD, port=VIRTUAL))
        figures.add("widened: `add` ran right", int(run.halted and not run.mismatch), at_least=1)
        add_speed(figures, "widened", design, report, run.cycles // run.passes)


if __name__ == "__main__":
    main()
