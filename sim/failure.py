"""A state that a model gets wrong, as a program file that shows it."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loopwire.machines.subleq.execution import describe, execute
from loopwire.machines.subleq.machine import Subleq
from loopwire.model.files import atomic_file
from loopwire.model.model import Model


class Failure(NamedTuple):
    """The program's first step from `pc` goes wrong."""

    path: Path
    pc: int


def save_failure(
    model: Model, state: Sequence[int], path: str | Path | None = None, name: str = "model"
) -> Failure | None:
    """Without a `path`, it goes into a new file `NAME-failure.sq`. None if the machine's states
    are no programs."""
    machine, tokens = model.machine, np.array(state)
    if not isinstance(machine, Subleq):
        return None
    if path is None:
        names = (Path(f"{name}-failure{f'-{n}' * (n > 1)}.sq") for n in count(1))
        path = next(each for each in names if not each.exists())
    memory, pc = machine.decode(tokens)
    step = next(execute(machine, tokens, lambda: None))
    wrong = describe(machine, step, model.integer_graph.step(tokens[None])[0])
    with atomic_file(Path(path)) as scratch:
        cells = " ".join(map(str, memory))
        scratch.write_text(f"# Run this with --pc {pc}.\n# {wrong}\n{cells}\n", "utf-8")
    return Failure(Path(path), pc)
