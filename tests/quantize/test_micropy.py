import numpy as np
import pytest

from loopwire.machines.errors import CheckFailed, LoopwireError
from loopwire.machines.micropy.machine import MicroPy
from loopwire.model.arithmetic import limits
from loopwire.model.integer_ops import Rotate
from loopwire.model.packed import Packed, answers
from loopwire.quantize.api import quantize_graph
from loopwire.quantize.report import NoWidthsSuffice
from tests.graphs import with_op
from tests.micropys import untrained, untrained_graph

ATTENTION = "layers.0.attn"


@pytest.fixture(scope="module", params=["rms", None])
def sharp(request):
    """With scores in the hundreds, as an exact match has them."""
    graph = with_op(untrained_graph(1024, norm=request.param), ATTENTION, scale=30.0)
    return quantize_graph(graph, MicroPy(), weight_bits=8, activation_bits=8, states=100)[0]


def test_queries_keys_and_best_scores_do_not_saturate(sharp):
    op = sharp.integer_graph.by_name[ATTENTION]
    for trial in sharp.machine.random_trials(np.random.default_rng(1), 200):
        packed = Packed(sharp.integer_graph, trial.pack)
        for masked, (query, key, value) in packed.blocks(op, packed.trace()):
            assert max(np.abs(query).max(), np.abs(key).max()) < limits(op.input_bits)[1]
            best, (low, high) = masked.score_keys(query, key, value).max(-1), limits(op.scores.bits)
            assert low + len(op.exp) < best.min() and best.max() < high


def test_a_thousand_keys_far_below_the_best_get_no_share(sharp):
    op = sharp.integer_graph.by_name[ATTENTION]
    query, key, value = (
        np.full((1, 1, 8), 60),
        np.full((1, 1001, 4), 30),
        np.full((1, 1001, 4), 127),
    )
    key[0, 0], value[0, 0] = 60, -5
    alone = op.compute(query, key[:, :1], value[:, :1])
    assert np.array_equal(op.compute(query, key, value), alone)
    key[0, 1] = 60
    assert not np.array_equal(op.compute(query, key, value), alone)


def test_all_heads_share_their_angles():
    rotations = [op for op in untrained().integer_graph.ops if isinstance(op, Rotate)]
    scales = np.abs(np.hstack([term.scale for op in rotations for term in (op.cos, op.sin)]))
    assert np.unique(scales, axis=1).shape[1] == 4 and scales.max() == 255


@pytest.fixture
def graph(monkeypatch):
    """It is never wrong, as each step is one of the tokens that it is surest of."""
    graph = untrained_graph(128)

    trials = MicroPy.random_trials

    def own_trials(machine, rng, steps):
        for trial in trials(machine, rng, steps):
            own = trial.pack._replace(answers=answers(graph, trial.pack).tokens)
            clear = np.sort(np.argsort(-answers(graph, own).margins)[: len(trial.starts)])
            pack = own._replace(asked=own.asked[clear], answers=own.answers[clear])
            yield trial._replace(pack=pack, starts=np.arange(len(clear)))

    monkeypatch.setattr(MicroPy, "random_trials", own_trials)
    return graph


def test_the_search_finds_widths_that_keep_the_steps(graph, monkeypatch):
    _, found = quantize_graph(graph, MicroPy(128), states=60)
    assert (found.checked, found.float_wrong, found.counted) == (60, 0, "steps")
    assert found.wrong == found.changed <= found.float_tied
    assert 2 < found.weight_bits < 12 and 4 < found.activation_bits < 12
    _, coarse = quantize_graph(graph, MicroPy(128), weight_bits=2, activation_bits=4, states=60)
    assert coarse.wrong == coarse.changed > 20 and "loses most" in coarse.notes[-1]
    monkeypatch.setattr("loopwire.quantize.cases.search.choices_of", lambda *_: ([2, 3], [4, 5]))
    with pytest.raises(NoWidthsSuffice, match="steps that the float model gets right go wrong"):
        quantize_graph(graph, MicroPy(128), states=60)


def test_a_network_that_is_never_right_needs_a_width():
    graph = untrained_graph(64)
    with pytest.raises(CheckFailed, match="wrong on 20 of 20 fresh steps"):
        quantize_graph(graph, MicroPy(64), states=20)
    _, found = quantize_graph(graph, MicroPy(64), weight_bits=6, states=20)
    assert (found.wrong, found.weight_bits, found.activation_bits) == (20, 6, 8)
    assert found.worst_margin is None and "cannot guide a search" in found.notes[0]
    with pytest.raises(LoopwireError, match="no --calibration"):
        quantize_graph(graph, MicroPy(64), calibration=np.zeros((1, 64), int))
