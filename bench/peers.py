"""The FPGA against the same network on one CPU thread, each fed its own output at batch 1.

The FPGA's figure is the PLL's clock, met after routing, over simulated cycles. The peers decide
each bit alone, as the FPGA does, which spares them an argmax over 256 tokens. They need
`pip install -e '.[bench]'`.
"""

import argparse
import time

import numpy as np
import torch
import torch.nn.functional as F

from bench.figures import CHECKPOINT, OUTPUT, Figures, progress
from loopwire.boards.board import find_board
from loopwire.boards.build import build
from loopwire.boards.fit import design_for
from loopwire.model.model import load_model

BOARD = "ulx3s-85f"
TRIALS, STEPS = 7, 1000


class Step(torch.nn.Module):
    """A checkpoint of `train subleq`, from one state to the next."""

    def __init__(self, path):
        super().__init__()
        saved = torch.load(path, weights_only=True)
        self.tensors, config = saved["model_state"], saved["config"]
        self.layers = config["n_layers"]
        self.head_width = config["d_model"] // int(np.max(config["n_heads"]))
        self.bit_values = 1 << torch.arange(8)
        for name in ("output_head.weight", "output_head.bias"):
            self.tensors[name] = self.tensors[name][self.bit_values] - self.tensors[name][0]

    def affine(self, name):
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def forward(self, tokens):
        def normed(x):
            return F.layer_norm(x, x.shape[-1:])

        x = F.embedding(tokens, self.tensors["token_emb.weight"]) + self.tensors["pos_emb.weight"]
        for layer in map("layers.{}".format, range(self.layers)):
            qkv = F.linear(normed(x), *self.affine(f"{layer}.attn.qkv"))
            heads = qkv.unflatten(-1, (3, -1, self.head_width)).permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
            x = x + F.linear(mixed, *self.affine(f"{layer}.attn.out_proj"))
            hidden = F.gelu(F.linear(normed(x), *self.affine(f"{layer}.ffn.w1")))
            x = x + F.linear(hidden, *self.affine(f"{layer}.ffn.w2"))
        return ((F.linear(normed(x), *self.affine("output_head")) > 0) * self.bit_values).sum(-1)


def on_onnx_runtime(module, state):
    import onnxruntime  # Only the `bench` extra has it.

    OUTPUT.mkdir(parents=True, exist_ok=True)
    path = OUTPUT / "step.onnx"
    torch.onnx.export(
        module, (torch.from_numpy(state),), path, input_names=["tokens"], verbose=False
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda tokens: session.run(None, {"tokens": tokens})[0]


def peer_speeds(machine):
    """The best of several trials, in CPU time, so that other load does not flatter the FPGA."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch._inductor.config.freezing = torch._inductor.config.cpp_wrapper = True
    module = Step(CHECKPOINT).eval()
    # This program never halts: it subtracts 1 from a cell and jumps back.
    first = machine.encode([6, 7, 0, 8, 8, 0, 1, 100, 0], 0)[None]
    wanted = first
    for _ in range(STEPS):
        wanted = machine.step(wanted)
    peers = {
        "PyTorch": (module, torch.from_numpy),
        "torch.compile": (torch.compile(module), torch.from_numpy),
        "ONNX Runtime": (on_onnx_runtime(module, first), np.asarray),
    }
    speeds = dict.fromkeys(peers, 0.0)
    for name, (step, convert) in [*peers.items()] * TRIALS:
        with torch.inference_mode():
            state, started = convert(first), time.process_time()
            for _ in range(STEPS):
                state = step(state)
            speeds[name] = max(speeds[name], STEPS / (time.process_time() - started))
        assert state.tolist() == wanted.tolist(), name
    return speeds


def routed_rate(figures, model):
    folder = OUTPUT / f"subleq-{BOARD}"
    with figures.timed(f"{BOARD}: CPU minutes to build"):
        report = build(model, folder, BOARD, keep_netlist=True, progress=progress)
    for name in ("clock_mhz", "fmax_mhz", "cycles_per_pass", "multipliers"):
        figures.add(f"{BOARD}: {name}", getattr(report, name))
    for name in ("logic_multipliers", "block_rams", "luts", "array_use"):
        figures.add(f"{BOARD}: {name}", getattr(report, name))
    return report.passes_per_second


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--unrouted", action="store_true", help="assume the board's usual clock")
    options, model = arguments.parse_args(), load_model("subleq")
    with Figures() as figures:
        if options.unrouted:
            cycles = design_for(model, BOARD).cycles_per_pass
            rate, label = find_board(BOARD).clock_mhz * 1e6 / cycles, "estimated"
        else:
            rate, label = routed_rate(figures, model), "routed"
        figures.add(f"{BOARD}: instructions a second, {label}", rate, at_least=20_000)
        speeds = peer_speeds(model.machine)
        for name, speed in speeds.items():
            figures.add(f"{name}: instructions a second", speed)
        figures.add(f"over the best peer, {label}", rate / max(speeds.values()), at_least=2)


if __name__ == "__main__":
    main()
