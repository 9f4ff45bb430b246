"""The digits encoder: quantized for the ULX3S, run on RTL, routed, and set beside compiled C."""

import argparse

import torch

import loopwire
from bench.figures import DIGITS, DIGITS_WEIGHTS, Figures, progress
from bench.peers import BOARD, c_rate
from bench.routing import routed
from tests.encoders import Digits

PARTS = "rtl", "icebreaker", "route"


def quantized(board):
    """It sees only the training images, and no labels."""
    module = Digits()
    module.load_state_dict(torch.load(DIGITS_WEIGHTS))
    inputs = DIGITS / "train-x.npy"
    return loopwire.convert(module, calibration=inputs, board=board, progress=progress)


def add_accuracy(figures, name, runner, on, least=None):
    labels = DIGITS / "test-y.npy"
    run = runner.run(DIGITS / "test-x.npy", on=on, labels=labels, check=False, progress=progress)
    figures.add(f"{name}: right of 397 test images", run.correct, at_least=least)
    figures.add(f"{name}: mismatches", int(bool(run.mismatch)), at_most=0, quiet=True)
    return run


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parts = arguments.parse_args().parts
    with Figures() as figures:
        if "icebreaker" in parts:
            model = quantized("icebreaker")
            add_accuracy(figures, "icebreaker, integers", model, "int", 387)
            routed(figures, "icebreaker", model, "icebreaker")
        if parts == ["icebreaker"]:
            return
        with figures.timed("CPU minutes to quantize, prune and fine-tune"):
            model = quantized(BOARD)
        print(model.report.widths, model.report.verdict, *model.report.notes, sep="\n")
        design = model.compile(BOARD)
        add_accuracy(figures, "floats", model, "float", 391)
        figures.add("cycles from the first pixel to the last score", design.report.latency_cycles)
        if "rtl" in parts:
            run = add_accuracy(figures, "RTL", design, "rtl", 387)
            figures.add("cycles an image, simulated", run.cycles / run.passes)
        if "route" in parts:
            report = routed(figures, BOARD, model, BOARD, most_minutes=None)
            figures.add("microseconds", report.latency_cycles / report.clock_mhz, at_most=1)
            figures.add("images a second", report.passes_per_second, at_least=4_000_000)
            lead = report.passes_per_second / c_rate(figures, "digits", model)
            figures.add("times C", lead, at_least=5)


if __name__ == "__main__":
    main()
