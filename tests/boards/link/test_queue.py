"""A lag core in the shell, and the host's code at its UART pins."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring

from loopwire.boards import protocol
from loopwire.boards.backend import BoardCore
from loopwire.boards.board import find_board
from loopwire.boards.build import build
from loopwire.boards.fit import design_for
from loopwire.boards.gateware.computer import Computer
from loopwire.boards.gateware.shell import Shell
from loopwire.boards.link import Link
from loopwire.boards.precheck import precheck
from loopwire.boards.virtual.simulated import SimulatedBoard
from loopwire.machines.errors import CheckFailed, LoopwireError
from loopwire.model.model import load_model
from loopwire.model.progress import silent
from tests.boards.compiled import CompiledBoard
from tests.boards.faults import FaultyPort
from tests.boards.stand_in import HASH
from tests.lags import (
    GROWING,
    HALTING,
    MIXED,
    TINY,
    expected,
    lag_design,
    queue_with,
    random_queue,
    summary,
    tiny_model,
)

NARROW = lag_design(TINY, MIXED)
WIDE = lag_design(tiny_model(bits=12).integer_graph, capacity=128)
PROGRAM = queue_with(HALTING, at=35, length=40)


def compile_board(design, program=None):
    computer = Computer(model=None, design=design, board=None, program=program)
    shell = Shell(
        design.create(),
        design.loop,
        model_hash=HASH,
        clock_hz=4_000_000,
        program=program,
        program_rom=computer.program_rom,
    )
    return CompiledBoard(SimulatedBoard(shell))


@pytest.fixture(scope="module")
def narrow():
    return compile_board(NARROW, tuple(PROGRAM.tolist()))


@pytest.fixture(scope="module")
def wide():
    return compile_board(WIDE)


def assert_advances(link, design, queue, max_passes):
    outcome = link.advance(queue, max_passes)
    assert summary(outcome) == expected(design, queue, max_passes)
    return outcome


def test_a_baked_program_runs_with_no_host(narrow):
    narrow.power_up().wait(500)
    assert narrow.leds() == 34 << 2 | 2
    outcome = Link(narrow).read()
    assert summary(outcome) == expected(NARROW, PROGRAM, 999)


def test_a_full_queue_is_reported(narrow):
    queue = queue_with(GROWING, at=slice(9, 40), length=50)
    assert assert_advances(Link(narrow.power_up()), NARROW, queue, 999).full


def test_queues_of_any_length_arrive_through_a_faulty_cable(wide):
    port = FaultyPort(wide.power_up(), rate=0.35)
    link = Link(port)
    for seed, length in enumerate([3, 31, 32, 33, 127, 128, 128, 128, 64, 5] * 2):
        assert_advances(link, WIDE, random_queue(WIDE.graph, length, seed), 9)
    assert port.count > 150


def test_a_damaged_frame_after_the_last_page_spoils_no_page(wide):
    link, queue = Link(wide.power_up()), random_queue(WIDE.graph, 128)
    close = link.close_state

    def close_after_a_stray_page(payload):
        head = protocol.header(protocol.Command.PAGE, link.channel._sequence + 1)
        wide.write(protocol.encode_request(head, bytes(64))[:-1])
        close(payload)

    link.close_state = close_after_a_stray_page
    link.load(queue)
    assert np.array_equal(link.read().tokens, queue)


def test_more_passes_than_a_request_holds_run_in_parts(wide, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_PASSES", 40)
    outcome = assert_advances(Link(wide.power_up()), WIDE, random_queue(WIDE.graph, 70), 100)
    assert outcome.cycles == 100 + 3 * WIDE.start_cycles


class LongRun(wiring.Component):
    """Has the ports of a lag core, and says that it has run for a day and more."""

    positions = NARROW.capacity

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.passes.eq(10**13 + 7)
        return m


def test_the_link_carries_all_bits_of_the_passes():
    core = LongRun(NARROW.create().signature)
    board = CompiledBoard(
        SimulatedBoard(Shell(core, NARROW.loop, model_hash=HASH, clock_hz=4_000_000))
    )
    assert Link(board.power_up()).read().passes == 10**13 + 7


def test_what_the_board_cannot_take_is_refused(narrow):
    narrow.power_up()
    for queue, message in (([], "1 to 64 tokens, not 0"), ([1] * 65, "not 65"), ([16], "4 bits")):
        with pytest.raises(LoopwireError, match=message):
            Link(narrow).load(queue)


def test_the_check_before_a_build_counts_cycles_and_sees_a_wrong_core(narrow, monkeypatch):
    model = tiny_model(MIXED)
    monkeypatch.setitem(vars(model), "digest", HASH)
    computer = Computer(model=model, design=NARROW, board=find_board("icebreaker"))

    def check(model):
        return precheck(model, NARROW, nullcontext(BoardCore(computer, narrow.power_up())), silent)

    assert check(model) == 1
    with pytest.raises(CheckFailed, match=r"pass \d+ read .* and gave"):
        check(tiny_model())
    other = tiny_model(MIXED, seed=2).machine
    with pytest.raises(CheckFailed, match=r"pass 1 read [\d ]+ and gave .*, not "):
        check(replace(model, machine=other))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tape": "1"}, "needs a program"), ({"program": "a", "show_cell": 1}, "no cell at a fixed")],
)
def test_options_that_make_no_sense_build_nothing(options, message, tmp_path):
    with pytest.raises(LoopwireError, match=message):
        build(tiny_model(), tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_program_without_room_builds_nothing(tmp_path):
    model, board = load_model("turing"), find_board("icebreaker")
    with pytest.raises(LoopwireError, match=r"queue holds 3 to [\d,]+ tokens, not"):
        build(model, tmp_path / "out", board, program="sieve")
    crowded = replace(board, block_rams=design_for(model, board).resources.block_rams)
    with pytest.raises(LoopwireError, match=r"takes \d+ of icebreaker's block RAMs"):
        build(model, tmp_path / "out", crowded, program="sieve-48")
    assert not list(tmp_path.iterdir())


def test_the_precheck_passes_a_network_that_is_wrong_only_on_windows_that_no_run_meets():
    model = load_model("turing")
    assert precheck(model, design_for(model), None, silent) == 1
