"""The sieve of Eratosthenes as a Turing machine, in the `.tm0` format."""

from collections.abc import Iterator
from math import isqrt

from loopwire.machines.errors import LoopwireError

_LEAST = 4


def _crossing_out(prime: int, afterwards: str) -> Iterator[str]:
    """Blank the prime's cell, zero every `prime`-th cell after it, and come back to restore it."""
    yield f"look{prime} 1 -> walk{prime}.1 _ R"
    for walked in range(1, prime + 1):
        state, following = f"walk{prime}.{walked}", f"walk{prime}.{walked % prime + 1}"
        yield f"{state} 0 -> {following} 0 R"
        yield f"{state} 1 -> {following} {int(walked < prime)} R"
        yield f"{state} _ -> back{prime} _ L"
    yield f"back{prime} 0 -> back{prime} 0 L"
    yield f"back{prime} 1 -> back{prime} 1 L"
    yield f"back{prime} _ -> {afterwards} 1 R"


def sieve(limit: int) -> str:
    """Cell n holds 1 while n may be prime. At the halt, the ones are the primes up to `limit`."""
    if limit < _LEAST:
        raise LoopwireError(f"a sieve goes up to at least {_LEAST}, not {limit}")
    lines = ["blank _", "start look0", "accept done", "reject failed"]
    lines += [f"tape 00{'1' * (limit - 1)}", "---"]
    for number in range(isqrt(limit) + 1):
        afterwards = f"look{number + 1}" if number < isqrt(limit) else "done"
        lines.append(f"look{number} 0 -> {afterwards} 0 R")
        if number > 1 and all(number % factor for factor in range(2, number)):
            lines += _crossing_out(number, afterwards)
    return "\n".join(lines)
