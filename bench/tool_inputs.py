"""Writes the programs and networks that `bench.tools` is timed on, into the current folder.

All are random, so nothing was tuned to them. No program halts, and its steps all cost alike.
"""

import random
from functools import partial
from pathlib import Path

import numpy as np
import torch

from tests.encoders import Digits
from tests.styles import Size, create

_USUAL = Size(context=64, vocabulary=65, width=24)
usual = partial(create, "nanogpt", _USUAL)
tenfold = partial(create, "nanogpt", _USUAL._replace(width=64, layers=2))
long = partial(create, "nanogpt", _USUAL._replace(context=640))
encoder_usual, encoder_tenfold = Digits, partial(Digits, width=56)


def subleq_program(rng):
    """Seven instructions on seven variables. The last always jumps back."""
    pick = partial(rng.randrange, 7)
    code = [f"L{n}: v{pick()} v{pick()} L{pick()}" for n in range(6)]
    data = [f". v{n}: {rng.randint(-99, 99)}" for n in range(7)]
    return [*code, "L6: Z Z L0", *data, ". Z: 0"]


def turing_program(rng):
    """Eight states that rewrite a tape of twelve bits, to and fro."""
    lines = [f"; $INITIAL_TAPE: {rng.getrandbits(12):012b}", "0 * * r r0"]
    for way, back in ("rl", "lr"):
        for state in range(4):
            lines += [
                f"{way}{state} {bit} {rng.randrange(2)} {way} {way}{rng.randrange(4)}"
                for bit in "01"
            ]
            lines.append(f"{way}{state} _ _ {back} {back}{rng.randrange(4)}")
    return lines


def micropy_program(rng):
    """A walk on a graph of three objects."""
    following = (f'(Obj("n{n}"), NEXT, Obj("n{rng.randrange(3)}"))' for n in range(3))
    return [
        'NEXT = Attr("next")',
        "def walk(node):",
        "    return If(HasAttr(node, NEXT), walk(LookupAttr(node, NEXT)), unit_)",
        f"facts = [{', '.join(following)}]",
        'program = walk(Obj("n0"))',
    ]


def assembly(rng, share):
    """It fills this share of 65,000 cells, and of a file's 4 MiB with its comments."""
    count, variables = int(10_000 * share), int(35_000 * share)
    for n in range(count):
        operands = f"v{rng.randrange(variables)} v{rng.randrange(variables)}"
        yield f"L{n}: {operands} L{rng.randrange(count)}  # {'so it goes on ' * 22}"
    yield from (f". v{n}: {rng.randint(-9999, 9999)}" for n in range(variables))


def image(rng, share):
    return (str(rng.randrange(30_000)) for _ in range(int(65_000 * share)))


def _rules(rng, share, symbols):
    """Of this share of 1,000 states. The first symbol leads through them all."""
    states = int(1000 * share)
    for state in range(states):
        for read in symbols:
            following = (state + 1) % states if read == symbols[0] else rng.randrange(states)
            yield state, read, rng.choice(symbols), rng.choice("LR"), following


def morphett(rng, share, symbols):
    return (" ".join(map(str, rule)) for rule in _rules(rng, share, symbols))


def turingmachine_io(rng, share, symbols):
    yield from ("blank: _", "start state: s0", "table:")
    for state, read, write, move, following in _rules(rng, share, symbols):
        if read == symbols[0]:
            yield f"  s{state}:"
        yield f"    {read}: {{write: {write}, {move}: s{following}}}"


def micropy_library(rng, share):
    """A program may reach only 128 subexpressions, so most of these functions are never called."""
    for n in range(int(2_800 * share)):
        yield f"def step_{n}(node):"
        yield f"    return If(HasAttr(node, NEXT), step_{rng.randint(0, n)}(node), unit_)"
    yield from micropy_program(rng)


def table(rng, share):
    """Of this share of 100,000 inputs for the encoder."""
    return (",".join(f"{rng.random():.4f}" for _ in range(64)) for _ in range(int(100_000 * share)))


_SYMBOLS = "_abcdefghijklmnopqrstuvwxyz01234"
LARGE_FILES = {
    "subleq16-{}.sq": assembly,
    "subleq16-{}.dec": image,
    "turing-{}.tm": partial(morphett, symbols="_01"),
    "turing-direct-{}.tm": partial(morphett, symbols=_SYMBOLS),
    "turing-direct-{}.yaml": partial(turingmachine_io, symbols=_SYMBOLS),
    "micropy-{}.micropy": micropy_library,
    "encoder-{}.csv": table,
}


def _write(name, lines):
    Path(name).write_text("\n".join([*lines, ""]))


def main():
    for name, lines in LARGE_FILES.items():
        for size, share in {"usual": 0.1, "tenfold": 1}.items():
            _write(name.format(size), lines(random.Random(2027), share))
    for name, count in {"encoder": 256, "encoder-inputs": 20_000}.items():
        np.save(name, np.random.default_rng(count).random((count, 8, 8)))
    torch.manual_seed(2027)
    for size, factory in {"usual": encoder_usual, "tenfold": encoder_tenfold}.items():
        torch.save(factory().state_dict(), f"encoder-{size}.pt")
    programs = {"sq": subleq_program, "tm": turing_program, "micropy": micropy_program}
    for suffix, program in programs.items():
        _write(f"program.{suffix}", program(random.Random(2027)))
    for name, factory in {"usual": usual, "tenfold": tenfold, "long": long}.items():
        torch.save(factory().state_dict(), f"text-{name}.pt")


if __name__ == "__main__":
    main()
