"""A text file of token ids: a state or a sequence on each line."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.source import excerpt, numbered_lines, read_text, refuse_failed_cell, within
from loopwire.machines.wording import from_to

MAX_BYTES = 1 << 24
_THOUSANDS = re.compile(r"(?<![\d.])([1-9]\d?)[.\u00a0\u202f](\d{3})(?![\deE])")


def _lines(
    path: Path, vocabulary: int, what: str = "calibration"
) -> Iterator[tuple[str, list[int]]]:
    """Each line that holds tokens, after its file and number as a message gives them."""
    for line, content in numbered_lines(read_text(path, MAX_BYTES, what=what)):
        if "#" in content:
            with within(path):
                refuse_failed_cell(content, line)
        place = f"{path}, line {line}"
        if tokens := parse_tokens(content.partition("#")[0], vocabulary, place):
            yield place, tokens


def read_states(path: Path, positions: int, vocabulary: int) -> Tokens:
    states = []
    for place, tokens in _lines(path, vocabulary):
        if len(tokens) != positions:
            raise LoopwireError(f"{place}: a state has {positions} tokens, not {len(tokens)}")
        states.append(tokens)
    if not states:
        raise LoopwireError(f"{path}: it holds no states")
    return np.array(states, np.int64)


def read_sequences(path: Path, vocabulary: int) -> list[Tokens]:
    """Lines of any length. A file with one token on every line is one sequence."""
    lines = [tokens for _, tokens in _lines(path, vocabulary)]
    if not lines:
        raise LoopwireError(f"{path}: it holds no tokens")
    return [np.ravel(lines)] if max(map(len, lines)) == 1 else list(map(np.array, lines))


def read_program(program: str | Path | Sequence[int], vocabulary: int, lengths: range) -> Tokens:
    """The tokens that a run starts from: these, or all of a file's, however its lines break."""
    if isinstance(program, str | Path):
        name = str(program)
        tokens = [t for _, line in _lines(Path(program), vocabulary, "program") for t in line]
    elif not np.iterable(program):
        raise LoopwireError(f"a program is a list of token ids or a file of them, not {program!r}")
    else:
        name = "the program"
        tokens = [_parse_token(str(token), vocabulary, name) for token in program]
    if len(tokens) not in lengths:
        wanted = from_to(lengths)
        raise LoopwireError(f"{name} has {len(tokens):,} tokens, and the machine takes {wanted}")
    return np.array(tokens, np.int64)


def parse_tokens(text: str, vocabulary: int, place: str) -> list[int]:
    # A spreadsheet may write 1024 as 1.024, or with a no-break space.
    for found in _THOUSANDS.finditer(text):
        if int(found[1] + found[2]) < vocabulary:
            raise LoopwireError(f"{place}: {found[0]!r} is ambiguous; write ids as plain digits")
    # Where semicolons split the fields, a comma is a decimal point.
    comma = ";" if ";" in text else ","
    text = text.strip().rstrip(f"{comma} \t")
    words = re.split(rf"\s*{comma}\s*|\s+", text) if text else []
    return [_parse_token(word, vocabulary, place) for word in words]


def _parse_token(word: str, vocabulary: int, place: str) -> int:
    digits = word[1:-1] if word[:1] == word[-1:] == '"' else word
    # Through float, because `numpy.savetxt` writes 7 as 7.0e+00.
    with suppress(ValueError):
        if (value := float(digits)).is_integer() and 0 <= value < vocabulary:
            return int(value)
    raise LoopwireError(
        f"{place}: {excerpt(word)} is not a token id (0 to {vocabulary - 1}); "
        "separate ids with commas or spaces, and start comments with #"
    )
