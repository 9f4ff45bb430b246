"""What `import loopwire` gives."""

import ast
import inspect
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import loopwire
from loopwire import _design, _options
from loopwire.boards.board import BOARDS
from loopwire.model.model import BUNDLED
from loopwire.report.recording import Recording
from loopwire.sim.run import run_program
from loopwire.sim.verify import verify
from tests.graphs import with_op
from tests.pages import data_in

ROOT = Path(__file__).parents[2]


def modules_after(code):
    script = f"import sys, loopwire; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_libraries_are_imported_only_when_they_are_needed():
    assert not {"numpy", "loopwire.machines"} & modules_after("pass")
    ran = modules_after("loopwire.load('subleq').run('add')")
    assert "numpy" in ran and not {"torch", "amaranth"} & ran


def test_type_checkers_see_the_names_that_programs_do():
    tree = ast.parse((ROOT / "api/__init__.py").read_text())
    typed = {name.asname for name in ast.walk(tree) if isinstance(name, ast.alias)} - {None}
    assert typed == set(loopwire.__all__)
    assert all(getattr(loopwire, name).__name__ == name for name in typed)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert loopwire.__version__ == project["version"]
    assert not hasattr(loopwire, "compile")


def test_a_converted_model_has_a_report_and_serves_the_functions_beneath(tmp_path):
    model = loopwire.convert(BUNDLED / "subleq.pt", weight_bits=8, activation_bits=8, states=64)
    assert (model.report.weight_bits, model.report.wrong) == (8, 0)
    model.save(tmp_path / "m.safetensors")
    again = loopwire.load(tmp_path / "m.safetensors")
    assert (again.digest, again.report) == (model.digest, None)
    assert run_program(again, "hello").output == model.run("hello", on="float").output


def test_a_wrong_step_is_raised_unless_it_is_asked_for(path):
    model = loopwire.load("subleq")
    logits = model.integer_graph.ops[-2]
    graph = with_op(model.integer_graph, logits.name, weight=np.roll(logits.weight, 1, 0))
    broken = replace(model, integer_graph=graph)
    with pytest.raises(loopwire.CheckFailed, match="step 1 is wrong: pc 0"):
        broken.run("add", html=path)
    assert 'id="mismatch"' in path.read_text("utf-8")
    assert broken.run("add", check=False).mismatch.step == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"on": "gpu"}, "no back end 'gpu'"),
        ({"port": "virtual"}, 'is for on="board"'),
        ({"tape": "1"}, "no option 'tape'"),
        ({"html": "p.sq"}, "is an input"),
        ({"waves": "w.vcd"}, 'is for on="cocotb"'),
    ],
)
def test_a_bad_option_is_named(options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.sq").write_text("0 0 -1")
    with pytest.raises(loopwire.LoopwireError, match=cause):
        loopwire.load("subleq").run("p.sq", **options)


@pytest.mark.parametrize("name", ["subleq", "subleq16"])
def test_one_runs_output_is_anothers_input_and_a_count_may_be_a_float(name, tmp_path):
    (echo := tmp_path / "echo.sq").write_text("(-1) byte; byte (-1); Z Z 0; . byte: 0 Z: 0")
    model = loopwire.load(name)
    greeting = model.run("hello").output
    assert model.run(echo, input=greeting, max_steps=6.0).output == greeting[:2]


@pytest.mark.parametrize(
    ("name", "program", "options", "cause"),
    [
        ("subleq", "add", {"pc": 1.5}, "pc must be a whole number, not 1.5"),
        ("subleq16", "add", {"pc": "3"}, "pc must be a whole number, not '3'"),
        ("subleq16", "add", {"max_steps": float("inf")}, "max_steps must be a whole number"),
        ("subleq", "add", {"input": 7}, "text or bytes, not int"),
        ("subleq16", [0, 0, -1], {}, "a path or a name, not list"),
        ("turing-direct", "bb4", {"tape": 101}, "a string of symbols, not 101"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(name, program, options, cause):
    with pytest.raises(loopwire.LoopwireError, match=cause):
        loopwire.load(name).run(program, **options)


def test_an_option_that_is_none_keeps_its_default():
    model = loopwire.load("turing-direct")
    assert model.run("bb2", progress=None, html=None, port=None).halted
    assert model.verify(progress=None, seed=None).proved
    with pytest.raises(loopwire.LoopwireError, match="a seed must be a whole number"):
        model.verify(seed=1.5)


def test_a_page_and_an_observer_follow_the_same_run(path):
    seen = Recording()
    run = loopwire.load("subleq").run("add", html=path, observer=seen)
    steps = [frame["step"] for frame in data_in(path)["frames"]]
    assert steps == [frame.step for frame in seen.frames] == [*range(run.steps + 1)]


@pytest.mark.parametrize(
    ("options", "function"),
    [
        (_options.VerifyOptions, verify),
        (_options.WriteOptions, _design.generate),
        (_options.BuildOptions, _design.build),
        (_options.FlashOptions, _design.flash),
    ],
)
def test_each_typed_option_is_taken_by_the_function_beneath(options, function):
    assert options.__optional_keys__ <= inspect.signature(function).parameters.keys()


def test_a_guard_is_made_of_whole_numbers():
    assert type(loopwire.Guard(position=np.int64(0), limit=2).position) is int
    with pytest.raises(loopwire.LoopwireError, match="a guard's limit must be a whole number"):
        loopwire.Guard(position=0, limit=1.5)


def test_a_class_is_not_taken_for_a_machine():
    with pytest.raises(loopwire.LoopwireError, match="an instance of Machine"):
        loopwire.load("subleq", loopwire.Custom)


def test_a_design_is_built_as_it_was_compiled_and_flashed_from_its_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(_design, "build", lambda *given, **options: (given[2], options))
    monkeypatch.setattr(_design, "flash", lambda folder, **options: (folder, options["persist"]))
    design = loopwire.load("subleq").compile("ulx3s-25f", multipliers=8)
    assert design.report.multipliers <= 8
    built = design.build(tmp_path, program="hello")
    options = {"multipliers": 8, "engine": "auto", "program": "hello"}
    assert built.report == (BOARDS["ulx3s-25f"], options)
    assert built.flash(persist=True) == (tmp_path, True)
