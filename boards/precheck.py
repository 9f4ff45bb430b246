"""The short check that `build` makes before it spends minutes on synthesis."""

import random
from contextlib import AbstractContextManager

import numpy as np

from loopwire.hdl.append.design import AppendDesign, PencilDesign
from loopwire.hdl.core import Core
from loopwire.hdl.lag.design import LagDesign
from loopwire.machines.custom import Custom
from loopwire.machines.errors import CheckFailed
from loopwire.machines.lag import LagMachine, spell
from loopwire.machines.machine import Tokens
from loopwire.machines.micropy.machine import MicroPy
from loopwire.machines.named_lag import NamedLag
from loopwire.model.model import Model
from loopwire.model.progress import Progress
from loopwire.model.sampling import TEMPERATURE_FRACTION_BITS, Sampling
from loopwire.sim.append_backend import AppendBackend, padded
from loopwire.sim.backend import Backend
from loopwire.sim.custom_lockstep import follow
from loopwire.sim.lag_backend import LagBackend
from loopwire.sim.lockstep import Lockstep
from loopwire.sim.micropy_lockstep import MicroPyLockstep
from loopwire.sim.pencil_backend import PencilBackend
from loopwire.sim.pencil_network import PencilNetwork
from loopwire.sim.run import AnyBackend, on_integers, subleq_of

_CHECKED_STATES = 2
_CHECKED_STEPS = 2
_CHECKED_WINDOWS = 1024
_CANDIDATES = 32
_CHECKED_TOKENS = 4
_PROGRAM_SIZE = 2

Opened = AbstractContextManager[AnyBackend]


def _refusal(problem: str) -> CheckFailed:
    return CheckFailed(f"nothing was built, as a step is wrong: {problem}")


def _check_steps(model: Model, on: Opened, progress: Progress) -> int:
    """A few steps against the interpreter. Returns the cycles of a pass, if they were counted."""
    states = model.machine.sample(np.random.default_rng(0), _CHECKED_STATES)
    with on as backend:
        assert isinstance(backend, Backend)
        if isinstance(model.machine, Custom):
            runs = [follow(model, backend, state, _CHECKED_STEPS) for state in states]
        else:
            lockstep = Lockstep(subleq_of(model), backend, progress=progress)
            runs = [lockstep.run(state, max_steps=_CHECKED_STEPS) for state in states]
    for run in runs:
        if run.mismatch:
            raise _refusal(run.mismatch.description)
    return sum(run.cycles or 0 for run in runs) // sum(run.passes for run in runs)


def _check_windows(model: Model) -> None:
    """The integer model against the lag machine's rule, if it has one besides its network."""
    machine = model.machine
    assert isinstance(machine, LagMachine)
    if isinstance(machine, NamedLag):
        return
    windows = machine.sample(np.random.default_rng(0), _CHECKED_WINDOWS)
    answers = (each.step(windows)[:, -1].tolist() for each in (model.integer_graph, machine))
    for window, answer, right in zip(windows.tolist(), *answers, strict=True):
        if spell(machine.emissions, answer) != spell(machine.emissions, right):
            raise _refusal(f"the window {window} gives {answer}, not {right}")


def _unhalting_queue(model: Model, design: LagDesign, length: int) -> tuple[Tokens, list[int]]:
    """A queue of the machine's tokens, and what the integer model appends for its windows."""
    rng, graph, emissions = np.random.default_rng(0), design.graph, design.speller.emissions
    samples = model.machine.sample(rng, _CHECKED_WINDOWS)
    queue, appended = samples[0, :-1].tolist(), list[int]()
    while len(queue) < length:
        recent = queue[len(queue) - graph.positions + 1 :]
        windows = np.array([[*recent, token] for token in rng.choice(samples.flat, _CANDIDATES)])
        spelled = [spell(emissions, answer) for answer in graph.step(windows)[:, -1].tolist()]
        if not any(spelled):
            break
        choice = next(index for index, tokens in enumerate(spelled) if tokens)
        queue.append(windows.item(choice, -1))
        appended += spelled[choice]
    return np.array(queue), appended


def _check_queue(model: Model, design: LagDesign, on: Opened) -> int:
    """A trip along a queue against the integer model. Returns the cycles of a pass."""
    queue, appended = _unhalting_queue(model, design, design.full_speed_length + _CHECKED_STEPS)
    passes = len(queue) - design.graph.positions + 1
    if not passes:
        raise _refusal("the network answers every window with a halt")
    with on as backend:
        assert isinstance(backend, LagBackend)
        outcome = backend.advance(queue, passes)
    if (outcome.queue.tolist(), outcome.passes) != (queue[passes:].tolist() + appended, passes):
        raise _refusal(f"after {passes} passes, the core's queue is not the integer model's")
    return -(-((outcome.cycles or 0) - design.start_cycles) // passes)


def _check_tokens(model: Model, on: Opened) -> int:
    """A few sampled tokens against the integer model. Returns the cycles of a pass."""
    graph, prompt = model.integer_graph, model.machine.sample(np.random.default_rng(0), 1)[0, :1]
    # A sixteenth of the logits' range, so that both they and the noise decide.
    logit_bits = graph.shapes[graph.head.inputs[0]].bits
    sampling = Sampling(temperature=1 << logit_bits - 4 + TEMPERATURE_FRACTION_BITS, seed=1)
    with on as backend:
        assert isinstance(backend, AppendBackend)
        outcome = backend.decode(prompt, _CHECKED_TOKENS, sampling=sampling)
    count = min(_CHECKED_TOKENS, graph.positions - 1)
    logits = graph.logits(padded(graph, np.append(prompt, outcome.tokens))[None])[0, :count]
    right = sampling.choose(graph.head, logits, np.arange(count)).tolist()
    if (tokens := outcome.tokens.tolist()) != right:
        raise _refusal(f"the core generates {tokens}, and the integer model answers {right}")
    return (outcome.cycles or 0) // outcome.passes


def _check_program(machine: MicroPy, network: PencilNetwork) -> tuple[Tokens, int]:
    """A small program's first steps against the interpreter. Returns its prompt and passes."""
    prompt = machine.random_run(random.Random(0), (_PROGRAM_SIZE,)).prompt
    run = MicroPyLockstep(prompt, machine.positions, _CHECKED_STEPS).run(network)
    if run.mismatch:
        raise _refusal(run.mismatch.description)
    return np.array(prompt.tokens), run.passes


def check_reductions(network: PencilNetwork, context: Tokens, passes: int, on: Opened) -> int:
    """So many passes against the integer model. Returns the cycles of one that does not reduce."""
    right, fed = network.advance(context, passes), len(context) - 1
    with on as backend:
        assert isinstance(backend, PencilBackend)
        cycles = backend.advance(context, fed).cycles or 0
        outcome = backend.advance(context, passes - fed)
    if (outcome.context.tolist(), fed + outcome.passes) != (right.context.tolist(), right.passes):
        raise _refusal(f"after {passes} passes, the core's context is not the integer model's")
    return cycles // fed


def precheck(model: Model, design: Core, core: Opened | None, progress: Progress) -> int:
    """Check the integer model, and then the `core` if there is one to simulate.

    Returns the cycles of a pass, as simulated or else as predicted.
    """
    if isinstance(design, PencilDesign):
        assert isinstance(model.machine, MicroPy)
        network = PencilNetwork(design.graph, design.pencil, design.stop_token)
        prompt, passes = _check_program(model.machine, network)
        return check_reductions(network, prompt, passes, core) if core else design.cycles_per_pass
    if isinstance(design, AppendDesign):
        return _check_tokens(model, core) if core else design.cycles_per_pass
    if isinstance(design, LagDesign):
        _check_windows(model)
        return _check_queue(model, design, core) if core else design.cycles_per_pass
    _check_steps(model, on_integers(model), progress)
    return _check_steps(model, core, progress) if core else design.cycles_per_pass
