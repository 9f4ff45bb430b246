import numpy as np
import pytest

from loopwire.machines.errors import LoopwireError
from loopwire.model.fields import Argmax, Field
from loopwire.model.sampling import DRAW_BITS, GREEDY, NOISE_BITS, TEMPERATURE_BITS, Sampling, draw

STEP = 0.01
LOGITS = np.array([0, 150, -120, 150, 60, -300])
HEAD = Argmax(name="argmax", inputs=("logits",), fields=(Field(size=len(LOGITS)),))


def chi_squared(counts, shares):
    expected = counts.sum() * shares
    return ((counts - expected) ** 2 / expected).sum()


@pytest.mark.parametrize("temperature", [0.7, 1.0, 3.0])
def test_tokens_follow_the_softmax_over_neighbouring_seeds(temperature):
    samplings = [Sampling.at(temperature, seed, STEP) for seed in range(400)]
    tokens = np.concatenate([each.choose(HEAD, LOGITS, np.arange(50)) for each in samplings])
    counts, weights = (
        np.bincount(tokens, minlength=len(LOGITS)),
        np.exp(LOGITS * STEP / temperature),
    )
    assert chi_squared(counts, weights / weights.sum()) < 25
    assert chi_squared(counts, weights**1.2 / (weights**1.2).sum()) > 25


@pytest.mark.parametrize(
    "step", [(1, 0, 0), (1 << 16, 0, 0), (1 << 31, 0, 0), (0, 1, 0), (0, 0, 1)]
)
def test_neighbouring_draws_are_unrelated(step):
    positions, columns = 2 * np.arange(128)[:, None], 2 * np.arange(128)
    first = draw(6, positions, columns) >> DRAW_BITS - 3
    second = draw(6 + step[0], positions + step[1], columns + step[2]) >> DRAW_BITS - 3
    assert chi_squared(np.bincount((8 * first + second).ravel(), minlength=64), 1 / 64) < 110


def test_no_temperature_is_the_first_highest_logit():
    assert Sampling.at(0, 5, STEP).choose(HEAD, LOGITS, 3) == GREEDY.choose(HEAD, LOGITS, 0) == 1


def test_the_noise_fills_its_bits_and_no_more():
    noise = Sampling(temperature=(1 << TEMPERATURE_BITS) - 1).noise(np.arange(64), 256)
    assert (noise.min(), int(noise.max()).bit_length()) == (0, NOISE_BITS)


@pytest.mark.parametrize(
    ("temperature", "seed", "message"),
    [(-1, 0, "0 to 328"), (400, 0, "not 400"), (np.nan, 0, "not nan"), (1, 1 << 32, "a seed is")],
)
def test_what_the_core_cannot_take_is_refused(temperature, seed, message):
    with pytest.raises(LoopwireError, match=message):
        Sampling.at(temperature, seed, STEP)
