"""The result of a run of a Turing machine, whichever loop it ran on."""

from dataclasses import dataclass
from typing import Any

from loopwire.machines.run import Run


@dataclass(kw_only=True)
class TapeRun(Run):
    """`state` and `tape` are those after the last right step."""

    page = "tape"

    state: str = ""
    tape: str = ""
    evaluated: int = 0
    """How many passes the network computed, instead of reusing an earlier answer."""

    @property
    def output(self) -> str:
        return self.tape

    @property
    def full(self) -> bool:
        """Whether it was ended because the tape had no room to grow."""
        return self.limit is not None

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("evaluated", "full", "state", "tape")}

    def lines(self) -> list[str]:
        return [f"state {self.state}", f"tape  {self.tape}"]
