from dataclasses import replace

import numpy as np
import pytest

from loopwire.machines.errors import LoopwireError
from loopwire.model.model import load_model, save_model
from loopwire.quantize.api import quantize_graph
from loopwire.train.tuning import tune
from loopwire.train.twin import Twin
from tests.graphs import random_integer_graph, random_tokens, with_op
from tests.texts import quantized

OPTIONS = [
    {"norm": "layer", "activation": "gelu"},
    {"norm": "rms", "gated": True, "rotary": True, "causal": True, "activation": "silu"},
    {"norm": None, "last_only": True, "heads": 2, "kv_heads": 1, "activation": "relu"},
]


@pytest.mark.parametrize("options", OPTIONS)
def test_the_twin_gives_the_integer_logits_and_the_slope_of_every_matrix(options):
    graph = random_integer_graph(1, weight_bits=12, activation_bits=12, layers=1, **options)
    tokens, twin = random_tokens(graph, 256), Twin(graph)
    logits = twin(tokens)
    assert np.array_equal(logits.detach(), graph.logits(tokens))

    direction = logits.detach().sign()
    (logits * direction).sum().backward()
    for latent in twin.latents:
        before, slope = latent.weight.detach().clone(), latent.weight.grad
        step = 0.02 * slope / slope.abs().max() * (before.abs() < 0.97)
        sums = []
        for sign in (1, -1):
            latent.weight.data = before + sign * step
            sums.append((twin.graph().logits(tokens) * direction.numpy()).sum())
        latent.weight.data = before
        assert (sums[0] - sums[1]) / 2 == pytest.approx((slope * step).sum().item(), rel=0.3)


def test_tuning_mends_a_damaged_model_within_its_widths(model, tmp_path):
    widths = {"weight_bits": 5, "activation_bits": 8}
    rounded, _ = quantize_graph(model.float_graph, model.machine, states=1024, **widths)
    op = rounded.integer_graph.by_name["layers.1.ffn.w1"]
    one_step = 2.0 ** (op.output.pre_shift + op.output.shift) / op.output.scale
    bias = op.output.bias + (5 * one_step).astype(np.int64)
    damaged = with_op(rounded.integer_graph, op.name, output=replace(op.output, bias=bias))
    save_model(replace(rounded, integer_graph=damaged), tmp_path / "damaged")
    tune(tmp_path / "damaged", tmp_path / "tuned", steps=100)
    graphs = damaged, load_model(tmp_path / "tuned").integer_graph
    states = model.machine.sample(np.random.default_rng(1), 3000)
    before, after = ((g.margins(states, model.machine.step(states)) < 0).sum() for g in graphs)
    assert after < before / 2
    assert graphs[1].weight_bits == 5
    with pytest.raises(LoopwireError, match="is an input"):
        tune(tmp_path / "tuned", tmp_path / "tuned")


def test_a_model_with_no_interpreter_is_refused_and_leaves_no_file(tmp_path):
    save_model(quantized(8), tmp_path / "text")
    with pytest.raises(LoopwireError, match="interpreter"):
        tune(tmp_path / "text", tmp_path / "tuned")
    assert [each.name for each in tmp_path.iterdir()] == ["text"]
