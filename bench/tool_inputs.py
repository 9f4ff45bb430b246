"""Writes the programs and decoders that `bench.tools` is timed on, into the current folder.

All are random, so nothing was tuned to them. No program halts, and its steps all cost alike.
"""

import random
from functools import partial
from pathlib import Path

import torch

from tests.styles import Size, create

_USUAL = Size(context=64, vocabulary=65, width=24)
usual = partial(create, "nanogpt", _USUAL)
tenfold = partial(create, "nanogpt", _USUAL._replace(width=64, layers=2))
long = partial(create, "nanogpt", _USUAL._replace(context=640))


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


def main():
    programs = {"sq": subleq_program, "tm": turing_program, "micropy": micropy_program}
    for suffix, program in programs.items():
        Path(f"program.{suffix}").write_text("\n".join([*program(random.Random(2027)), ""]))
    for name, factory in {"usual": usual, "tenfold": tenfold, "long": long}.items():
        torch.save(factory().state_dict(), f"text-{name}.pt")


if __name__ == "__main__":
    main()
