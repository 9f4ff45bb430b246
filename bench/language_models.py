"""Pythia-14m and GPT-2 with 8-bit weights, against what rounding only their weights would lose."""

import argparse
from dataclasses import replace
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from bench.figures import GPT2, OUTPUT, PYTHIA, Figures, progress
from loopwire.boards.backend import VIRTUAL, on_board
from loopwire.boards.board import find_board
from loopwire.boards.fit import design_for, misfit
from loopwire.machines.text.tokenizer import Tokenizer
from loopwire.model.float_ops import Linear
from loopwire.model.model import save_model
from loopwire.quantize.api import quantize_source
from loopwire.quantize.divergence import Yardstick
from loopwire.sim.run import run

MODELS = {"pythia": PYTHIA, "gpt2": GPT2}
FILES = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.json", "merges.txt"]
BOARD = find_board("ulx3s-85f")
ENGLISH = " ".join(topics["execmodel"].split() + topics["objects"].split())
"""Prose from Python's own manual. Calibration never sees it."""
ENGLISH_TOKENS = 1024


def with_rounded_weights(graph):
    """Each row of each matrix at its nearest 8-bit values. The embedding stays as it is."""

    def rounded(op):
        steps = np.abs(op.weight).max(1, keepdims=True) / 127
        return replace(op, weight=np.rint(op.weight / steps) * steps)

    return replace(graph, ops=tuple(rounded(op) if type(op) is Linear else op for op in graph.ops))


def measure(figures, model, report):
    floats, step = model.float_graph, np.float32(model.decoding.logit_step)
    tokens = Tokenizer(model.decoding.tokenizer).encode(ENGLISH)[:ENGLISH_TOKENS]
    english = Yardstick(floats, np.reshape(tokens, (-1, floats.positions)), kept=True)
    least = english.compare(with_rounded_weights(floats).batch_logits)
    found = english.compare(lambda part: model.integer_graph.batch_logits(part) * step)
    figures.add("KL in 1/1000 on its own text", 1000 * report.kl)
    figures.add("KL in 1/1000 on English, only weights rounded", 1000 * least.kl)
    figures.add("KL in 1/1000 on English", 1000 * found.kl, at_most=round(2000 * least.kl, 3))
    figures.add("% of top tokens kept, only weights rounded", 100 - 100 * least.changed.mean())
    figures.add("% of top tokens kept", 100 - 100 * found.changed.mean())


def generate(figures, model, tokens):
    design = design_for(model, BOARD)
    figures.add(
        "it streams and fits", int(design.streamed and not misfit(design, BOARD)), at_least=1
    )
    board = on_board(model, design, BOARD, port=VIRTUAL, progress=progress)
    ran = run(model, "The", board, max_steps=tokens)
    figures.add(f"tokens on the virtual board: {ran.output!r}", ran.steps, at_least=tokens)
    figures.add("mismatches", int(bool(ran.mismatch)), at_most=0)
    figures.add("cycles a token, simulated", ran.cycles // ran.passes)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("model", choices=MODELS)
    arguments.add_argument("--context", type=int, default=128, choices=[32, 128, 1024])
    arguments.add_argument("--choices", type=int, help="tokens to calibrate on, and to check on")
    arguments.add_argument("--tokens", type=int, help="generate so many through the SDRAM")
    options = arguments.parse_args()
    from huggingface_hub import snapshot_download  # It takes seconds to import.

    folder = Path(snapshot_download(MODELS[options.model], allow_patterns=FILES))
    sizes = {"context": options.context, "states": options.choices}
    with Figures() as figures:
        with figures.timed("CPU minutes to import and quantize"):
            model, report = quantize_source(
                folder, weight_bits=8, activation_bits=15, **sizes, progress=progress
            )
        OUTPUT.mkdir(parents=True, exist_ok=True)
        save_model(model, OUTPUT / f"{options.model}-{options.context}.safetensors")
        measure(figures, model, report)
        if options.tokens:
            generate(figures, model, options.tokens)


if __name__ == "__main__":
    main()
