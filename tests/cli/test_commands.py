import subprocess
import sys
from pathlib import Path

import pytest
import torch

from loopwire.model.model import BUNDLED

CHECKPOINT = BUNDLED / "subleq.pt"


@pytest.mark.parametrize("on", ["int", "float"])
def test_run(loopwire, on):
    result = loopwire(f"run subleq hello --on {on} --json")
    assert result.status == 0
    wanted = {"halted": True, "steps": 43, "passes": 29, "mismatches": 0, "pc": -1}
    assert result.json.items() >= (wanted | {"output": "Hello, world!\n"}).items()
    assert len(result.json["memory"]) == 32


def test_output_comes_first_and_as_it_is(loopwire):
    assert loopwire("run subleq hello").out.startswith("Hello, world!\nHalted after 43 steps")


def test_input_pc_and_step_limit(loopwire):
    Path("echo.sq").write_text(". 0 0 0\nloop: (-1) C; C (-1); Z Z loop\n. C:0 Z:0")
    result = loopwire("run subleq echo.sq --pc 3 --input hi --max-steps 5 --json")
    assert (result.status, result.json["output"], result.json["halted"]) == (0, "hi", False)


def test_a_saturating_step_is_pointed_out(loopwire):
    Path("big.sq").write_text("A B; Z Z (-1); . A:(-100) B:100 Z:0")
    assert "saturated, first step 1" in loopwire("run subleq big.sq").err


def test_generate_and_rtl_agree_on_cycles(loopwire, verilator):
    predicted = loopwire("generate subleq -o rtl --json").json
    assert predicted.keys() >= {"cycles_per_pass", "multipliers", "luts", "block_rams"}
    run = loopwire("run subleq negate --on rtl --json").json
    assert run["cycles"] == run["passes"] * predicted["cycles_per_pass"]


def test_the_network_does_the_work(loopwire, verilator):
    checkpoint = torch.load(CHECKPOINT, weights_only=True)
    checkpoint["model_state"]["layers.1.attn.out_proj.weight"].zero_()
    torch.save(checkpoint, "zeroed.pt")
    made = loopwire("quantize zeroed.pt -o m --weight-bits 5 --activation-bits 8 --json")
    assert made.status == 0
    assert made.json["wrong"] > made.json["checked"] / 2
    for command in ("run m fibonacci", "sim m fibonacci --multipliers 20"):
        result = loopwire(f"{command} --json")
        assert (result.status, result.json["mismatches"]) == (1, 1)
        assert f"Mismatch at step {result.json['steps']}: pc" in result.err
    built = loopwire("build m -o out")
    assert (built.status, "a step is wrong" in built.err, Path("out").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("line", "program", "message"),
    [
        ("run subleq p.sq", "1 2 300", "300"),
        ("sim subleq p.sq --waves w.vcd", "0 " * 33, "32"),
        ("run subleq p.sq --on rtl", "A B\n. A:1", "B"),
        ("build subleq -o out --program p.sq", "", "p.sq"),
        ("run subleq nothing", None, "fibonacci"),
        ("run nothing hello", None, "no such model"),
        ("run p.sq hello", "1 2 3", "not a whole model file"),
        ("run subleq hello --pc 999", None, "pc 999 is outside the 32 cells"),
        ("run subleq hello --max-steps -1", None, "-1 steps"),
        ("run subleq hello --port virtual", None, "--on board"),
        ("run subleq hello --on board --port nowhere", None, "no such device"),
        ("sim subleq hello --simulator spice", None, "verilator, icarus"),
        ("quantize p.sq -o m", "not a checkpoint", "p.sq"),
        ("generate subleq -o out --multipliers 0", None, "not 0"),
        ("generate subleq -o out --board de10", None, "ulx3s-85f"),
        ("generate subleq -o out --engine steam", None, "auto, folded"),
        ("generate subleq -o out --name my-cpu", None, "cannot name a core"),
        ("generate subleq -o out --bus apb", None, "wishbone, axi-lite"),
        ("generate subleq -o p.sq", "mine", "is a file"),
        ("build subleq -o out --board ulx3s-25f --multipliers 150", None, "where there are 28"),
        ("build subleq -o out --show-cell 3", None, "needs a program"),
        ("flash out", None, "loopwire build"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(loopwire, line, program, message):
    if program is not None:
        Path("p.sq").write_text(program)
    result = loopwire(line)
    assert (result.status, result.out) == (2, "")
    (error,) = result.err.removeprefix("Importing\n").splitlines()
    assert error.startswith("Error: ")
    assert message in error
    assert [path.name for path in Path().iterdir()] == ([] if program is None else ["p.sq"])


def test_an_error_is_json_too(loopwire):
    assert "no such model" in loopwire("run nothing hello --json").json["error"]


@pytest.mark.parametrize(
    ("line", "advice"), [("sim subleq add", "iverilog"), ("run subleq add --on rtl", "g++")]
)
def test_a_missing_simulator(loopwire, monkeypatch, line, advice):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    result = loopwire(line)
    assert result.status == 2
    assert advice in result.err


def test_list(loopwire):
    listed = loopwire("list --json").json
    assert listed["models"] == ["micropy", "subleq", "subleq16", "turing", "turing-direct"]
    assert (len(listed["programs_by_machine"]["subleq"]), len(listed["boards"])) == (8, 15)
    assert listed["board_checks"]["icebreaker"]["tried_physically"] is False
    assert "None was tried physically" in loopwire("list").out
    assert listed["tools"]["nextpnr-ecp5"]


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"numpy", "rich", "amaranth"}),
        ("run subleq add", {"torch", "amaranth", "cocotb"}),
    ],
)
def test_commands_import_only_what_they_need(line, unwanted):
    script = "from loopwire.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", script, *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted
