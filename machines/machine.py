"""A machine is what a network computes: a loop, a way to read programs, and a referee for them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from loopwire.machines.errors import LoopwireError, whole_number
from loopwire.machines.loop import Loop, Tokens
from loopwire.machines.networks import Networks
from loopwire.machines.referee import Referee
from loopwire.machines.run import Run


@dataclass(frozen=True, kw_only=True)
class Guard:
    """One clause of a stop test: the machine runs only while this token is below `limit`.

    The token stands at `position`. If `indirect`, the token that the last direct guard read is a
    pointer, and is added to `position`. That is how SUBLEQ tests the operands at its pc.
    """

    position: int
    limit: int
    indirect: bool = False

    def __post_init__(self) -> None:
        for name in ("position", "limit"):
            object.__setattr__(self, name, whole_number(getattr(self, name), f"a guard's {name}"))
        if self.indirect not in (False, True):
            raise LoopwireError(f"a guard's `indirect` is True or False, not {self.indirect!r}")


class Witness(NamedTuple):
    """A program that reproduces a network's fault: its file, and the options to run it with."""

    suffix: str
    text: str
    options: Mapping[str, Any]


class Machine(ABC):
    """Implementations are frozen dataclasses, whose fields a model file stores as JSON."""

    name: ClassVar[str]
    steps_are: ClassVar[str] = "steps"
    """The unit of speed in a report, as in "steps a second"."""
    usual_program: ClassVar[str | None] = None
    """If a step takes many passes, the example on which a report counts them."""
    gives_arrays: ClassVar[bool] = False
    """Whether the `output` of a run is an array of real numbers, which `-o` can write."""
    samples: ClassVar[bool] = False
    """Whether it samples tokens at a temperature, so its model must record the logits' scale."""

    if TYPE_CHECKING:
        # Each machine has these as fields, constants or properties, as suits it.
        @property
        def positions(self) -> int:
            """How many tokens a pass reads."""

        @property
        def vocabulary(self) -> int: ...

        @property
        def loop(self) -> Loop: ...

    @classmethod
    def sized(cls, positions: int) -> Self:
        """The machine for a checkpoint that gives only its name and how many tokens it reads."""
        try:
            return cls()
        except TypeError:
            raise LoopwireError("give the machine itself, as --machine FILE.py:FACTORY") from None

    @staticmethod
    def examples() -> list[str]:
        """The names of the bundled programs."""
        return []

    @property
    def options(self) -> dict[str, Any]:
        """The fields that a model file stores, beside the machine's name."""
        return asdict(self)  # type: ignore[call-overload,no-any-return]

    @property
    def interpreter(self) -> Callable[[Tokens], Tokens] | None:
        """The exact step on a batch of token sequences, or None if the machine has no such rule."""
        return None

    @property
    def cell_positions(self) -> range:
        """Where the loop holds each cell that has a fixed place, for a board's LEDs to show."""
        return range(0)

    @abstractmethod
    def referee(self, program: Any, networks: Networks) -> Referee[Run]:
        """The referee of one run. The machine's own options follow as keyword arguments."""

    @abstractmethod
    def trials(self, networks: Networks, length: int) -> list[tuple[Referee[Run], int]]:
        """Short runs that `build` checks before synthesis, each with its number of steps.

        All run on the integer model. The first also runs on the circuit, which needs `length`
        tokens to work at full speed.
        """
