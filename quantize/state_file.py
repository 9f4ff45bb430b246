"""A text file of token ids: a state or a sequence on each line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.machine import Machine, Tokens

MAX_SEQUENCE_BYTES = 1 << 24

_SEPARATOR = re.compile(r"\s*,\s*|\s+")


def _lines(path: Path, vocabulary: int) -> Iterator[tuple[str, list[int]]]:
    """Each line that holds tokens, with its place."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise LoopwireError(f"{path}: cannot read it: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise LoopwireError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    for number, line in enumerate(lines, 1):
        place = f"{path}, line {number}"
        if tokens := parse_tokens(line.partition("#")[0], vocabulary, place):
            yield place, tokens


def read_states(path: Path, machine: Machine) -> Tokens:
    states = []
    for place, tokens in _lines(path, machine.vocabulary):
        if len(tokens) != machine.positions:
            raise LoopwireError(
                f"{place}: a state has {machine.positions} tokens, not {len(tokens)}"
            )
        states.append(tokens)
    if not states:
        raise LoopwireError(f"{path}: it holds no states")
    return np.array(states, np.int64)


def read_sequences(path: Path, vocabulary: int) -> list[Tokens]:
    """Lines of any length. A file with one token on every line is one sequence."""
    if path.is_file() and path.stat().st_size > MAX_SEQUENCE_BYTES:
        raise LoopwireError(f"{path}: it is over {MAX_SEQUENCE_BYTES >> 20} MiB; give a part of it")
    lines = [tokens for _, tokens in _lines(path, vocabulary)]
    if not lines:
        raise LoopwireError(f"{path}: it holds no tokens")
    return [np.ravel(lines)] if max(map(len, lines)) == 1 else list(map(np.array, lines))


def parse_tokens(text: str, vocabulary: int, place: str) -> list[int]:
    words = _SEPARATOR.split(text) if (text := text.strip().rstrip(", \t")) else []
    return [_parse_token(word, vocabulary, place) for word in words]


def _parse_token(word: str, vocabulary: int, place: str) -> int:
    # Through float, because `numpy.savetxt` writes 7 as 7.0e+00.
    with suppress(ValueError):
        if (value := float(word)).is_integer() and 0 <= value < vocabulary:
            return int(value)
    raise LoopwireError(
        f"{place}: {word[:30]!r} is not a token id (0 to {vocabulary - 1}); "
        "separate ids with commas or spaces, and start comments with #"
    )
