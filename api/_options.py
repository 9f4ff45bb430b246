"""The keyword options of the API's calls, as a type checker sees them.

Each has the meaning of the command's option of the same name. None stands for the default.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from loopwire.model.progress import Progress
from loopwire.sim.observer import Observer

if TYPE_CHECKING:
    from loopwire.boards.board import Board


def without_nones(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class ProgressOption(TypedDict, total=False):
    progress: Progress | None


class TrainOptions(ProgressOption, total=False):
    width: int | None
    depth: int | None
    heads: int | Sequence[int] | None
    hidden: int | Sequence[int] | None
    cells: int | None
    overflow: str | None
    steps: int | None
    seed: int | None
    device: str | None


class ConvertOptions(ProgressOption, total=False):
    heads: int | None
    module: str | None
    context: int | None
    weight_bits: int | None
    activation_bits: int | None
    cache_bits: int | None
    max_kl: float | None
    max_error: float | None
    states: int | None
    tokenizer: str | Path | None
    board: "str | Board | None"
    calibration: Any
    labels: Any


class VerifyOptions(ProgressOption, total=False):
    states: int | None
    search_states: int | None
    seed: int | None


class RunOptions(ProgressOption, total=False):
    check: bool
    max_steps: int | None
    html: str | Path | None
    observer: Observer | None
    # For one back end.
    port: str | None
    build: str | Path | None
    simulator: str | None
    waves: str | Path | None
    # For some machines.
    input: str | bytes | None
    pc: int | None
    tape: str | None
    stop: int | None
    temperature: float | None
    seed: int | None
    labels: Any


class WriteOptions(ProgressOption, total=False):
    name: str | None
    bus: str | None
    inline: bool | None


class BuildOptions(ProgressOption, total=False):
    program: str | Path | None
    tape: str | None
    show_cell: int | None
    terminal: bool
    clock_mhz: float | None
    seed: int | None
    keep_netlist: bool


class FlashOptions(ProgressOption, total=False):
    persist: bool
    unprotect: bool
    cable: str | None
