"""The host's side of the link to a board that runs a decoder."""

from collections.abc import Iterable

from loopwire.boards import protocol
from loopwire.boards.queue_link import PagedLink
from loopwire.machines.errors import LoopwireError
from loopwire.model.progress import Progress, silent
from loopwire.model.sampling import GREEDY, Sampling
from loopwire.sim.append_backend import AppendOutcome
from loopwire.sim.append_core import port_settings


class ContextLink(PagedLink):
    """The prompt goes in and the tokens come out, with nothing sent in between but polls."""

    version = protocol.CONTEXT_VERSION

    def decode(
        self,
        prompt: Iterable[int],
        max_passes: int,
        *,
        stop: int | None = None,
        sampling: Sampling = GREEDY,
        progress: Progress = silent,
    ) -> AppendOutcome:
        """Append to `prompt` until `stop` or a full context, or for `max_passes`. Each token of
        the prompt but the last takes one of those."""
        tokens, bits = [*prompt], self.identity.token_bits
        if not 0 <= (stop or 0) < 1 << bits:
            raise LoopwireError(f"the stop token {stop} does not fit in {bits} bits")
        self.load(tokens)
        self._run(max_passes, progress, protocol.pack_settings(port_settings(stop, sampling)))
        after = self.read()
        generated = after.queue[len(tokens) :]
        return AppendOutcome(generated, after.passes, after.halted, after.full, after.cycles)
