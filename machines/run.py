"""What a checked run found, and the snapshots of it that an observer sees."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from loopwire.machines.loop import Tokens
from loopwire.machines.wording import counted

INTERPRETER, FLOATS, INTEGERS = "the interpreter", "the float model", "the integer model"


@dataclass(frozen=True)
class Mismatch:
    """The first step that was wrong, counted from 1."""

    step: int
    description: str


@dataclass(kw_only=True)
class Run(ABC):
    """What a back end did with a program. Each machine adds its own results, and its `output`."""

    page: ClassVar[str]
    """Which of the views in `report` plays it back as HTML."""
    unit: ClassVar[str] = "step"

    halted: bool = False
    steps: int = 0
    passes: int = 0
    cycles: int | None = None
    endless: bool = False
    """Whether it was ended for coming back to an earlier state."""
    limit: str | None = None
    """The limit of the back end that cut it short, if one did."""
    mismatch: Mismatch | None = None
    on: str = ""
    """The back end that computed the steps, as messages name it."""
    judge: str = INTERPRETER
    """What the steps were compared with, as messages name it."""
    advice: str | None = None
    """A warning that is shown as soon as it is set, because the run may go on for long."""

    if TYPE_CHECKING:

        @property
        def output(self) -> Any:
            """What the program computed, in the machine's own form."""

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """The machine's own results, as JSON."""

    @abstractmethod
    def lines(self) -> list[str]:
        """The machine's own results, as lines of text."""

    def notes(self) -> list[str]:
        """What a user should know of how the results came about."""
        return []

    def counts(self) -> list[str]:
        return [counted(self.passes, "pass", "passes")]

    def ending(self) -> str:
        return "Halted" if self.halted else "In an endless loop" if self.endless else "Stopped"

    def caveat(self) -> str | None:
        """Why the summary cannot say "in agreement" although there was no mismatch, or None."""
        if not self.passes:
            return "The network made no pass, so nothing was checked."
        if self.on == self.judge:
            return f"There is only {self.judge} to compare with, so nothing was checked."
        return None

    @property
    def agrees(self) -> bool:
        """Whether a check that could have failed has passed, all the way."""
        return not (self.mismatch or self.limit or self.caveat())

    def summary(self) -> str:
        counts = ", ".join(self.counts() + ([f"{self.cycles:,} cycles"] if self.cycles else []))
        what = f"{self.ending()} after {counted(self.steps, self.unit)} ({counts})"
        if self.agrees:
            return f"{what}, in agreement with {self.judge}."
        return f"{what}." if self.mismatch or self.limit else f"{what}. {self.caveat()}"

    def as_json(self) -> dict[str, Any]:
        return {
            "halted": self.halted,
            "steps": self.steps,
            "passes": self.passes,
            "mismatches": int(self.mismatch is not None),
            "mismatch": self.mismatch and vars(self.mismatch),
            **({} if self.cycles is None else {"cycles": self.cycles}),
            **self.fields(),
            **({"error": self.limit} if self.limit else {}),
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame(ABC):
    """The back end's `tokens` after `step` steps. Step 0 is the start."""

    step: int
    tokens: Tokens | Sequence[int]

    @abstractmethod
    def lines(self, width: int) -> list[str]:
        """For the live view on a terminal that is so many columns wide."""

    def compact(self) -> Self:
        """The frame in the form in which a recording should keep it."""
        return self
