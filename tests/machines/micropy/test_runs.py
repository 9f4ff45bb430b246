"""Contexts, packs, plans and trials."""

import random
from itertools import pairwise

import numpy as np
import pytest

from loopwire.machines.errors import LoopwireError
from loopwire.machines.micropy import tokens as t
from loopwire.machines.micropy.interpreter import Interpreter, PastLimit
from loopwire.machines.micropy.language import MissingAttribute
from loopwire.machines.micropy.loader import load_program, parse_program
from loopwire.machines.micropy.machine import MicroPy
from loopwire.machines.micropy.packing import pack
from loopwire.machines.micropy.plans import Goal, StepPlan, Under, compile_plan
from loopwire.machines.micropy.prompt import encode, named
from loopwire.machines.micropy.spelling import Speller
from loopwire.machines.pencil.loop import Pencil
from tests.micropys import BOTTOMLESS, ENDLESS, interpreter_of

PENCIL = Pencil(call=ord("("), arrow=ord(">"), ret=ord(")"))


@pytest.mark.parametrize(
    ("before", "after", "cached"),
    [
        ("ab(cd>ef)", "abef", 2),
        ("a(b(c>d)", "a(bd", 3),
        ("a(bc>(bxy)", "a(bxy", 3),
        ("a(bc>(b)", "a(b", 2),
        ("ab(c>)", "ab", 1),
        ("a(b>c(d>e)", "a(b>ce", 5),
    ],
)
def test_a_reduction(before, after, cached):
    context = list(before.encode())
    assert (PENCIL.reduce(context), bytes(context).decode()) == (cached, after)


@pytest.mark.parametrize("before", ["a(b)", "a>b)", "a>(b)", "(a>)"])
def test_a_malformed_reduction_changes_nothing(before):
    context = list(before.encode())
    with pytest.raises(ValueError):
        PENCIL.reduce(context)
    assert bytes(context).decode() == before


def test_each_row_of_a_pack_sees_its_own_context():
    packed, plain = (Interpreter(encode(load_program("flip")), 256) for _ in range(2))
    while not packed.halted:
        rows = pack(packed, 100)
        for n, visible in enumerate(rows.visible(rows.asked)):
            seen = np.flatnonzero(visible)
            assert rows.tokens[seen].tolist() == plain.context.tokens
            assert rows.positions[seen].tolist() == list(range(len(seen)))
            assert (rows.parents[seen[1:]] == seen[:-1]).all()
            assert rows.answers[n] == plain.emit()
            reads = plain.context.frame_read, plain.context.entry_read
            assert (rows.frame_reads[n], rows.entry_reads[n]) == (seen[reads[0]], seen[reads[1]])
    assert plain.halted


def test_a_seed_is_a_whole_number():
    with pytest.raises(LoopwireError, match="a seed must be a whole number, not '1'"):
        MicroPy().referee("flip", None, seed="1")


def test_a_pack_ends_before_a_limit():
    interpreter = interpreter_of(BOTTOMLESS, 64)
    assert pack(interpreter, 1000).positions.max() == 63
    with pytest.raises(PastLimit):
        pack(interpreter, 1)


def planned(goal, seed, length=5, frames=(), history=0):
    """The interpreter at the end, and all that it emitted."""
    plan = StepPlan(goal=goal, length=length, frames=frames, history=history)
    interpreter = Interpreter(encode(compile_plan(plan, random.Random(seed))), 1024)
    return interpreter, pack(interpreter, 1000).answers.tolist()


def live_writes(interpreter):
    pairs = pairwise(interpreter.context.tokens[len(interpreter.prompt.tokens) :])
    return sum(t.kind_of(cell) >= t.CELL and t.kind_of(value) == t.VALUE for cell, value in pairs)


def nodes(tokens, code):
    return [x for x in tokens if t.kind_of(x) in (t.NODE, t.TAIL) and t.code_of(x) == code]


@pytest.mark.parametrize("seed", range(6))
def test_each_goal_is_reached(seed):
    def versions(tokens):
        return [t.NUMERALS.index(t.numeral_of(x)) for x in tokens if t.kind_of(x) >= t.CELL]

    interpreter, emitted = planned(Goal.OLD_CELL, seed)
    assert max(versions(emitted)) >= 1
    interpreter, emitted = planned(Goal.LOOKUP, seed)
    assert live_writes(interpreter) == 5 and nodes(emitted, t.Code.LOOKUP)
    with pytest.raises(MissingAttribute, match="stranger"):
        planned(Goal.MISSING, seed)[0].outcome()
    assert live_writes(planned(Goal.EFFECT, seed)[0]) == 6
    assert any(t.kind_of(x) == t.CLOSE and x & t.JUMPS for x in planned(Goal.CALL, seed)[1])
    assert len(nodes(planned(Goal.COMPARISON, seed)[1], t.Code.EQUAL)) == 6


def test_a_history_makes_writes_take_late_versions():
    def latest_version(seed, history):
        emitted = planned(Goal.EFFECT, seed, length=0, history=history)[1]
        return max(t.NUMERALS.index(t.numeral_of(x)) for x in emitted if t.kind_of(x) >= t.CELL)

    new, aged = (sum(latest_version(seed, history) for seed in range(8)) for history in (0, 40))
    assert new < 8 < 80 < aged


@pytest.mark.parametrize("frame", Under)
def test_a_goal_runs_under_each_frame(frame):
    for seed in range(4):
        with pytest.raises(MissingAttribute, match="stranger"):
            planned(Goal.MISSING, seed, frames=(frame, frame))[0].outcome()


def test_trials_hold_whole_steps_that_their_seed_replays():
    found = list(MicroPy(256).random_trials(np.random.default_rng(0), 200))
    assert sum(len(trial.starts) for trial in found) == 200
    for trial in found:
        steps = Interpreter(named(trial.program, trial.seed), 256).steps()
        for answers in np.split(trial.pack.answers, trial.starts[1:]):
            assert tuple(answers) == next(steps).completion


def test_an_endless_loop_counts_once(monkeypatch):
    monkeypatch.setattr(MicroPy, "random_program", lambda *_: parse_program(ENDLESS))
    assert len(next(MicroPy().random_trials(np.random.default_rng(0), 50)).starts) <= 2


def test_spelling_hides_the_random_codes():
    program = parse_program('program = Assert(Obj("a"), Attr("v"), true_)')
    for seed in (0, 1, 2):
        interpreter = Interpreter(prompt := named(program, seed), 64)
        step, speller = next(interpreter.steps()), Speller(prompt)
        words = [word for word in speller.context(step.completion) if "#" not in word]
        assert " ".join(words) == (
            "[call] @0.1 @1.frame in@0/0 @1.1 a/0 @1.2 true_/0 a.v~0 @1.cell [absent]/0 "
            "a.v~0 true_/1 close@1>1 unit_/1 => a.v~0 true_/1 @0.1 unit_/1 [ret]"
        )
    assert all(speller.context(range(0, t.VOCABULARY, 7)))
