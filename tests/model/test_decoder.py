from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopwire.machines.errors import LoopwireError
from loopwire.model.decoder import Decoder
from loopwire.model.heads import Heads
from loopwire.model.model import load_model, save_model
from loopwire.quantize.tables import divider
from tests.decoders import text_model
from tests.texts import quantized


@pytest.mark.parametrize("seed", range(8))
def test_token_by_token_gives_the_logits_of_the_whole_context(seed):
    model = text_model(seed, positions=6)
    tokens = model.machine.sample(np.random.default_rng(seed), 3)
    for graph, tolerance in ((model.integer_graph, 0), (model.float_graph, 1e-3)):
        decoder = Decoder(graph)
        logits = np.stack([decoder.feed(column) for column in tokens.T], 1)
        np.testing.assert_allclose(logits, graph.logits(tokens), rtol=0, atol=tolerance)


@given(st.lists(st.integers(0, 16383), max_size=300), st.integers(1, 16383), st.integers(4, 12))
def test_shares_stay_within_their_bound(others, first, bits):
    unit = divider(root=False, gain=2 ** (bits - 1) - 1, bits=bits)
    weights = np.array([first, *others], np.int32)
    shares = unit.compute(weights.copy(), weights.sum(keepdims=True)[0])
    assert shares.sum() <= unit.share_total(len(weights)) < 2**bits + len(weights)


def test_the_file_keeps_what_decoding_needs(tmp_path):
    model = quantized(8)
    worded = replace(model, decoding=replace(model.decoding, tokenizer="{}"))
    save_model(worded, tmp_path / "m")
    loaded = load_model(tmp_path / "m")
    assert (loaded.machine, loaded.decoding) == (model.machine, worded.decoding)
    assert loaded.digest == model.digest


def test_a_text_model_is_causal_and_has_its_decoding():
    model = quantized(8)
    graph = model.integer_graph
    ops = tuple(replace(op, causal=False) if isinstance(op, Heads) else op for op in graph.ops)
    with pytest.raises(LoopwireError, match="attends to later tokens"):
        replace(model, integer_graph=replace(graph, ops=ops))
    with pytest.raises(LoopwireError, match="step and error"):
        replace(model, decoding=None)
