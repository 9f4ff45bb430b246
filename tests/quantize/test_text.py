from dataclasses import replace

import numpy as np
import pytest
import torch

from loopwire.machines.errors import LoopwireError
from loopwire.machines.token_file import read_sequences
from loopwire.model.fields import Argmax, Field
from loopwire.model.float_ops import Embed, Linear
from loopwire.model.graph import Graph
from loopwire.model.importers.module import import_module
from loopwire.model.op import TOKENS
from loopwire.quantize.api import quantize_text
from loopwire.quantize.corpus import OPEN, complete, cut_into_contexts, own_samples
from loopwire.quantize.report import NoWidthsSuffice
from loopwire.sim.run import run_text
from tests.decoders import DECODER
from tests.graphs import float_graph, with_op
from tests.model.importers import habits
from tests.texts import float_decoder, quantized


def bigram(table, head):
    """`table` is `[width, vocabulary]`."""
    fields = (Field(size=len(head)),)
    ops = (
        Embed(name="embed", inputs=(TOKENS,), fields=fields, weight=table.astype(np.float32)),
        Linear(name="head", inputs=("embed",), weight=head.astype(np.float32)),
        Argmax(name="argmax", inputs=("head",), fields=fields),
    )
    return Graph(positions=4, vocabulary=len(head), ops=ops)


@pytest.mark.parametrize("limit", [None, 0.01])
def test_the_search_keeps_to_the_limit_on_other_samples_too(limit):
    graph = float_decoder()
    model, report = quantize_text(graph, choices=2048, max_kl=limit)
    assert report.checked == 2048
    assert report.agreement == pytest.approx(1 - report.changed / 2048)
    assert 0.2 < report.kl / (limit or 0.001) <= 1 and model.decoding.kl == report.kl
    assert report.perplexity_ratio == pytest.approx(1, abs=0.02)
    tokens = own_samples(graph, 512, np.random.default_rng(1))
    wanted, found = (
        torch.from_numpy(logits).log_softmax(-1).flatten(0, 1).double()
        for logits in (
            graph.logits(tokens),
            model.integer_graph.logits(tokens) * model.decoding.logit_step,
        )
    )
    kl = torch.nn.functional.kl_div(found, wanted, reduction="batchmean", log_target=True)
    assert kl == pytest.approx(report.kl, rel=0.2)
    assert 0.5 < (found - wanted).abs().max() / model.decoding.logit_error < 3


def test_a_limit_that_no_widths_reach_fails_but_given_widths_are_written():
    with pytest.raises(NoWidthsSuffice, match=r"above 1e-12; layer .* raise --max-kl"):
        quantize_text(float_decoder(), choices=256, max_kl=1e-12)
    options = {"weight_bits": 3, "activation_bits": 8, "cache_bits": 5, "choices": 256}
    model, report = quantize_text(float_decoder(), **options)
    assert report.kl > 0.001 and "above 0.001" in report.notes[-1]
    graph = model.integer_graph
    assert [graph.shapes[name].bits for name in graph.by_name["layers.0.attn"].inputs] == [8, 5, 5]
    with pytest.raises(LoopwireError, match="--max-kl is a positive number"):
        quantize_text(float_decoder(), max_kl=float("nan"))


def loss(graph, activation_bits=8):
    return quantize_text(graph, weight_bits=8, activation_bits=activation_bits, choices=1024)[1].kl


def test_a_banned_token_or_an_outlier_unit_costs_nothing():
    plain, banned, outlier = (
        import_module(habits.seeded(kind), habits.CONTEXT).graph
        for kind in (habits.Plain, habits.BannedToken, habits.OutlierUnit)
    )
    assert max(loss(banned), loss(outlier)) < 1.3 * loss(plain)
    model, _ = quantize_text(banned, weight_bits=8, activation_bits=8, choices=256)
    runs = [run_text(model, [0], temperature=3, seed=seed) for seed in range(20)]
    assert not any(run.mismatch or 5 in run.tokens for run in runs)


@pytest.mark.parametrize(("source", "reader"), [("attn.v", "attn.out"), ("mlp.gate", "mlp.down")])
def test_a_scale_between_two_matrices_costs_nothing(source, reader):
    graph = float_graph(**DECODER, gated=True)
    source, reader = (graph.by_name[f"layers.0.{name}"] for name in (source, reader))
    factors = np.where(np.arange(len(source.weight)) == 1, 300, 1).astype(np.float32)
    rows = {"weight": source.weight * factors[:, None], "bias": source.bias * factors}
    uneven = with_op(
        with_op(graph, source.name, **rows), reader.name, weight=reader.weight / factors
    )
    assert loss(uneven) < 1.3 * loss(graph)


@pytest.mark.parametrize("speed", [0, 1e-4])
def test_a_key_bias_in_a_slow_rotary_pair_costs_nothing(speed):
    graph = float_graph(**DECODER, rotary=True)
    angles = np.arange(graph.positions)[:, None] * np.tile([1, 1, speed, speed], 2)
    turns = {
        "cos": np.float32(np.cos(angles)),
        "sin": np.float32(np.sin(angles) * np.tile([-1, 1], 4)),
    }
    for name in ("q", "k"):
        graph = with_op(graph, f"layers.0.attn.{name}.rotate", **turns)
    key = graph.by_name["layers.0.attn.k"]
    biased = with_op(graph, key.name, bias=key.bias + np.float32(600) * (np.arange(8) == 3))
    assert loss(biased, 12) < 1.5 * loss(graph, 12)


def test_a_residual_may_grow_a_thousandfold():
    growing = graph = float_graph(**DECODER, layers=3)
    writers = [op for op in graph.ops if op.name.endswith((".out", ".down"))]
    for index, op in enumerate(writers):
        growing = with_op(growing, op.name, weight=4**index * op.weight, bias=4**index * op.bias)
    assert loss(growing) < 4 * loss(graph)


def test_a_run_far_outside_the_recorded_divergence_fails():
    """Halved logits keep every greedy choice, so only the divergence can tell."""
    model = quantized(12)
    assert run_text(model, [0]).kl < 1e-4
    halved = replace(model.decoding, logit_step=model.decoding.logit_step / 2)
    run = run_text(replace(model, decoding=halved), [0])
    assert not run.differences and "the model file records" in run.mismatch.description


def test_a_large_vocabulary_keeps_its_embedding_precise():
    rng = np.random.default_rng(0)
    graph = bigram(rng.normal(size=(8, 4000)), rng.normal(size=(4000, 8)) / 8)
    _, report = quantize_text(graph, weight_bits=12, activation_bits=12, choices=1024)
    assert report.kl < 1e-5


def test_the_users_tokens_are_what_is_judged():
    """The model itself never writes token 0, after which narrow weights cannot tell 1 from 2."""
    table, head = np.eye(3), np.array([[-20, -20, -20], [5, 20, 0], [5.3, 0, 20]])
    options = {"weight_bits": 3, "activation_bits": 8, "choices": 400}
    graph = replace(bigram(table, head), positions=40)
    own = quantize_text(graph, start_token=1, **options)[1]
    theirs = quantize_text(graph, calibration=[np.zeros(5000, int)], **options)[1]
    assert own.kl < 1e-6 < theirs.kl
    assert theirs.notes[0].startswith("1,200 of the 5,000 given tokens")


def test_short_sequences_are_completed_by_the_model():
    contexts = cut_into_contexts([np.array([2, 2, 2, 2, 0]), np.array([1])], 4)
    assert contexts.tolist() == [[2, 2, 2, 2], [0, OPEN, OPEN, OPEN], [1, OPEN, OPEN, OPEN]]
    counter = bigram(np.eye(3), 99 * np.roll(np.eye(3), 1, 0))
    completed = complete(counter, contexts, np.random.default_rng(0))
    assert completed.tolist() == [[2, 2, 2, 2], [0, 1, 2, 0], [1, 2, 0, 1]]


@pytest.mark.parametrize(
    ("text", "sequences"),
    [
        ("\ufeff# names\r\n0, 1,2,\r\n\r\n3\t4 # two\r\n", [[0, 1, 2], [3, 4]]),
        ("1.0e+00\n2\n3\n", [[1, 2, 3]]),
    ],
)
def test_token_files(text, sequences, tmp_path):
    (tmp_path / "t").write_bytes(text.encode())
    assert [each.tolist() for each in read_sequences(tmp_path / "t", 5)] == sequences


@pytest.mark.parametrize(("text", "cause"), [("1 2\n3 5", "line 2: '5'"), ("# none", "no tokens")])
def test_bad_token_files(text, cause, tmp_path):
    (tmp_path / "t").write_text(text)
    with pytest.raises(LoopwireError, match=cause):
        read_sequences(tmp_path / "t", 5)


@pytest.mark.parametrize("text", ["0;4.000", "0;4\N{NO-BREAK SPACE}000"])
def test_what_could_be_thousands_is_refused(text, tmp_path):
    (tmp_path / "t").write_text(text, "utf-8")
    assert read_sequences(tmp_path / "t", 4000)[0].tolist()[:2] == [0, 4]
    with pytest.raises(LoopwireError, match=r"line 1: .* is ambiguous"):
        read_sequences(tmp_path / "t", 4001)
