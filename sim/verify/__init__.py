"""How exact an integer model is, and over what set of cases."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwire.machines.errors import LoopwireError, whole_number
from loopwire.machines.loop import Loop
from loopwire.machines.memory import MemoryLoop
from loopwire.machines.pencil.loop import PencilLoop
from loopwire.model.model import Model
from loopwire.model.progress import Progress, silent
from loopwire.sim.verify.proof import verify_by_proof
from loopwire.sim.verify.result import Effort, Verification
from loopwire.sim.verify.runs import verify_runs
from loopwire.sim.verify.states import verify_states

MAX_STATES = 10**12

_METHODS: dict[type[Loop], Callable[[Model, Any, Effort], Verification]] = {
    PencilLoop: verify_runs,
    MemoryLoop: verify_by_proof,
}
"""On any other loop, a pass is one step from a state, and `verify_states` is the method."""


def _count(given: int | None, kind: str) -> int | None:
    if given is None:
        return None
    if not 0 <= (count := whole_number(given, f"the number of {kind} states")) <= MAX_STATES:
        raise LoopwireError(f"the {kind} states number 0 to {MAX_STATES:,}, not {count}")
    return count


def verify(
    model: Model,
    *,
    states: int | None = None,
    search_states: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Verification:
    """A proof where the machine allows one. Else `states` random cases, and then searches for
    hard ones that try `search_states` each."""
    counts = _count(states, "random"), _count(search_states, "searched")
    if (seed := whole_number(seed, "a seed")) < 0:
        raise LoopwireError(f"a seed is 0 or more, not {seed}")
    # Training and quantizing draw other random numbers from the same seed.
    effort = Effort(*counts, np.random.default_rng(seed).spawn(1)[0], progress)
    method = _METHODS.get(type(model.machine.loop), verify_states)
    return method(model, model.machine, effort)
