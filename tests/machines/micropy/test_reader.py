import random
import warnings
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopwire.machines.errors import LoopwireError
from loopwire.machines.micropy.evaluator import evaluate
from loopwire.machines.micropy.grammar import random_program
from loopwire.machines.micropy.language import Form, Function, Operator, Program
from loopwire.machines.micropy.loader import load_program, parse_program
from loopwire.machines.micropy.plans import compile_plan, random_plan
from loopwire.machines.micropy.prompt import encode
from loopwire.machines.micropy.writer import write_source

PLAIN = """\
A = Obj("a")
def f(x, y):
    return Seq(Assert(x, Attr("v"), y), HasAttr(A, Attr("v")))
facts = [(A, Attr("v"), true_)]
program = f(A, Obj("b"))
"""
ORNATE = '''\
#!/usr/bin/env python
# -*- coding: latin-1 -*-
"""A title, with an escape that Python warns of: \\d"""
from __future__ import annotations
import micropy as m
from micropy import *

program: Expr = f(ALIAS, mp.Obj("b"))  # before what it uses
A, V = m.Obj("a"), Attr("v")
ALIAS = A
unused: int

@mp.MicroPy
def f(x: Obj, /, y: "Obj") -> Value:
\t"""Écrit."""
\treturn mp.Seq(mp.Assert(x, V, y), m.HasAttr(A, V),)
facts = ([A, V, mp.true_],)
'''


def test_reads_the_program_that_is_written():
    body = Form(Operator.SEQ, (Form(Operator.ASSERT, (0, 1), "v"), Form(Operator.HAS, ("a",), "v")))
    assert parse_program(PLAIN) == Program(
        entry=Form(Operator.CALL, ("a", "b"), "f"),
        functions={"f": Function(("x", "y"), body)},
        facts=(("a", "v", "true_"),),
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_ornaments_change_nothing(ending, tmp_path):
    (tmp_path / "p").write_bytes(ORNATE.replace("\n", ending).encode("utf-8-sig"))
    with warnings.catch_warnings(action="error"):
        assert load_program(tmp_path / "p") == parse_program(PLAIN)


def test_a_long_seq_nests_to_the_right_and_a_parameter_hides_a_name():
    long = parse_program("program = Seq(true_, false_, unit_)")
    assert long == parse_program("program = Seq(true_, Seq(false_, unit_))")
    hidden = parse_program('A = Obj("a")\ndef f(A): return A\nprogram = f(true_)')
    assert evaluate(hidden).result == "true_"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "p: the program is empty"),
        ('# a title\n"""and more"""', "p: the program is empty"),
        ('A = Obj("a")', "p: no line `program = ...`"),
        ("\nprogram = Seq(true_,", r"p, line 2: '\(' was never closed"),
        ("\n\nprogram = nothing", "line 3: 'nothing' is not defined"),
        ("program = g()", "'g' is not a function of this program"),
        ("program = os.Seq(true_, true_)", "'os.Seq' is not a function"),
        ("program = True", "'True' is not a call, .* true_"),
        ("program = Seq", "'Seq' is a function, which can only be called"),
        ("program = If(true_, unit_)", r"takes \(test, then, otherwise\), but gets 2"),
        ("program = Seq(true_)", "but gets 1"),
        ("def f(x): return x\nprogram = f()", r"line 2: 'f' takes \(x\), but gets 0"),
        ("def f(x): return x\nprogram = f(x=unit_)", "in order, without names"),
        ("def f(x): return x\nprogram = f(*unit_)", r"'\*unit_' is not a call"),
        ("def f(f): return f(unit_)", "'f' is not a function"),
        ("def f(a, b, c, d, e, g, h, i, j): return a", "9 parameters; the limit is 8"),
        ("def f(x, x): return x", "parameter 'x' is taken"),
        ("def f(true_): return true_", "parameter 'true_' is taken"),
        ("def f(x=unit_): return x", "no default"),
        ("def f():\n    x = unit_\n    return x", "must be one `return`"),
        ("def f(): return", "must be one `return`"),
        ("@cache\ndef f(): return unit_", "the only decorator"),
        (
            "def f(): return unit_\ndef f(): return unit_",
            "line 2: 'f' is already defined on line 1",
        ),
        ("program = unit_\nprogram = unit_", "already defined on line 1"),
        ("def If(): return unit_", "If is built in"),
        ('program = Obj("true_")', "named like the constant true_"),
        ("program = Obj(a)", "Obj takes a name in quotes"),
        ('program = Obj("")', "1 to 64 printable"),
        ('program = Obj("\\x1b[2J")', "1 to 64 printable"),
        ('program = Attr("v")', "is an attribute, not a value"),
        ('program = HasAttr(unit_, "v")', "is not an attribute"),
        ('V = Attr("v")\ndef f(V): return HasAttr(unit_, V)', "line 2: 'V' is not an attribute"),
        ("A = Seq(unit_, unit_)", r"is not Obj\(...\), Attr"),
        ("facts = 3\nprogram = unit_", "`facts` is a list"),
        ("facts = [\n(unit_, unit_)]\nprogram = unit_", r"line 2: a fact is \(object"),
        ("program = unit_\nprint(program)", r"line 2: 'print\(program\)' is not MicroPy"),
        ("program = \ud800", "not source text"),
        ("3 4 6\n7 7 -1", "this is a SUBLEQ program"),
        ("1RB1LB_1LA1RZ", "this is a Turing machine"),
    ],
)
def test_a_fault_is_named(source, message):
    with pytest.raises(LoopwireError, match=message):
        parse_program(source, "p")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("Equal(unit_, " * 101 + "unit_" + ")" * 101, "more than 100 deep"),
        ("Seq(" + "unit_, " * 5000 + ")", "more than 100 deep"),
        ("(" * 5000 + ")" * 5000, "too many nested"),
        ("-" * 50_000 + "1", "more than 100 deep"),
        ("a" + ".a" * 50_000, "more than 100 deep|is not a call"),
        ("9" * 50_000, "line 1"),
        ("unit_" + " " * 300_000, "at most 256 KiB"),
    ],
    ids=range(7),
)
def test_limits_of_size_and_nesting(expression, message):
    with pytest.raises(LoopwireError, match=message):
        parse_program(f"program = {expression}")


def test_the_deepest_expression_can_be_used():
    program = parse_program("program = " + "Equal(true_, " * 100 + "true_" + ")" * 100)
    assert evaluate(program).result == "true_" and len(encode(program).tokens) > 400


def test_nothing_is_executed(tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    program = parse_program(f"import absent\ndef f(x: {trap}): return x\nprogram = f(unit_)")
    assert program.functions and not list(tmp_path.iterdir())


@given(st.integers(0, 2**32), st.integers(2, 24), st.booleans())
def test_what_is_written_is_read_back(seed, size, planned):
    rng = random.Random(seed)
    program = compile_plan(random_plan(rng, size), rng) if planned else random_program(rng, size)
    assert parse_program(write_source(program)) == program


PIECES = [
    *'(),=.*:[]"\n\t\0\f\\é@',
    "",
    "A",
    "V",
    "f",
    "x",
    "mp.",
    "Obj",
    "Seq",
    "facts",
    "lambda:",
]


@given(
    st.lists(st.tuples(st.integers(90, len(ORNATE)), st.integers(0, 6), st.sampled_from(PIECES)))
)
def test_a_damaged_file_gives_a_program_or_a_message(edits):
    for place, length, piece in edits[:8]:
        program = None
        with warnings.catch_warnings(action="error"), suppress(LoopwireError):
            program = parse_program(ORNATE[:place] + piece + ORNATE[place + length :])
        if program:
            assert parse_program(write_source(program)) == program
