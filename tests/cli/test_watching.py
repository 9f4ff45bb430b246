"""`report`, `--html` and the live view."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from loopwire.cli.watching import LiveView
from loopwire.model.model import load_model, save_model
from loopwire.sim.run import run_micropy, run_program, run_text, run_turing
from tests.graphs import with_op
from tests.micropys import untrained
from tests.pages import data_in
from tests.texts import quantized


@pytest.fixture
def terminal(monkeypatch):
    """Standard error is one. Rich draws once more as the display ends."""
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda self: True, raising=False)
    monkeypatch.setenv("TERM", "xterm")


def test_report_writes_a_page_and_its_figures(loopwire):
    found = loopwire("report turing -o new/r.html --board icebreaker --json").json
    assert (found["html"], found["machine"], found["notes"]) == ("new/r.html", "turing", [])
    assert (found["timeline"]["board"], found["margins"]["wrong"]) == ("icebreaker", 0)
    assert max(fit["passes_per_second"] for fit in found["boards"]) == 1e8
    assert "<h1>turing</h1>" in Path("new/r.html").read_text("utf-8")


@pytest.mark.parametrize("line", ["subleq hello", "subleq add --on float", "turing bb3"])
def test_a_page_changes_no_result(loopwire, line):
    plain, paged = loopwire(f"run {line} --json"), loopwire(f"run {line} --json --html p.html")
    assert (paged.status, paged.out) == (0, plain.out) and "Wrote p.html." in paged.err
    assert data_in(Path("p.html"))["frames"][-1]["step"] == plain.json["steps"]


def test_a_page_is_written_at_a_limit_and_at_a_mismatch(loopwire, model):
    assert loopwire("run subleq fibonacci --max-steps 0 --html p.html").status == 0
    assert len(data_in(Path("p.html"))["frames"]) == 1
    head = model.integer_graph.ops[-2]
    graph = with_op(model.integer_graph, head.name, weight=head.weight[::-1])
    save_model(replace(model, integer_graph=graph), "broken")
    assert loopwire("run broken fibonacci --html p.html").status == 1
    assert data_in(Path("p.html"))["mismatch"] == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run subleq hello --html .", "is a folder"),
        ("run subleq hello --html a.sq/p.html", "cannot write to a.sq"),
        ("run subleq hello --html pipe", "no ordinary file"),
        ("run subleq a.sq --html a.sq", "is an input"),
        ("sim subleq a.sq --waves a.sq", "is an input"),
        ("run subleq missing.sq --html a.sq", "missing.sq"),
        ("report subleq -o a.sq/p.html", "cannot write to a.sq"),
        ("report subleq -o a.sq --board none", "no board 'none'"),
    ],
)
def test_a_refusal_comes_first_and_leaves_the_files_alone(loopwire, line, message):
    Path("a.sq").write_text("0 0 -1")
    os.mkfifo("pipe")
    result = loopwire(line)
    assert (result.status, result.out) == (2, "") and message in result.err
    assert sorted(each.name for each in Path().iterdir()) == ["a.sq", "pipe"]
    assert Path("a.sq").read_text() == "0 0 -1"


def test_only_a_terminal_gets_the_live_view(loopwire, request):
    line, view = "run turing increment --input 1011", "state done, after"
    assert view not in loopwire(line).err
    request.getfixturevalue("terminal")
    assert view not in loopwire(f"{line} --json").err
    result = loopwire(f"{line} --html p.html")
    assert view in result.err and view not in result.out
    assert len(data_in(Path("p.html"))["frames"]) == 9


def test_a_name_is_no_command_to_the_terminal(loopwire, terminal):
    Path("m").write_text("0 _ 1 r halt[red]\x1b[2J")
    result = loopwire("run turing m")
    for shown in (result.out, result.err):
        assert "halt[red]\\x1b[2J" in shown and "\x1b[2J" not in shown


def test_the_live_view_of_each_machine(model):
    def lines(runner, model, program, width=40, **options):
        view = LiveView()
        return runner(model, program, observer=view, **options), view.lines(width)

    run, shown = lines(run_program, model, "add")
    memory, pc = model.machine.decode(run.state)
    assert (
        shown[0] == f"pc {pc}" and [int(n) for row in shown[1:] for n in row.split()[1:]] == memory
    )
    assert "000[0]1100" in lines(run_turing, load_model("turing"), "bb2", max_steps=3)[1][1]
    run, shown = lines(run_text, quantized(8), [0], max_steps=2)
    assert shown == ["2 tokens generated", " ".join(map(str, [0, *run.tokens]))]
    run, shown = lines(run_micropy, untrained(), "copy", max_steps=0)
    assert shown[0] == f"{len(run.context)} tokens of context" and "Main#" in shown[1]
