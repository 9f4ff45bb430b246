"""A lag machine of which only the tokens' names are known. Its rule is what its network computes.

`#` is the boundary, and `state:symbol` a head. The answer `<halt>` stops, and `x|y` is two tokens.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.lag.loop import MAX_QUEUE, Emission
from loopwire.machines.lag.machine import LagMachine
from loopwire.machines.lag.referee import ENOUGH_PASSES, RingReferee, RingRun
from loopwire.machines.lag.runner import QueueRunner
from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.networks import Networks
from loopwire.machines.run import FLOATS
from loopwire.machines.source import excerpt, numbered_lines, read_text

BOUNDARY, HALT = "#", "<halt>"
MIN_NAMES, MAX_NAMES = 3, 1 << 14

_MAX_RING_BYTES = 4 << 20
_HEAD_SHARE = 0.9


def _require_names(names: object, what: str) -> None:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise LoopwireError(f"{what} must be a list of names")
    if not MIN_NAMES <= len(names) <= MAX_NAMES:
        raise LoopwireError(f"{what} has {len(names):,} names, not {MIN_NAMES} to {MAX_NAMES:,}")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise LoopwireError(f"{what} has {excerpt(name)} {count} times")


@dataclass(frozen=True)
class NamedLag(LagMachine):
    """The names of the network's inputs and outputs, which a checkpoint calls vin and vout."""

    tokens: Sequence[str]
    answers: Sequence[str]

    def __post_init__(self) -> None:
        for field, what in (("tokens", "vin"), ("answers", "vout")):
            _require_names(getattr(self, field), what)
            object.__setattr__(self, field, tuple(getattr(self, field)))
        if BOUNDARY not in self.tokens:
            raise LoopwireError(f"vin lacks the boundary, {BOUNDARY}")
        self.emissions  # noqa: B018 (making them checks every answer)

    name = "named-lag"
    steps_are = "passes"
    positions = 3

    @property
    def vocabulary(self) -> int:
        return max(len(self.tokens), len(self.answers))

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: token for token, name in enumerate(self.tokens)}

    def _split(self, answer: str) -> Sequence[str]:
        if answer == HALT or answer in self.ids:
            return [] if answer == HALT else [answer]
        # A token's name may itself hold a bar, so each bar is tried as the separator.
        for bar in (index for index, letter in enumerate(answer) if letter == "|"):
            if answer[:bar] in self.ids and answer[bar + 1 :] in self.ids:
                return answer[:bar], answer[bar + 1 :]
        raise LoopwireError(f"the answer {excerpt(answer)} is not {HALT}, nor one or two of vin")

    @cached_property
    def emissions(self) -> tuple[Emission, ...]:
        return tuple(
            Emission.only(code, len(self.answers), (self.ids[name] for name in self._split(answer)))
            for code, answer in enumerate(self.answers)
        )

    @cached_property
    def is_head(self) -> Tokens:
        return np.array([":" in name[1:-1] for name in self.tokens])

    def runner(self, step: Callable[[Tokens], Tokens]) -> QueueRunner:
        from loopwire.machines.lag.skipping import SkippingRunner  # Numba is slow to import.

        return SkippingRunner(self.loop, self.vocabulary, step)

    def referee(self, program: str | Path, networks: Networks) -> "NamedLagReferee":
        """A program is a ring of token names, which holds its input too."""
        return NamedLagReferee(
            self, self.load_ring(program), self.runner(networks.float_graph.step)
        )

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        """Windows of any symbols, with at most one head."""
        windows = rng.choice(np.flatnonzero(~self.is_head), (count, self.positions))
        if self.is_head.any():
            rows = np.flatnonzero(rng.random(count) < _HEAD_SHARE)
            heads = rng.choice(np.flatnonzero(self.is_head), len(rows))
            windows[rows, rng.integers(self.positions, size=len(rows))] = heads
        return windows

    def load_ring(self, path: str | Path) -> Tokens:
        """The queue for a file of token names: the ring from its boundary, after its last token."""
        ring = []
        for line, text in numbered_lines(read_text(Path(path), _MAX_RING_BYTES)):
            for name in text.split():
                if name not in self.ids:
                    raise LoopwireError(
                        f"{path}, line {line}: {excerpt(name)} is no token of this model, "
                        f"which runs a ring of token names such as {' '.join(self.tokens[:5])}"
                    )
                ring.append(self.ids[name])
        boundary = self.ids[BOUNDARY]
        if boundary not in ring:
            ring.insert(0, boundary)
        if not 2 <= len(ring) < MAX_QUEUE or ring.count(boundary) > 1:
            raise LoopwireError(
                f"{path}: a ring is one {BOUNDARY} and 1 to {MAX_QUEUE - 2:,} other tokens"
            )
        turned = np.roll(ring, -ring.index(boundary))
        return np.concatenate([turned[-1:], turned])


class NamedLagReferee(RingReferee):
    """The float model is the judge, and a step is one trip round the ring."""

    def __init__(self, machine: NamedLag, queue: Tokens, exact: QueueRunner) -> None:
        super().__init__(RingRun(queue=queue, judge=FLOATS), exact)
        self._machine, self.boundary = machine, machine.ids[BOUNDARY]

    def steps_from(self, queue: Tokens, most: int) -> tuple[int, Outcome]:
        steps, outcome = 0, Outcome(queue, 0)
        while steps < most and not outcome.halted and outcome.passes < ENOUGH_PASSES:
            trip = self.exact.advance(outcome.tokens, len(outcome.tokens) - 1)
            if trip.full:
                return steps, replace(outcome, flags=trip.flags)
            steps += not trip.halted
            outcome = replace(trip, passes=outcome.passes + trip.passes)
        return steps, outcome

    def read(self, queue: Tokens, *, halted: bool) -> tuple[str, str, int]:
        """The tape is the ring after its boundary, as names with spaces between."""
        machine, ring = self._machine, queue[1:]
        ring = np.roll(ring, -(ring == self.boundary).argmax())[1:]
        head = self.find_head(ring)
        state = machine.tokens[ring[head]].partition(":")[0] if machine.is_head[ring[head]] else ""
        return state, self.spell(ring), head

    def spell(self, tokens: Tokens) -> str:
        return " ".join(self._machine.tokens[token] for token in tokens.tolist())

    def spell_answer(self, answer: int) -> str:
        return self._machine.answers[answer]

    def find_head(self, ring: Tokens) -> int:
        return int(self._machine.is_head[ring].argmax())
