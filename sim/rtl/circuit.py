"""A clocked Verilog module, and how any simulator of it is driven."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

SOURCE = "design.v"


class FeedPorts(NamedTuple):
    """A valid/ready input that a simulator serves by itself, a word per clock."""

    data: str
    valid: str
    ready: str


@dataclass(frozen=True, kw_only=True)
class Circuit:
    """A module with these ports, `clk` and `rst`. Its simulator is cached under `key`, so equal
    keys must mean equal Verilog."""

    top: str
    key: str
    verilog: Callable[[], str]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    feed: FeedPorts | None = None

    def write(self, folder: Path) -> None:
        (folder / SOURCE).write_text(self.verilog(), encoding="utf-8")


class Pins(Protocol):
    """A running simulation, paused between two rising edges."""

    is_watched: bool
    """Whether a monitor checks every clock."""

    def set(self, port: str, value: int) -> None: ...

    def get(self, port: str) -> int: ...

    def run(
        self, clocks: int, until: tuple[str, int] | None = None, or_any: tuple[str, ...] = ()
    ) -> int:
        """Run for up to so many clocks. Stop early once the port named in `until` has the value
        beside it, or once one of the ports `or_any` is high. Returns how many clocks ran."""

    def scan(self, port: str, values: NDArray[np.int64], output: str) -> NDArray[np.int64]:
        """Give the port each value for one edge. Returns what the output is after each."""

    def feed(self, words: NDArray[np.uint16], *, repeat: bool) -> None:
        """Offer these words at the circuit's `feed` port, from now on."""


def reset(pins: Pins) -> None:
    pins.set("rst", 1)
    pins.run(2)
    pins.set("rst", 0)
