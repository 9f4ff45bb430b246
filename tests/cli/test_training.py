from dataclasses import replace
from pathlib import Path

import pytest

from loopwire.model.model import load_model, save_model
from tests.graphs import with_op


def test_train_quantize_tune_and_verify_a_network_that_is_still_wrong(loopwire):
    shape = "--cells 4 --width 6 --heads 2,1 --hidden 4"
    trained = loopwire(f"train subleq -o c.pt --steps 20 {shape} --json")
    assert (trained.status, Path(trained.json["plot"]).is_file()) == (0, True)
    assert loopwire("quantize c.pt -o q --weight-bits 6 --activation-bits 8").status == 0
    assert loopwire("tune q -o m --steps 2").status == 0

    Path("m-failure.sq").write_text("mine")
    verified = loopwire("verify m --states 100 --search-states 2000 --json")
    assert (verified.status, verified.json["checked"]) == (1, 65_536 + 2 * 4 * 4 + 100 + 3 * 2000)
    assert verified.json.keys() >= {"parameters", "wrong", "changed", "worst_margin"}
    assert Path("m-failure.sq").read_text() == "mine"
    assert "is an input" in loopwire("verify m --failure m").err
    pc = verified.json["worst_state"][0]
    shown = loopwire(f"run m {verified.json['failure']} --pc {pc} --json")
    assert (shown.status, shown.json["mismatch"]["step"]) == (1, 1)


def test_train_says_which_parameters_it_counts(loopwire):
    line = "train subleq -o c.pt --steps 1 --cells 3 --width 2 --depth 1"
    assert "parameters before quantizing" in loopwire(line).out


def test_a_network_that_is_not_proved_is_written_with_status_1(loopwire, monkeypatch):
    monkeypatch.setattr("loopwire.train.memory.MAX_REPAIRS", 0)
    trained = loopwire("train turing-direct -o c.pt --steps 2 --json")
    assert (trained.status, trained.json["proved"], Path("c.pt").is_file()) == (1, False, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train abacus -o c", "subleq"),
        ("train subleq -o c --overflow trap", "saturate or wrap"),
        ("train subleq -o c --cells 200", "not 200"),
        ("train subleq -o c --width 0", "not 0"),
        ("train subleq -o c --depth 1000000000", "depth"),
        ("train subleq -o c --width 20 --heads 3", "3 heads"),
        ("train subleq -o c --depth 4 --heads 2,2", "for 4 layers"),
        ("train subleq -o c --hidden wide", "--hidden"),
        ("train subleq -o c --steps 0", "not 0"),
        ("train subleq -o c --seed -1", "not -1"),
        ("train subleq -o c --device abacus", "abacus"),
        ("train subleq -o c --device cuda:99", "cuda:99"),
        ("train subleq -o .", "is a folder"),
        ("train turing -o c --cells 8", "no option 'cells'"),
        ("train subleq16 -o c --width 8", "no option 'width'"),
        ("tune subleq16 -o m", "cannot be tuned"),
        ("tune nothing -o m", "no such model"),
        ("verify subleq --states -1", "not -1"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(loopwire, line, message):
    result = loopwire(line)
    (error,) = result.err.splitlines()
    assert (result.status, message in error, list(Path().iterdir())) == (2, True, [])


@pytest.mark.parametrize("name", ["subleq16", "turing-direct"])
def test_verify_proves_a_memory_machine_or_writes_a_program_that_fails(loopwire, name):
    found = loopwire(f"verify {name} --json")
    assert (found.status, found.json["proved"], found.json["failure"]) == (0, True, None)
    model = load_model(name)
    weight = model.integer_graph.by_name["head"].weight.copy()
    weight[0] = weight[1]
    save_model(
        replace(model, integer_graph=with_op(model.integer_graph, "head", weight=weight)), "m"
    )
    found = loopwire("verify m")
    assert found.status == 1 and "The proof fails" in found.out
    command = found.out.partition("To see it fail: loopwire ")[2].partition(" --input")[0]
    assert loopwire(f"{command} --max-steps 20000").status == 1
