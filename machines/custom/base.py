"""What a user's machines share on either loop: calling their code, and checking what it gives."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields
from functools import wraps
from numbers import Integral
from reprlib import repr as brief
from typing import Any, ClassVar

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Witness
from loopwire.machines.sweep import StepMachine, Sweep
from loopwire.machines.user_code import blamed, definition_line
from loopwire.machines.wording import counted

MAX_POSITIONS, MAX_VOCABULARY = 4096, 1 << 16

_SWEPT_STATES = 1 << 20
_BATCH = 1 << 15
_DRAWS = 1000


def as_tokens(values: Any, shape: tuple[int, ...], vocabulary: int) -> Tokens | None:
    """The values as an array, or None unless they are token ids in that shape."""
    try:
        tokens = np.asarray(values)
    except ValueError:  # Their rows differ in length.
        return None
    if tokens.shape != shape or tokens.dtype.kind not in "iub":
        return None
    return tokens.astype(np.int64) if ((tokens >= 0) & (tokens < vocabulary)).all() else None


def _checked_sampler(sample: Callable[..., Any]) -> Callable[..., Tokens]:
    @wraps(sample)
    def checked(machine: "OwnMachine", rng: np.random.Generator, count: int) -> Tokens:
        return _keep_running(
            machine, lambda: _states_from(sample, "sample", count, machine, rng, count), count
        )

    return checked


def _checked_mutator(mutate: Callable[..., Any]) -> Callable[..., Tokens]:
    @wraps(mutate)
    def checked(machine: "OwnMachine", rng: np.random.Generator, states: Tokens) -> Tokens:
        states = _states_from(mutate, "mutate", len(states), machine, rng, states)
        if not machine.running(states).all():
            raise LoopwireError(f"{definition_line(mutate)}mutate gave a state that fails a guard")
        return states

    return checked


def _states_from(
    method: Callable[..., Any], name: str, count: int, machine: "OwnMachine", *arguments: Any
) -> Tokens:
    """Calls a method of the user's machine, which must give `count` states."""
    with blamed(name):
        given = method(machine, *arguments) if count else np.zeros((0, machine.positions), int)
    if (states := as_tokens(given, (count, machine.positions), machine.vocabulary)) is None:
        raise LoopwireError(
            f"{definition_line(method)}{name} must give {count:,} states, each {machine.form}"
        )
    return states


def _keep_running(machine: "OwnMachine", draw: Callable[[], Tokens], count: int) -> Tokens:
    """Draws until there are `count` running states. No pass ever reads a halted one."""
    found = np.empty((0, machine.positions), np.int64)
    for _ in range(_DRAWS):
        states = draw()
        found = np.vstack([found, states[machine.running(states)]])
        if len(found) >= count:
            return found[:count]
    raise LoopwireError("few random states pass the machine's guards; give more from `sample`")


@dataclass(frozen=True, kw_only=True)
class OwnMachine(StepMachine):
    """A model file holds the fields and no code, so a machine from one has no `advance`."""

    positions: int
    vocabulary: int

    advance: ClassVar[Callable[..., Any] | None] = None

    def __post_init__(self) -> None:
        for name in ("positions", "vocabulary"):
            if not isinstance(value := getattr(self, name), Integral):
                raise LoopwireError(f"a machine's sizes are whole numbers, and {name} is {value!r}")
            object.__setattr__(self, name, int(value))
        if not (1 <= self.positions <= MAX_POSITIONS and 2 <= self.vocabulary <= MAX_VOCABULARY):
            raise LoopwireError(
                f"a machine has 1 to {MAX_POSITIONS:,} positions and 2 to {MAX_VOCABULARY:,} "
                f"tokens, not {self.positions} and {self.vocabulary}"
            )

    def __init_subclass__(cls) -> None:
        if step := vars(cls).get("step"):
            raise LoopwireError(
                f"{definition_line(step)}name the machine's rule `advance`; `step` is Loopwire's "
                "own method, which calls it for each state of a batch"
            )
        for name, checked in (("sample", _checked_sampler), ("mutate", _checked_mutator)):
            if method := vars(cls).get(name):
                setattr(cls, name, checked(method))

    @property
    def interpreter(self) -> Callable[[Tokens], Tokens] | None:
        return self.step if self.advance else None

    @property
    def options(self) -> dict[str, Any]:
        """The fields of `Custom` or `CustomLag` alone: a model file opens without the subclass."""
        kind = next(each for each in type(self).__mro__ if OwnMachine in each.__bases__)
        return asdict(kind(**{field.name: getattr(self, field.name) for field in fields(kind)}))

    @property
    def form(self) -> str:
        """What a pass reads, in words."""
        return f"a list of {counted(self.positions, 'token')} from 0 to {self.vocabulary - 1}"

    @abstractmethod
    def successor(self, tokens: list[int]) -> Tokens:
        """What a pass should make of these tokens."""

    def step(self, states: Tokens) -> Tokens:
        if not self.advance:
            raise LoopwireError(
                "the machine has no `advance` method, and a model file holds none; give your "
                "machine with --machine FILE.py:FACTORY, or from Python to `load`"
            )
        # Small machines meet the same state many times in a batch.
        distinct, places = np.unique(states, axis=0, return_inverse=True)
        rows, after = distinct.tolist(), list[Tokens]()
        with blamed(lambda: f"the step from the tokens {brief(rows[len(after)])}"):
            after.extend(map(self.successor, rows))
        return np.array(after, np.int64).reshape(distinct.shape)[places.ravel()]

    def witness(self, state: Tokens, decided: Tokens) -> Witness:
        return Witness("txt", " ".join(map(str, state)) + "\n", {"max_steps": 1})

    def running(self, states: Tokens) -> np.ndarray:
        """Which states of a batch have not halted, and so have a next state."""
        return np.ones(len(states), bool)

    def sample(self, rng: np.random.Generator, count: int) -> Tokens:
        """Any tokens that pass the guards. Override it if some are no state, or some are rare."""
        shape = max(count, _DRAWS), self.positions
        return _keep_running(self, lambda: rng.integers(self.vocabulary, size=shape), count)

    def sweeps(self) -> tuple[Sweep, ...]:
        """Every running state, if there are few and no `sample` narrows down the valid ones."""
        has_own_sampler = type(self).sample is not OwnMachine.sample
        if has_own_sampler or self.vocabulary**self.positions > _SWEPT_STATES:
            return ()
        states = np.indices((self.vocabulary,) * self.positions).reshape(self.positions, -1).T
        states = states[self.running(states)]

        def batches(rng: np.random.Generator) -> Iterator[Tokens]:
            return (states[start : start + _BATCH] for start in range(0, len(states), _BATCH))

        return (Sweep(name="running states", size=len(states), batches=batches, complete=True),)
