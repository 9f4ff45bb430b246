"""The base class of machines on the lag loop. They supply emissions, a step and a sampler."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from loopwire.machines.lag.loop import MAX_QUEUE, Emission, LagLoop, spell
from loopwire.machines.lag.referee import QueueReferee, QueueRun
from loopwire.machines.lag.runner import QueueRunner
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Machine
from loopwire.machines.networks import Network, Networks
from loopwire.machines.referee import Referee
from loopwire.machines.run import FLOATS, INTEGERS, INTERPRETER, Run
from loopwire.machines.sweep import StepMachine
from loopwire.machines.token_file import read_program

_TRIED_WINDOWS = 1024
_CANDIDATES = 32


class LagMachine(Machine):
    """A pass reads a *window* of the oldest tokens, and its `step` puts the answer in the last
    position. The pass drops the oldest token and appends what the answer spells. A halting pass
    counts, and leaves the queue as it was.
    """

    if TYPE_CHECKING:

        @property
        def emissions(self) -> tuple[Emission, ...]:
            """Which tokens each answer appends. The first emission that matches applies."""

        def sample(self, rng: np.random.Generator, count: int) -> Tokens:
            """A batch of windows."""

    @property
    def loop(self) -> LagLoop:
        return LagLoop(emissions=self.emissions)

    def runner(self, step: Callable[[Tokens], Tokens]) -> QueueRunner:
        """The loop on the CPU, around a network's step or the machine's own."""
        return QueueRunner(self.loop, self.positions, step)

    def referee(self, program: Any, networks: Networks) -> Referee[Run]:
        """A program is the first queue's token ids, or a file of them. A step is one pass."""
        queue = read_program(program, self.vocabulary, range(self.positions, MAX_QUEUE + 1))
        run = QueueRun(queue=queue, judge=INTERPRETER if self.interpreter else FLOATS)
        return QueueReferee(run, self.runner(self.interpreter or networks.float_graph.step))

    def trials(self, networks: Networks, length: int) -> list[tuple[Referee[Run], int]]:
        """Two checks, because a queue made of sampled windows also has windows that straddle them,
        on which the network may be wrong.

        The circuit is compared with the integer model on such a queue, and the integer model with
        the interpreter on single sampled windows.
        """
        rng, graph = np.random.default_rng(0), networks.integer_graph
        windows = self.sample(rng, _TRIED_WINDOWS)
        queue = self._unhalting_queue(graph, windows, rng, length + 2)
        trip = QueueReferee(QueueRun(queue=queue, judge=INTEGERS), self.runner(graph.step))
        trials: list[tuple[Referee[Run], int]] = [(trip, len(queue) - self.positions + 1)]
        if self.interpreter:
            exact = self.runner(self.interpreter)
            trials += [(QueueReferee(QueueRun(queue=window), exact), 1) for window in windows]
        return trials

    def _unhalting_queue(
        self, graph: Network, windows: Tokens, rng: np.random.Generator, length: int
    ) -> Tokens:
        """A queue of tokens from `windows`, chosen so that the network does not halt on it. It is
        shorter than `length` if at some point every candidate token would halt."""
        queue = windows[0, :-1].tolist()
        while len(queue) < length:
            recent = queue[len(queue) - self.positions + 1 :]
            tokens = rng.choice(windows.ravel(), _CANDIDATES).tolist()
            answers = graph.step(np.array([[*recent, token] for token in tokens]))[:, -1].tolist()
            goes_on = [bool(spell(self.emissions, answer)) for answer in answers]
            queue.append(tokens[int(np.argmax(goes_on))])
            if not any(goes_on):
                break
        return np.array(queue)


class RuledLagMachine(StepMachine, LagMachine):
    """A lag machine that has a rule of its own, beside what its network computes."""
