"""The cocotb bench must catch what is broken."""

import re

import pytest

from loopwire.sim.backend import HardwareMismatch
from loopwire.sim.cocotb.simulation import watch
from loopwire.sim.rtl.circuit import reset
from loopwire.sim.rtl.core import SimulatedCore
from loopwire.sim.run import on_bench, run_program
from tests.cores import shaped_design, watch_tampered
from tests.dropins import example
from tests.graphs import random_integer_graph, random_tokens

GRAPH = random_integer_graph(
    3, positions=4, layers=1, norm="layer", gated=False, last_only=False, activation_bits=6
)
STATE = random_tokens(GRAPH, 1)[0]


def run_tampered(design, verilog, simulator):
    with watch_tampered(design, verilog, simulator) as pins:
        return SimulatedCore(design, pins).advance(STATE, 1)


def with_entry_changed(verilog, memory, index, change):
    def edit(found):
        return f"{found[1]}{change(int(found[2], 16)):x};"

    edited, count = re.subn(rf"( {memory}\[{index}\] = \d+'h)(\w+);", edit, verilog)
    assert count == 1
    return edited


def test_one_corrupt_table_entry_is_named(quick_to_build):
    design = shaped_design(GRAPH, 1, 2)
    table = GRAPH.by_name["layers.0.mlp.activation"]
    index = int(GRAPH.trace(STATE[None])[table.inputs[0]][0, 0, 0]) % len(table.table)
    verilog = with_entry_changed(design.verilog, "entry_0_rom", index, lambda entry: entry ^ 1)
    right = table.table[index]
    message = (
        rf"cycle \d+, op {table.name}, element \[0, 0\]: the RTL wrote {right ^ 1}, .* {right}$"
    )
    with pytest.raises(HardwareMismatch, match=message):
        run_tampered(design, verilog, quick_to_build)


def test_a_corrupt_exp_table_is_caught_in_the_softmax(quick_to_build):
    design = shaped_design(GRAPH, 1, 2)
    verilog = with_entry_changed(design.verilog, "exp_0_rom", 0, lambda entry: entry // 8)
    with pytest.raises(HardwareMismatch, match=r"op layers\.0\.attn\.softmax"):
        run_tampered(design, verilog, quick_to_build)


def test_a_right_value_on_the_wrong_clock_is_caught(quick_to_build):
    design, late = shaped_design(GRAPH, 1, 2), shaped_design(GRAPH, 1, 2)
    late.schedule.waits[2] += 1
    with pytest.raises(HardwareMismatch, match="was due on cycle"):
        run_tampered(design, late.verilog, quick_to_build)


def test_a_core_that_never_finishes_is_caught(quick_to_build):
    design = shaped_design(GRAPH, 1, 2, streamed=True)
    with watch(design, simulator=quick_to_build) as pins:
        core = SimulatedCore(design, pins)
        pins.feed(design.weight_stream[:40], repeat=False)
        with pytest.raises(HardwareMismatch, match="still busy"):
            core.advance(STATE, 1)


@pytest.mark.parametrize("simulator", ["icarus", "verilator"])
def test_waves(simulator, request, tmp_path):
    design, waves = shaped_design(GRAPH, 1, 1), tmp_path / "new folder" / "waves.vcd"
    with watch(design, simulator=request.getfixturevalue(simulator), waves=waves) as pins:
        SimulatedCore(design, pins).advance(STATE, 1)
    assert re.search(r"\$var .* busy \$end", waves.read_text())


def test_a_program_on_verilator(model, lean_design, verilator):
    run = run_program(model, "add", on_bench(lean_design, simulator=verilator))
    assert (run.mismatch, run.halted) == (None, True)
    assert run.cycles == run.passes * lean_design.cycles_per_pass


def test_a_step_on_icarus(model, design, icarus):
    run = run_program(model, "add", on_bench(design, simulator=icarus), max_steps=1)
    assert (run.mismatch, run.cycles) == (None, design.cycles_per_pass)


@pytest.mark.parametrize("loop", ["lag", "folded_lag", "append", "pencil", "memory", "stream"])
def test_each_monitor_finds_its_signals_under_verilator(loop, verilator):
    """Icarus shows every signal, but Verilator only those that the monitor lists."""
    design, _ = example(loop)
    with watch(design, simulator=verilator) as pins:
        reset(pins)
        assert pins.run(4) == 4
