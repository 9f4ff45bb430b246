from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pytest

from loopwire.machines.errors import CheckFailed, LoopwireError
from loopwire.machines.subleq.machine import Subleq
from loopwire.model.model import load_model
from loopwire.quantize.api import quantize_checkpoint, quantize_graph
from loopwire.quantize.blame import tracer_of, worst_layer
from loopwire.quantize.calibrate import calibrate
from loopwire.quantize.cases.base import Request
from loopwire.quantize.cases.states import StateCases
from loopwire.quantize.convert import convert
from loopwire.quantize.prepare import prepare
from loopwire.quantize.report import NoWidthsSuffice
from loopwire.quantize.widths import ACTIVATION_BITS, Widths
from tests.graphs import float_graph, random_tokens, with_op
from tests.lags import GraphMachine
from tests.model.torch_reference import Encoder

GRAPH = float_graph()


@dataclass(frozen=True)
class Mimic(GraphMachine):
    """The machine that a graph computes, except in states that begin with token `unlike`."""

    unlike: int = -1

    def step(self, states):
        return (self.graph.step(states) + (states[:, :1] == self.unlike)) % self.vocabulary


def drowned():
    """A huge constant in the residual, which LayerNorm removes, leaves integers no precision."""
    return with_op(GRAPH, "embed", bias=GRAPH.by_name["embed"].bias + 30_000)


@pytest.fixture
def checkpoint(tmp_path):
    return Encoder(layers=1).save(tmp_path / "untrained.pt")


def test_the_search_keeps_every_clear_decision():
    activities = set()
    model, report = quantize_graph(
        GRAPH, Mimic(GRAPH), states=2000, progress=lambda activity, *_: activities.add(activity)
    )
    assert report.checked == 2000 and report.float_wrong == 0
    assert report.wrong == report.changed <= report.float_tied
    assert report.activation_bits < ACTIVATION_BITS[-1] and report.worst_margin >= 0
    assert {"Calibrating", "Checking on fresh states"} < activities
    cases = StateCases(GRAPH, Mimic(GRAPH), Request(states=2000))
    cases.rng = np.random.default_rng(5)
    fresh = cases.searched
    assert (model.integer_graph.step(fresh.batch.states) == fresh.batch.expected)[fresh.held].all()


def test_candidates_come_cheapest_first_and_no_narrower_widths_keep_the_margins():
    cases = StateCases(GRAPH, Mimic(GRAPH), Request(states=500))
    reports = [each.report for each in islice(cases.candidates(), 2)]
    (weight, activation), second = ((each.weight_bits, each.activation_bits) for each in reports)
    assert weight * activation**2 < second[0] * second[1] ** 2
    for narrower in ((weight - 1, activation), (weight, activation - 1)):
        assert not cases.passes(cases.convert(Widths.of(*narrower)))


@pytest.mark.parametrize("given", [{"weight_bits": 11}, {"activation_bits": 11}])
def test_one_width_may_be_given(given):
    _, report = quantize_graph(GRAPH, Mimic(GRAPH), states=300, **given)
    assert given.items() <= vars(report).items()
    assert report.changed <= report.float_tied


def test_given_widths_that_are_too_narrow_are_reported():
    _, report = quantize_graph(GRAPH, Mimic(GRAPH), weight_bits=2, activation_bits=4, states=400)
    assert report.wrong == report.changed > report.float_tied
    assert "loses most" in report.notes[-1]


def test_the_float_models_own_mistakes_are_told_apart():
    _, report = quantize_graph(GRAPH, Mimic(GRAPH, unlike=3), states=1000)
    assert 50 < report.float_wrong <= report.wrong and report.changed < 30
    assert any("itself wrong" in note for note in report.notes)


def test_no_widths_suffice():
    graph = drowned()
    with pytest.raises(NoWidthsSuffice, match="loses most") as caught:
        quantize_graph(graph, Mimic(graph), states=300)
    assert caught.value.layer in str(caught.value)
    assert caught.value.layer.endswith(("embed", "add", "norm"))
    _, report = quantize_graph(graph, Mimic(graph), weight_bits=6, states=300)
    assert report.activation_bits == ACTIVATION_BITS[-1] and report.wrong


@pytest.mark.parametrize("name", ["embed", "layers.0.attn.v", "layers.0.mlp.down", "head"])
def test_blame_finds_a_damaged_layer(name):
    graph, tokens = prepare(GRAPH), random_tokens(GRAPH, 64)
    good = convert(calibrate(graph, tokens), Widths.of(8, 8))
    damaged = with_op(good.graph, name, weight=good.graph.by_name[name].weight // 2)
    assert worst_layer(graph, replace(good, graph=damaged), tracer_of(tokens[:16])) == name


def test_an_untrained_network_does_not_replace_the_output(checkpoint, tmp_path):
    output = tmp_path / "model.safetensors"
    output.write_text("earlier")
    with pytest.raises(CheckFailed, match="wrong on 50 of 50 fresh states, and on 50 before"):
        quantize_checkpoint(checkpoint, output, states=200)
    assert output.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_a_network_that_can_guide_a_search_but_is_mostly_wrong_is_refused():
    class Unlike(Mimic):
        def step(self, states):
            return (self.graph.step(states) + (states[:, :1] % 3 > 0)) % self.vocabulary

    with pytest.raises(CheckFailed, match=r"wrong on [12]\d\d of 300 fresh states"):
        quantize_graph(GRAPH, Unlike(GRAPH), states=300)


def test_an_untrained_network_gets_a_default_width_and_the_same_bytes(checkpoint, tmp_path):
    first, second = tmp_path / "a.safetensors", tmp_path / "new" / "b.safetensors"
    report = quantize_checkpoint(checkpoint, first, weight_bits=7, states=200)
    assert quantize_checkpoint(checkpoint, second, weight_bits=7, states=200) == report
    assert first.read_bytes() == second.read_bytes()
    assert (report.weight_bits, report.activation_bits) == (7, 8)
    assert report.float_wrong == report.checked and report.worst_margin is None
    assert "almost never" in report.notes[0]
    model = load_model(first)
    assert model.machine == Subleq(6) and model.parameters == report.parameters


def test_the_trained_network_is_exact_and_a_zeroed_one_is_written():
    trained = load_model("subleq")
    graph, machine = trained.float_graph, trained.machine
    _, report = quantize_graph(graph, machine, weight_bits=6, activation_bits=8, states=1000)
    assert report.wrong == report.changed == 0 and report.parameters == trained.parameters
    zeroed = with_op(graph, "layers.1.attn.v", weight=0 * graph.by_name["layers.1.attn.v"].weight)
    _, report = quantize_graph(zeroed, machine, weight_bits=6, states=300)
    assert report.float_wrong and report.wrong


def test_a_calibration_file_is_used(checkpoint, tmp_path):
    states, output = tmp_path / "states.txt", tmp_path / "model.safetensors"
    states.write_text("0 1 2 3 4 5 6\n" * 300)
    digests = set()
    for calibration in (None, states):
        quantize_checkpoint(checkpoint, output, calibration=calibration, weight_bits=8, states=8)
        digests.add(load_model(output).digest)
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"weight_bits": 1}, "weights have 2 to 12 bits, not 1"),
        ({"activation_bits": 16}, "activations have 4 to 15 bits, not 16"),
        ({"machine": "abacus"}, "unknown machine"),
        ({"calibration": "absent.txt"}, "no such file"),
        ({"states": 0}, "at least one"),
    ],
)
def test_bad_options_leave_the_output_alone(checkpoint, tmp_path, options, problem):
    output = tmp_path / "model.safetensors"
    output.write_text("earlier")
    with pytest.raises(LoopwireError, match=problem):
        quantize_checkpoint(checkpoint, output, **options)
    assert output.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_a_bad_output_is_refused_before_any_work(checkpoint, tmp_path):
    link = tmp_path / "link.pt"
    link.symlink_to(checkpoint)
    outputs = {
        checkpoint: "is an input",
        link: "is an input",
        tmp_path: "is a folder",
        checkpoint / "model": "cannot write",
    }
    for output, problem in outputs.items():
        with pytest.raises(LoopwireError, match=problem):
            quantize_checkpoint(checkpoint, output, progress=lambda *_: pytest.fail("work began"))


def test_widths_are_named_with_the_right_article():
    assert str(Widths.of(4, 7, 8)).endswith("an 8-bit cache and an 11-bit residual")
    assert str(Widths.of(4, 8, 9)).endswith("a 9-bit cache and a 12-bit residual")


def test_a_misspelt_option_is_named():
    with pytest.raises(LoopwireError, match="takes no --weigth-bits"):
        quantize_graph(GRAPH, Mimic(GRAPH), weigth_bits=8)
