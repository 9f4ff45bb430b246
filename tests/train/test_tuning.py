from dataclasses import replace

import numpy as np
import pytest
import torch

from loopwire.machines.errors import LoopwireError
from loopwire.model.arithmetic import signed_bits
from loopwire.model.integer_ops import Linear
from loopwire.model.model import load_model, save_model
from loopwire.train.tuning import tune
from loopwire.train.twin import Twin
from tests.graphs import random_integer_graph, random_tokens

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
    def damaged(op):
        if op.name != "layers.1.ffn.w1":
            return op
        noise = np.random.default_rng(0).normal(0, 0.06 * np.abs(op.weight).max(), op.weight.shape)
        weight = np.rint(op.weight + noise).clip(op.weight.min(), op.weight.max()).astype(np.int32)
        return replace(op, weight=np.where(abs(weight) > abs(op.weight), op.weight, weight))

    def weight_bits(graph):
        return max(signed_bits(op.weight) for op in graph.ops if isinstance(op, Linear))

    graph = replace(model.integer_graph, ops=tuple(map(damaged, model.integer_graph.ops)))
    save_model(replace(model, integer_graph=graph), tmp_path / "damaged")
    tune(tmp_path / "damaged", tmp_path / "tuned", steps=100)
    tuned = load_model(tmp_path / "tuned").integer_graph
    states = model.machine.sample(np.random.default_rng(1), 4000)
    wrong = [
        (each.margins(states, model.machine.step(states)) < 0).sum() for each in (graph, tuned)
    ]
    assert wrong[1] < wrong[0] / 2
    assert weight_bits(tuned) == weight_bits(graph)
    with pytest.raises(LoopwireError, match="is the input"):
        tune(tmp_path / "tuned", tmp_path / "tuned")
