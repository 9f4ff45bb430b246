"""The interface that `quantize` and `report` use for any machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypedDict, TypeVar

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Machine
from loopwire.model.float_ops import Linear
from loopwire.model.graph import Graph
from loopwire.model.heads import Heads
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.model.progress import Progress, silent
from loopwire.quantize.blame import Tracer
from loopwire.quantize.report import Summary

AnyMachine = TypeVar("AnyMachine", bound=Machine)

SAMPLED_PASSES = 2048
"""The most passes in a `Sample`."""


def multiply_adds(graph: Graph) -> int:
    """The multiply-adds that the graph does for one position."""
    weights = sum(op.weight.size for op in graph.ops if isinstance(op, Linear))
    attended = sum(graph.shapes[op.name].width for op in graph.ops if isinstance(op, Heads))
    return weights + 2 * graph.positions * attended


class Request(TypedDict, total=False):
    """The user's options, mostly those of `loopwire quantize`. None is the same as not given."""

    weight_bits: int | None
    activation_bits: int | None
    calibration: str | Path | Tokens | Sequence[Tokens] | None
    """The user's own inputs, or a file of them. They are used beside any that are sampled."""
    states: int | None
    """How many cases the search and the check each use. By default, a large graph gets fewer."""
    cache_bits: int | None
    max_kl: float | None
    tokenizer_json: str | None
    """A text model's tokenizer, in the JSON of the `tokenizers` library."""
    start_token: int | None
    end_token: int | None
    labels: Any
    """An encoder's right class for each calibration input, or a file of them."""
    max_error: float | None


class Quantized(NamedTuple):
    model: Model
    report: Summary


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A finished model's results on a few fresh cases, for the page that `report` writes."""

    what: str
    """The cases in a few words, such as "random states"."""
    judge: str
    """What gives the right answers: the interpreter or the float model."""
    margins: Array
    """The smallest margin of each pass, in steps of the integer logits. It is negative where the
    integer model differs from the `judge`."""
    tracer: Tracer | None = None
    """Runs a graph op by op on some of the cases. It is None if nothing in the model is rounded."""
    factored: Callable[[Graph], Graph] = lambda graph: graph
    """Repeats on a float graph the factoring of embeddings and head that quantizing did."""


class Cases(ABC, Generic[AnyMachine]):
    """The inputs on which a machine's float graph is calibrated and judged, and the test that an
    integer graph must pass on them. Inputs are drawn on demand from one seeded generator."""

    options: ClassVar[tuple[str, ...]] = ()
    """The keys of a `Request` that this kind of machine accepts."""

    def __init__(
        self,
        graph: Graph,
        machine: AnyMachine,
        request: Request | None = None,
        progress: Progress = silent,
    ) -> None:
        request = request or {}
        for name, value in request.items():
            if value is not None and name not in (*self.options, "states"):
                option = name.replace("_", "-")
                raise LoopwireError(f"the {machine.name} machine takes no --{option}")
        if (count := request.get("states")) is not None and count < 1:
            raise LoopwireError(f"at least one case must be checked, not {count}")
        self.graph, self.machine, self.request, self.progress = graph, machine, request, progress
        self.rng = np.random.default_rng(0)
        self.notes: list[str] = []

    @abstractmethod
    def candidates(self) -> Iterator[Quantized]:
        """The models that pass, cheapest first, each narrower in some way than those before it.
        If none passes, it gives the best that there is, with a note, or raises `CheckFailed`."""

    @abstractmethod
    def sample(self, integers: Graph, rng: np.random.Generator) -> Sample:
        """Measure an integer graph that was made from this float graph."""
