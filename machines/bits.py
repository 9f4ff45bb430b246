"""Arithmetic on bit fields without branches, and random words that are hard to compute with."""

from typing import Any, TypeAlias

import numpy as np

from loopwire.machines.loop import Tokens

Bits: TypeAlias = Any
"""A signed 64-bit integer: a Python int, a NumPy array, or a term of the prover or of a compiler.

They share only `+`, `-`, `&`, `|`, `^` and shifts by constants. A rule that keeps to these is
written once, and is then run, trained on, compiled and proved.
"""


def ones(bits: int) -> int:
    return (1 << bits) - 1


def is_all_ones(word: Bits, bits: int) -> Bits:
    """1 if all of the word's `bits` bits are set, else 0."""
    return word + 1 >> bits


def select(flag: Bits, if_one: Bits, if_zero: Bits) -> Bits:
    """A multiplexer. `flag` is 0 or 1, so its negation is a mask of no bits or of all."""
    return if_zero ^ (if_one ^ if_zero) & (0 - flag)


def mix(rng: np.random.Generator, *choices: tuple[float, Any]) -> Tokens:
    """Each element from one of several arrays, which are given with their relative shares."""
    shares, arrays = zip(*choices, strict=True)
    stacked = np.stack(np.broadcast_arrays(*arrays)).astype(np.int64)
    count = stacked.shape[1]
    chosen = rng.choice(len(shares), count, p=np.divide(shares, sum(shares)))
    return np.asarray(stacked[chosen, np.arange(count)])


def flips(rng: np.random.Generator, count: int, bits: int) -> Tokens:
    """Words with one to three bits set."""
    first, second, third = 1 << rng.integers(bits, size=(3, count))
    return mix(rng, (3, first), (2, first | second), (1, first | second | third))


def hard_words(rng: np.random.Generator, count: int, bits: int) -> Tokens:
    """Words of which many have long runs of ones or zeros, as uniform words almost never do."""
    uniform = rng.integers(1 << bits, size=count)
    low, other, third = (1 << rng.integers(bits + 1, size=(3, count))) - 1
    words = mix(
        rng,
        (4, uniform),
        (3, uniform & ~low | rng.integers(4, size=count)),
        (2, low ^ other ^ third),
        (1, flips(rng, count, bits)),
        (1, uniform & low),
    )
    return (words ^ -rng.integers(2, size=count)) & ones(bits)
