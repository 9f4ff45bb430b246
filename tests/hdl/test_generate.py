import json
import re

import pytest

from loopwire.boards.fit import design_for
from loopwire.hdl.generate import generate
from tests.cores import shaped_design
from tests.graphs import random_integer_graph


@pytest.fixture(scope="module")
def folder(design, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rtl")
    generate(design, folder)
    return folder


def test_the_bundled_model_is_within_its_budget(folder):
    report = json.loads((folder / "report.json").read_text())
    assert report["cycles_per_pass"] <= 5_000
    assert report["multipliers"] <= 156
    assert report["fits"]


def test_the_verilog_is_self_contained_and_names_no_path(folder):
    text = (folder / "loopwire_core.v").read_text()
    defined = set(re.findall(r"^module (\S+?) ?\(", text, re.MULTILINE))
    used = set(re.findall(r"^  (\S+) +\S+ +\($", text, re.MULTILINE))
    assert used == defined - {"loopwire_core"}
    assert not re.search(r"\.py|\$readmem|`include", text)


def test_the_port_description_is_that_of_the_verilog(folder):
    top = (folder / "loopwire_core.v").read_text().split("endmodule")[0]
    found = re.findall(r"^  (input|output) (?:\[(\d+):0\] )?(\w+);", top, re.MULTILINE)
    described = json.loads((folder / "ports.json").read_text())["ports"]
    assert {(p["direction"], p["bits"], p["name"]) for p in described} == {
        (direction, int(high or 0) + 1, name) for direction, high, name in found
    }


def test_equal_options_give_equal_files(model, folder, tmp_path):
    generate(design_for(model), tmp_path)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {
        p.name: p.read_bytes() for p in folder.iterdir()
    }


def test_a_streamed_core_comes_with_its_weights(tmp_path):
    design = shaped_design(random_integer_graph(0), 1, 2, streamed=True)
    report = generate(design, tmp_path)
    assert (tmp_path / "weights.bin").stat().st_size == report.stream_bytes > 0


def test_primitives_appear_only_on_request(tmp_path):
    design = shaped_design(random_integer_graph(0), 1, 2)
    generate(design, tmp_path, device="LFE5U-85F")
    text = (tmp_path / "loopwire_core.v").read_text()
    assert text.count("MULT18X18D #(") == design.resources.multipliers
    assert "MULT18X18D" not in design.verilog
