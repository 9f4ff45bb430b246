"""The host's side of the link: loading, running and reading a board with the state loop."""

from collections.abc import Iterable

import numpy as np

from loopwire.boards.conversation import Conversation
from loopwire.boards.protocol import Command, Status
from loopwire.model.progress import Progress, silent
from loopwire.sim.backend import Outcome


class Link(Conversation):
    """The whole state travels in one frame."""

    def load(self, state: Iterable[int]) -> None:
        """Write the whole state, first stopping any run."""
        payload = self.identity.pack_state([*map(int, state)])
        self._open_state()
        self._close_state(payload)

    def advance(
        self, state: Iterable[int], max_passes: int, progress: Progress = silent
    ) -> Outcome:
        """Run from `state` to a halt, or for `max_passes`. Ctrl-C stops the board too."""
        self.load(state)
        self._run(max_passes, progress)
        return self.read()

    def run(self, max_passes: int, progress: Progress = silent) -> Outcome:
        """Like `advance`, from the state that the board holds."""
        self._require_runnable()
        self._run(max_passes, progress)
        return self.read()

    def step(self) -> Outcome:
        return self.run(1)

    def read(self) -> Outcome:
        identity = self.identity
        reply = self._ask(Command.READ, body_bytes=identity.state_bytes)
        self._require_state(reply)
        state = np.frombuffer(reply.body, f"<u{identity.token_bytes}").astype(np.int64)
        return Outcome(state, reply.passes, Status.HALTED in reply.status, reply.cycles)
