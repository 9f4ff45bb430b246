from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings

from loopwire.machines.errors import LoopwireError
from loopwire.machines.turing import ring
from loopwire.machines.turing.loader import load_program, parse_program
from loopwire.machines.turing.machine import Turing
from loopwire.machines.turing.tokens import Kind, Phase, cell, head
from loopwire.model.model import load_model
from loopwire.sim.backend import HardwareMismatch
from loopwire.sim.cpu.lag import LagNetwork
from loopwire.sim.run import on_floats, on_integers, run_program, run_turing
from tests.turings import programs

TURING, MODEL = Turing(), load_model("turing")


class Faulty(LagNetwork):
    """The exact rule, with `fault` applied to each outcome."""

    def __init__(self, fault=lambda outcome: outcome, step=TURING.step, **options):
        graph = SimpleNamespace(step=step, positions=3, vocabulary=TURING.vocabulary)
        super().__init__(SimpleNamespace(machine=TURING, integer_graph=graph), **options)
        self.fault = fault

    def advance(self, queue, max_passes):
        return self.fault(super().advance(queue, max_passes))

    def follow(self, expected, max_passes):
        return self.fault(super().follow(expected, max_passes))


def run_on(backend, program="bb4"):
    return run_turing(MODEL, program, nullcontext(backend))


@pytest.mark.parametrize("on", [on_integers, on_floats])
@pytest.mark.parametrize(
    ("name", "steps", "cells"), [("bb2", 6, 4), ("bb3", 21, 5), ("bb4", 107, 13), ("bb2x3", 38, 9)]
)
def test_the_busy_beavers(on, name, steps, cells):
    run = run_turing(MODEL, name, on(MODEL))
    assert (run.halted, run.mismatch, run.steps, run.state) == (True, None, steps, "Z")
    assert len(run.tape.replace("0", "")) == cells
    assert 0 < run.evaluated < run.passes


@pytest.mark.parametrize(
    ("name", "tape", "expected"),
    [
        ("4statebeaver", None, (108, "halt", "1_111111111111")),
        ("binaryadd", None, (135, "halt", f"{0b110110 + 0b101011:b}")),
        ("palindrome", None, (38, "halt-accept", ":)")),
        ("palindrome", "10", (7, "halt-reject", ":(")),
        ("parentheses", None, (217, "halt-accept", ":)")),
    ],
)
def test_morphetts_samples(shared, name, tape, expected):
    run = run_turing(MODEL, shared / f"cases/morphett/{name}.txt", tape=tape)
    assert (run.halted, run.mismatch) == (True, None)
    assert (run.steps, run.state, run.tape) == expected


@settings(max_examples=20)
@given(programs())
def test_random_machines_agree(program):
    run = run_turing(MODEL, program, max_steps=20)
    assert run.mismatch is None
    assert run.halted or run.steps == 20


@pytest.mark.parametrize(("limit", "halted"), [(0, False), (5, False), (6, True), (7, True)])
def test_the_step_limit(limit, halted):
    run = run_turing(MODEL, "bb2", max_steps=limit)
    assert (run.steps, run.halted, run.mismatch) == (min(limit, 6), halted, None)


@pytest.mark.parametrize("text", ["1RB1RB_1LA1LA", "0RA0RA"])
def test_an_endless_loop_is_ended(text):
    run = run_turing(MODEL, parse_program(text))
    assert (run.endless, run.halted, run.mismatch) == (True, False, None)


def test_a_full_queue_ends_the_run_after_the_last_whole_step():
    run = run_on(Faulty(capacity=32))
    assert (run.full, run.halted, run.mismatch, len(run.queue)) == (True, False, None, 32)
    assert run.tape == run_turing(MODEL, "bb4", max_steps=run.steps).tape
    assert run.limit.startswith("the queue is full at 32 tokens") and not run.agrees


def test_changed_weights_are_caught():
    *ops, logits, argmax = MODEL.integer_graph.ops
    ops += [replace(logits, weight=np.roll(logits.weight, 1, 0)), argmax]
    broken = replace(MODEL, integer_graph=replace(MODEL.integer_graph, ops=tuple(ops)))
    run = run_turing(broken, "sieve")
    assert (run.mismatch.step, run.steps) == (1, 0)
    assert run.mismatch.description.startswith("pass 1 read BOUNDARY(0) ")


@pytest.mark.parametrize("kind", ["cpu", "simulator"])
def test_one_wrong_window_is_traced_to_its_step_and_pass(kind):
    def step(windows):
        stepped = TURING.step(windows)
        stepped[stepped[:, -1] == head(Phase.READ_LEFT) | cell(Kind.TAPE, 0), -1] += 1
        return stepped

    backend = Faulty(step=step)
    backend.kind = kind
    mismatch = run_on(backend).mismatch
    # BB(4) first writes a 0 and moves left in its sixth step.
    assert mismatch.step == 6
    assert mismatch.description.endswith("gave READ_LEFT(0):TAPE(1), not READ_LEFT(0):TAPE(0)")


def explode(outcome):
    raise HardwareMismatch("cycle 3")


@pytest.mark.parametrize(
    ("fault", "step", "message"),
    [
        (lambda each: replace(each, passes=each.passes + 1), 1, "count of passes"),
        (lambda each: replace(each, halted=False), 108, "not a halt"),
        (lambda each: replace(each, passes=min(each.passes, 10**5)), 107, "a free run"),
        (lambda each: replace(each, flags={"full"}, passes=0), 1, "pass 1"),
        (explode, 1, "cycle 3"),
    ],
)
def test_a_faulty_back_end_is_caught(fault, step, message):
    mismatch = run_on(Faulty(fault)).mismatch
    assert mismatch.step == step
    assert message in mismatch.description


def test_a_wrong_compiler_is_caught_by_the_interpreter(monkeypatch):
    other = ring.to_ternary(load_program("bb3"))
    monkeypatch.setattr(ring, "to_ternary", lambda program: other)
    assert "interpreter" in run_turing(MODEL, "bb4").mismatch.description


def test_models_and_programs_of_different_machines_are_refused(model):
    with pytest.raises(LoopwireError, match="subleq has no option 'tape'"):
        run_turing(model, "bb2", tape="1")
    with pytest.raises(LoopwireError, match="turing has no option"):
        run_program(MODEL, "hello")
