"""What `verify` is asked for, and what every kind of verification finds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from loopwire.machines.machine import Witness
from loopwire.model.files import atomic_file
from loopwire.model.progress import Progress


class Effort(NamedTuple):
    """How many cases to try at random and in each search. None stands for the method's default."""

    states: int | None
    search_states: int | None
    rng: np.random.Generator
    progress: Progress


@dataclass(kw_only=True)
class Verification(ABC):
    """Margins are in steps of the integer logits, and negative where a case is wrong."""

    parameters: int
    checked: int = 0
    wrong: int = 0
    proved: bool = False
    """No case is wrong of all that a run can reach."""
    witness: Witness | None = None
    """A program on which the model goes wrong, if the machine can write one."""
    unused: tuple[str, ...] = ()
    """The counts of an `Effort` that had no effect."""

    @abstractmethod
    def lines(self) -> list[str]:
        """The findings in sentences."""

    def figures(self) -> dict[str, Any]:
        """The findings for JSON."""
        names = (each.name for each in fields(self))
        return {n: getattr(self, n) for n in names if n not in ("witness", "unused", "failures")}


def save_witness(witness: Witness, path: str | Path | None = None, name: str = "model") -> Path:
    """Without a `path`, the program goes into a new file `NAME-failure.*`."""
    paths = (Path(f"{name}-failure{f'-{n}' * (n > 1)}.{witness.suffix}") for n in count(1))
    path = next(each for each in paths if not each.exists()) if path is None else Path(path)
    with atomic_file(path) as scratch:
        scratch.write_text(witness.text, "utf-8")
    return path
