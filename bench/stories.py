"""stories260K from llama2.c's files to a bitstream, and beside compiled C."""

import argparse
import json
import re
import subprocess
import sys

from bench import routing
from bench.figures import OUTPUT, STORIES, STORIES_TOKENIZER, Figures, progress, usages
from bench.peers import c_rate
from loopwire.boards.backend import VIRTUAL, on_board
from loopwire.boards.fit import design_for
from loopwire.model.model import load_model
from loopwire.sim.run import on_rtl, run

PROMPT = "Once upon a time"
STORY = ", there was a little girl named Lily. She loved to play outside in the park."
BOARD, SMALL_BOARD = "ulx3s-85f", "ulx3s-25f"
MODEL = OUTPUT / "stories.safetensors"


def quantize(path, board, context):
    command = [sys.executable, "-c", "from loopwire.cli.main import main; main()", "quantize"]
    command += [STORIES, "--tokenizer", STORIES_TOKENIZER, "--context", str(context)]
    command += ["--board", board, "-o", path, "--json"]
    return subprocess.run(command, capture_output=True, text=True)


def on_chip(figures):
    with figures.timed("CPU minutes to quantize", at_most=5):
        report = json.loads(quantize(MODEL, BOARD, 256).stdout)
    figures.add("its MB", max(usage.ru_maxrss for usage in usages()) >> 10, at_most=2000)
    for name in ("weight_bits", "activation_bits", "cache_bits", "perplexity_ratio", "agreement"):
        figures.add(name.replace("_", " "), report[name])
    figures.add("KL in 1/1000", 1000 * report["kl"], at_most=1)
    figures.add(
        "weights on chip", int(not design_for(load_model(MODEL), BOARD).streamed), at_least=1
    )


def story(figures):
    model = load_model(MODEL)
    ran = run(model, PROMPT, on_rtl(design_for(model, BOARD), progress=progress))
    figures.add("tells the story, on RTL", int(ran.output.startswith(STORY)), at_least=1)
    figures.add(f"mismatches in {ran.steps} tokens", int(bool(ran.mismatch)), at_most=0)
    figures.add("cycles a token, mean over the context, simulated", ran.cycles / ran.passes)


def routed(figures):
    report = routing.routed(figures, "stories260K", load_model(MODEL), BOARD)
    figures.add("tokens a second", report.passes_per_second, at_least=25_000)


def peer(figures):
    c_rate(figures, "stories260K", load_model(MODEL))


def streamed(figures):
    """`quantize` refuses the whole context, and names the longest that fits."""
    path = OUTPUT / "stories-streamed.safetensors"
    context = int(re.search(r"--context (\d+)", quantize(path, SMALL_BOARD, 512).stderr)[1])
    figures.add(f"longest context on {SMALL_BOARD}", context)
    figures.add(
        "KL in 1/1000", 1000 * json.loads(quantize(path, SMALL_BOARD, context).stdout)["kl"]
    )
    model = load_model(path)
    board = on_board(model, design_for(model, SMALL_BOARD), SMALL_BOARD, port=VIRTUAL)
    ran = run(model, PROMPT, board, max_steps=10)
    right = ran.steps == 10 and STORY.startswith(ran.output) and not ran.mismatch
    figures.add("begins the story, on the virtual board", int(right), at_least=1)
    figures.add("cycles a token, simulated", ran.cycles // ran.passes)


PARTS = {part.__name__: part for part in (on_chip, story, peer, streamed, routed)}


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with Figures() as figures:
        for name in arguments.parse_args().parts:
            PARTS[name](figures)


if __name__ == "__main__":
    main()
