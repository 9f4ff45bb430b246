import signal
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwire.machines.lag import skipping
from loopwire.machines.lag.loop import Emission, LagLoop, Spelling
from loopwire.machines.lag.runner import QueueRunner
from loopwire.machines.lag.skipping import SkippingRunner
from loopwire.machines.turing.loader import load_program
from loopwire.machines.turing.machine import Turing
from loopwire.machines.turing.ring import compile_ring
from tests.lags import run_queue

TURING = Turing()
BB3 = compile_ring(load_program("bb3")).queue


@dataclass
class Tabled:
    """Tokens are 0 to 3. The answers 4 and 5 grow the queue, and 6 halts."""

    table: np.ndarray
    positions, vocabulary = 3, 7
    emissions = (
        Emission(mask=7, code=4, tokens=(Spelling(constant=1), Spelling(constant=2))),
        Emission(mask=7, code=5, tokens=(Spelling(), Spelling(keep=1), Spelling(constant=3))),
        Emission(mask=4, code=0, tokens=(Spelling(keep=3),)),
    )

    loop = LagLoop(emissions=emissions)

    def step(self, windows):
        return np.column_stack([windows[:, :2], self.table[tuple(windows.T)]])


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(3, 30), st.integers(0, 300))
def test_skipping_changes_nothing(seed, length, passes):
    rng = np.random.default_rng(seed)
    others = rng.choice(7, (4, 4, 4), p=[0.2] * 4 + [0.1, 0.08, 0.02])
    copying = rng.random((4, 4, 4)) < rng.uniform(0.4, 1)
    machine = Tabled(np.where(copying, np.arange(4)[:, None], others))
    queue = rng.integers(4, size=length)
    wanted, *ending = run_queue(machine, queue, passes)
    plain = QueueRunner(machine.loop, 3, machine.step)
    for runner in (plain, SkippingRunner(machine.loop, machine.vocabulary, machine.step)):
        tokens, *found, _ = runner.advance(queue, passes)
        assert (tokens.tolist(), found) == (wanted.tolist(), ending)


def test_ctrl_c_in_the_compiled_loop_is_a_keyboard_interrupt():
    machine = Tabled(np.broadcast_to((np.arange(4)[:, None] + 1) % 4, (4, 4, 4)))
    network, queue = (
        SkippingRunner(machine.loop, machine.vocabulary, machine.step),
        np.arange(9) % 4,
    )
    network.advance(queue, 100)
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(5):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
                network.advance(queue, 10**12)
    finally:
        signal.signal(signal.SIGVTALRM, usual)


def test_each_window_is_evaluated_once():
    network = SkippingRunner(TURING.loop, TURING.vocabulary, TURING.step, rule=TURING.rule)
    first, again = (network.advance(BB3, 10**6) for _ in range(2))
    assert first.halted and first.passes == again.passes
    assert first.passes > 10 * first.evaluated > again.evaluated == 0


def test_a_memo_that_fills_up_starts_anew(monkeypatch):
    whole = SkippingRunner(TURING.loop, TURING.vocabulary, TURING.step, rule=TURING.rule).advance(
        BB3, 10**6
    )
    monkeypatch.setattr(skipping, "_BATCH", 16)
    monkeypatch.setattr(skipping, "_MEMO_SLOTS", (64, 256))
    cramped = SkippingRunner(TURING.loop, TURING.vocabulary, TURING.step, rule=TURING.rule).advance(
        BB3, 10**6
    )
    assert (cramped.tokens.tolist(), cramped.passes) == (whole.tokens.tolist(), whole.passes)
    assert cramped.evaluated > whole.evaluated


def test_the_networks_answer_overrules_the_guess():
    def wrong(windows):
        return np.where((windows == BB3[5:8]).all(1, keepdims=True), 77, TURING.step(windows))

    outcome = TURING.runner(wrong).follow(BB3, 10**6)
    assert (outcome.passes, outcome.tokens[-1], outcome.halted) == (6, 77, False)

    # `advance` goes on past the wrong answer, as a circuit does.
    outcome = TURING.runner(wrong).advance(BB3, 200)
    wanted = QueueRunner(TURING.loop, 3, wrong).advance(BB3, 200)
    assert outcome.passes == wanted.passes > 6
    assert outcome.tokens.tolist() == wanted.tokens.tolist()


@pytest.mark.parametrize("skips", [True, False])
def test_a_full_queue_is_left_as_it_was(skips):
    runner = TURING.runner(TURING.step) if skips else QueueRunner(TURING.loop, 3, TURING.step)
    runner.capacity = len(BB3) + 1
    outcome = runner.advance(BB3, 10**6)
    assert outcome.full and not outcome.halted
    assert outcome.tokens.tolist() == run_queue(TURING, BB3, outcome.passes)[0].tolist()
