from contextlib import nullcontext
from dataclasses import replace

import pytest

from loopwire.machines.errors import LoopwireError
from loopwire.model.sampling import Sampling
from loopwire.sim.append_backend import AppendBackend
from loopwire.sim.append_network import AppendNetwork
from loopwire.sim.backend import HardwareMismatch
from loopwire.sim.run import on_floats, run_text
from tests.decoders import generated
from tests.texts import quantized


@pytest.fixture(scope="module")
def model():
    return quantized(12)


def test_a_run_ends_at_a_stop_token_a_count_or_a_full_context(model):
    options = {"temperature": 2, "seed": 5}
    sampling = Sampling.at(2, 5, model.decoding.logit_step)
    whole = run_text(model, [1, 2], **options)
    assert whole.tokens == generated(model.integer_graph, [1, 2], 99, sampling)
    assert (whole.steps, whole.passes, whole.full, whole.mismatch) == (6, 7, True, None)
    assert run_text(model, [1, 2], on_floats(model), **options).tokens == whole.tokens
    assert run_text(model, [1, 2], temperature=2, seed=6).tokens != whole.tokens
    for count in (0, 2):
        assert run_text(model, [1, 2], max_steps=count, **options).tokens == whole.tokens[:count]
    stopped = run_text(model, [1, 2], stop=(stop := whole.tokens[2]), **options)
    assert stopped.halted and stopped.tokens == whole.tokens[: whole.tokens.index(stop) + 1]


def test_a_near_tie_is_shown_and_a_wide_margin_fails():
    coarse = quantized(4)
    runs = {seed: run_text(coarse, [1], temperature=1, seed=seed) for seed in range(20)}
    assert not any(run.mismatch for run in runs.values())
    seed, run = next((seed, run) for seed, run in runs.items() if run.differences)
    first = run.differences[0]
    assert first.token == run.tokens[first.step - 1] != first.float_token

    def with_error(error):
        model = replace(coarse, decoding=replace(coarse.decoding, logit_error=error))
        return run_text(model, [1], temperature=1, seed=seed, max_steps=first.step)

    assert with_error(0.51 * first.margin).mismatch is None
    assert with_error(0.49 * first.margin).mismatch.step == first.step


class Faulty(AppendBackend):
    def __init__(self, model, fault):
        self.network, self.fault = AppendNetwork(model.integer_graph), fault

    def decode(self, *arguments, **options):
        return self.fault(self.network.decode(*arguments, **options))


def stuck(outcome):
    raise HardwareMismatch("a write is missing")


@pytest.mark.parametrize(
    ("fault", "step", "cause"),
    [
        (lambda o: o._replace(tokens=o.tokens ^ [0, 1, 0]), 2, "the integer model has"),
        (lambda o: o._replace(tokens=o.tokens + [0, 9999, 0]), 2, "the integer model has"),  # noqa: RUF005
        (lambda o: o._replace(tokens=o.tokens[:2]), 2, "2 tokens, not 3"),
        (lambda o: o._replace(passes=9), 3, "9 passes, not 3"),
        (lambda o: o._replace(halted=True), 3, "wrong reason"),
        (stuck, 1, "a write is missing"),
    ],
)
def test_a_back_end_must_match_the_integer_model(model, fault, step, cause):
    lenient = replace(model, decoding=replace(model.decoding, logit_error=1e9))
    run = run_text(lenient, [1], nullcontext(Faulty(model, fault)), max_steps=3)
    assert run.mismatch.step == step and cause in run.mismatch.description


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        ([], {}, "1 to 8 tokens"),
        ([0] * 9, {}, "1 to 8 tokens"),
        ([0, 9999], {}, "token 2 is 9999"),
        ([0], {"stop": -1}, "stop token is -1"),
        ([0], {"max_steps": -1}, "-1 steps"),
        ([0], {"temperature": float("nan")}, "temperature"),
    ],
)
def test_bad_requests(model, prompt, options, cause):
    with pytest.raises(LoopwireError, match=cause):
        run_text(model, prompt, **options)
