import numpy as np
import pytest

from loopwire.model.integer_ops import Linear
from loopwire.model.model import BUNDLED, load_model
from loopwire.quantize.api import quantize_checkpoint
from loopwire.quantize.grid import on_grid, weight_step


def test_the_bundled_checkpoint_gives_the_bundled_model(tmp_path):
    report = quantize_checkpoint(BUNDLED / "turing.pt", tmp_path / "m")
    assert (report.wrong, report.weight_bits, report.activation_bits) == (0, 5, 8)
    assert report.parameters <= 8000
    assert load_model(tmp_path / "m").digest == load_model("turing").digest


def test_weights_are_kept_exactly_and_scales_are_shifts():
    model = load_model("turing")
    linears = [op for op in model.integer_graph.ops if isinstance(op, Linear)]
    assert len(linears) == 8
    for op in linears:
        assert (op.weight / 4 == model.float_graph.by_name[op.name].weight).all()
        assert {scale.bit_count() for scale in op.output.scale.tolist()} == {1}


def test_other_graphs_are_not_on_a_grid(model):
    assert on_grid(load_model("turing").float_graph)
    assert not on_grid(model.float_graph)


@pytest.mark.parametrize(
    ("weights", "bits", "step"), [([0.5, -1.5], 8, 0.5), ([0.25, 3.75], 4, 1), ([0, 0], 4, 1)]
)
def test_the_step_is_the_coarsest_that_is_exact_or_the_finest_that_fits(weights, bits, step):
    assert weight_step(np.array(weights), bits) == step
