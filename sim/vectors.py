"""The runs that a generated testbench checks: a machine's trials, on the integer model."""

import warnings
from collections.abc import Callable

from loopwire.hdl.core import Core
from loopwire.hdl.ports import Exchange
from loopwire.machines.errors import LoopwireError
from loopwire.machines.referee import Expected
from loopwire.model.model import Model
from loopwire.sim.backend import Backend
from loopwire.sim.run import on_integers

CLOCKS = 4_000
"""What a run may take, unless one result takes longer. Icarus simulates a large core slowly."""

_LENGTH = 64


def _exchange(design: Core, backend: Backend, expected: Expected, steps: int) -> Exchange:
    loop, start, right = design.loop, expected.start, expected.outcome
    # A spare pass leaves it to the core's stop test to end the run.
    wanted = right.passes + (1 if right.halted else steps - expected.steps)
    # A decoder has no result until it has been through its prompt.
    affordable = max(CLOCKS // design.cycles_per_pass, len(start) if loop.caches else 1)
    limit = min(wanted, affordable)
    # The integer back end has more room than the core.
    room = loop.lengths(design.graph.positions, design.capacity)[-1]
    while True:
        backend.forget()
        end = backend.advance(start, limit, **expected.settings)
        if len(end.tokens) <= room or limit <= 1:
            return design.exchange(start, limit, end, **loop.complete(expected.settings))
        limit //= 2


def vectors(
    model: Model, design: Core, advise: Callable[[str], object] = warnings.warn
) -> list[Exchange]:
    """Up to the first trial that makes a pass. Any before it start halted, and test just that."""
    runs, length = [], max(design.graph.positions - 2, min(_LENGTH, design.capacity // 2))
    try:
        trials = model.machine.trials(model, length)
    except LoopwireError as error:  # A model file does not hold the sampler of a user's machine.
        advise(f"There is no testbench, as {error}, and give the machine as --machine.")
        return []
    with on_integers(model) as backend:
        for referee, steps in trials:
            if expected := referee.expect(steps):
                runs.append(_exchange(design, backend, expected, steps))
                if runs[-1].passes:
                    break
    return runs
