# amaranth: UnusedElaboratable=no
"""A graph compiled for a target: the core's circuit, and its predicted cycles and resources."""

import hashlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import safetensors.numpy
from amaranth.lib import wiring
from numpy.typing import NDArray

from loopwire.hdl.ports import Exchange
from loopwire.hdl.resources import Resources
from loopwire.hdl.target import Target
from loopwire.hdl.verilog import to_verilog
from loopwire.machines.loop import Loop, Outcome, Tokens
from loopwire.model.codec import encode
from loopwire.model.graph import Graph
from loopwire.model.op import Array

CORE = "loopwire_core"


@dataclass(frozen=True, kw_only=True, eq=False)
class Core(ABC):
    """An engine in a loop. A run at full speed is busy for `start_cycles`, and for
    `cycles_per_pass` with each pass. Both are exact, unless weights are streamed."""

    port_meanings: ClassVar[dict[str, str]]
    read_clocks: ClassVar[int] = 3
    """The clocks from setting `token_addr` until `token_out` has that token."""
    passes_vary: ClassVar[bool] = False
    """Whether a pass's cycles depend on its position, so that `cycles_per_pass` is their mean."""

    graph: Graph
    target: Target

    if TYPE_CHECKING:

        @property
        def loop(self) -> Loop: ...

        @property
        def capacity(self) -> int:
            """How many tokens the loop can hold."""

    @abstractmethod
    def create(self) -> wiring.Component: ...

    def hosted(self) -> wiring.Component:
        """The core with the ports through which a host loads, runs and reads it."""
        return self.create()

    @property
    def longest_stretch(self) -> int:
        """The most steps that one load of `hosted` can hold."""
        return sys.maxsize

    def port_formats(self) -> dict[str, Any]:
        """What `ports.json` says of the numbers on the ports, if they are no tokens."""
        return {}

    def preset(self, tokens: Sequence[int]) -> "Core":
        """The same design holding these tokens at power-up, if its memory can do that."""
        return self

    @property
    @abstractmethod
    def resources(self) -> Resources: ...

    @property
    @abstractmethod
    def cycles_per_pass(self) -> int: ...

    @property
    @abstractmethod
    def start_cycles(self) -> int: ...

    @property
    def slowest_pass(self) -> int:
        """The most clocks that one more pass can add to a run."""
        return self.cycles_per_pass

    @property
    def full_speed_length(self) -> int:
        """With fewer tokens than this, a pass takes longer than `cycles_per_pass`."""
        return 1

    def pass_cycles(self, busy: int) -> int:
        """The clocks that count toward the passes, of a run that was `busy` for so many.

        If the loop's passes overlap, the time to fill the pipeline counts too.
        """
        return busy if self.loop.overlaps else busy - self.start_cycles

    def exchange(self, start: Tokens, limit: int, end: Outcome, **settings: Any) -> Exchange:
        """What the ports see of a run from `start`, of at most `limit` passes, on a fresh core."""
        outputs = {"passes": end.passes, "halted": int(end.halted)}
        outputs |= {flag: int(flag in end.flags) for flag in self.loop.flags}
        return Exchange(
            passes=end.passes,
            written=dict(enumerate(start.tolist())),
            inputs={"max_passes": limit, **settings},
            outputs=outputs | ({"length": len(end.tokens)} if self.loop.has_length else {}),
            read=dict(enumerate(end.tokens.tolist())),
        )

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """The fields of a `CoreReport` that describe this engine and this loop."""

    @abstractmethod
    def parts(self) -> dict[str, Any]:
        """When each of the engine's jobs or ops does its work."""

    def fits(self, target: Target) -> bool:
        """Whether the graph fits that target, given the best choice of everything."""
        return not self.resources.excess(target)

    def least_excess(self) -> dict[str, tuple[int, int]]:
        """`Resources.excess` for the design of this graph that comes nearest to fitting."""
        return self.resources.excess(self.target)

    @property
    @abstractmethod
    def choices(self) -> tuple[object, ...]:
        """Everything besides the graph that decides the Verilog."""

    @property
    def streamed(self) -> bool:
        """Whether its weights come from outside, through the `weights` port."""
        return False

    @property
    def weight_stream(self) -> NDArray[np.uint16]:
        """What the `weights` port must be fed; empty if the core has no such port."""
        return np.zeros(0, np.uint16)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for designs that give the same Verilog."""
        arrays: dict[str, Array] = {}
        described = repr((encode(self.graph, "", arrays), self.choices)).encode()
        return hashlib.sha256(described + safetensors.numpy.save(arrays)).hexdigest()

    def verilog_for(self, device: str) -> str:
        """The core with the DSP primitives of a device, such as "LFE5U-85F"."""
        return to_verilog(self.create(), CORE, SimpleNamespace(device=device))

    @cached_property
    def verilog(self) -> str:
        """The core, with no vendor primitive."""
        return self.verilog_for("")
