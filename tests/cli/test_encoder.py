"""An encoder through the commands and the Python API."""

import numpy as np
import pytest
import torch

import loopwire as api
from loopwire.model.model import save_model
from tests.encoders import converted, style

FACTORY = "from tests.encoders import Digits\n\ndef make():\n    return Digits(4, 3, 6, 4)\n"


@pytest.fixture
def files(loopwire, tmp_path):
    model, inputs = converted("rows")
    save_model(model, "m.safetensors")
    np.save("x.npy", inputs)
    np.save("y.npy", model.run(inputs, on="float").argmax(1))
    return model, inputs


def test_quantize_reports_its_accuracy(loopwire, tmp_path, files):
    (tmp_path / "net.py").write_text(FACTORY)
    torch.save(style("rows")[0].state_dict(), "w.pt")
    line = "quantize w.pt --module net.py:make --machine encoder -o q.safetensors"
    assert "--calibration X.npy" in loopwire(line).err
    report = loopwire(f"{line} --calibration x.npy --labels y.npy --json").json
    assert report["float_accuracy"] == 1 and report["accuracy"] > 0.95
    assert report["agreement"] >= 0.99 and report["checked"] == 16


def test_without_classes_the_widths_keep_a_relative_error(files):
    model, _ = files
    loose = converted("rows", max_error=0.2)[0].report
    assert model.report.agreement is None and model.report.relative_error <= 0.02
    assert (
        0.02 < loose.relative_error <= 0.2 and loose.activation_bits < model.report.activation_bits
    )


def test_run_writes_real_outputs_from_any_format(loopwire, files):
    model, inputs = files
    np.savetxt("x.csv", inputs.reshape(len(inputs), -1), delimiter=",")
    ran = loopwire("run m.safetensors x.csv --labels y.npy -o out.npy --json")
    assert ran.status == 0 and ran.json["steps"] == 64 and ran.json["saturated"] == 0
    assert ran.json["correct"] == 64 - len(np.flatnonzero(np.load("y.npy") != ran.json["choices"]))
    wanted = style("rows")[0](torch.tensor(inputs).float()).detach().numpy()
    assert np.load("out.npy") == pytest.approx(wanted, abs=0.02)
    assert (np.load("out.npy") == model.run(inputs)).all()
    assert "is an input" in loopwire("run m.safetensors x.npy -o x.npy").err
    assert "is an input" in loopwire("run m.safetensors x.npy --labels y.npy --html y.npy").err
    assert "two outputs" in loopwire("run m.safetensors x.npy -o both --html ./both").err
    assert "is for an encoder" in loopwire("run subleq hello -o out.npy").err


def test_saturation_is_counted_and_fails_only_a_run_that_is_far_off(loopwire, files):
    model, inputs = files
    np.save("one.npy", inputs * np.where(np.arange(64) == 5, 50, 1)[:, None, None])
    ran = loopwire("run m.safetensors one.npy")
    assert ran.status == 0 and "1 input went beyond the calibrated range" in ran.err
    assert "1 output is far from the float model's" in ran.out and "agreement" not in ran.out
    with pytest.warns() as warnings:
        model.run(np.load("one.npy"))
    assert len(warnings) == 2
    with pytest.raises(api.CheckFailed, match="calibrate the model on inputs like these"):
        model.run(255 * inputs)


def test_report_and_generate(loopwire, files):
    assert loopwire("report m.safetensors -o m.html").status == 0
    made = loopwire("generate m.safetensors -o rtl --board icebreaker --json").json
    assert made["fits"] and made["latency_cycles"] > made["cycles_per_pass"]


def test_the_page_shows_each_input_with_its_scores_and_attention(visit, path):
    model, inputs = converted("rows")
    scores = model.run(inputs[:3], labels=[0, 1, 2], html=path)
    page = visit(path)
    page.evaluate("player.seek(2)")
    assert f"Class {scores[1].argmax()}." in page.inner_text("#verdict")
    assert "The label is 1." in page.inner_text("#verdict")
    assert float(page.inner_text("#scores td.right")) == pytest.approx(scores[1, 0], rel=1e-3)
    first_row = (
        "[...heads[1].getContext('2d').getImageData(0, 0, 4, 1).data].filter((_, i) => i % 4 == 3)"
    )
    assert sum(page.evaluate(first_row)) == pytest.approx(255, abs=2)
