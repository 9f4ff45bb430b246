"""The memory loop's core, at its ports, against the dense integer graph."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator

from loopwire.boards.fit import design_for
from loopwire.hdl.loops.memory.design import compile_memory
from loopwire.hdl.loops.memory.loop import HOST_READ_CLOCKS
from loopwire.machines.errors import LoopwireError
from loopwire.machines.memory import MemoryLoop
from loopwire.model.fields import Field
from loopwire.model.memory.reads import answer, rewrite_reads
from loopwire.model.model import load_model
from tests.cores import roomy
from tests.graphs import with_op
from tests.memories import memory_design, memory_graph

PORTED = MemoryLoop(register_bits=4, address_bits=2, word_bits=9, port=True, limit=16)
PLAIN = MemoryLoop(register_bits=5, address_bits=4, word_bits=18, port=False, limit=29)


class Host:
    """Drives a core in Amaranth's simulator."""

    def __init__(self, context, core, design):
        self.context, self.core, self.design = context, core, design

    def __getattr__(self, port):
        return self.context.get(getattr(self.core, port))

    async def tick(self, **ports):
        """One clock with these ports set, after which they are 0 again."""
        for port, value in ports.items():
            self.context.set(getattr(self.core, port), int(value))
        await self.context.tick()
        for port in ports:
            self.context.set(getattr(self.core, port), 0)

    async def load(self, words):
        for address, word in enumerate(words):
            await self.tick(token_addr=address, token_in=word, token_we=1)

    async def read(self, addresses=None):
        words, addresses = [], addresses or range(self.design.loop.cells)
        for address in [*addresses, *[0] * (HOST_READ_CLOCKS - 1)]:
            await self.tick(token_addr=address)
            words.append(self.token_out)
        return words[HOST_READ_CLOCKS - 1 :]

    async def run(self, registers, max_passes, each_clock=lambda clock: {}):
        """Returns the clocks for which it was busy."""
        await self.tick(start=1, registers_in=registers, max_passes=max_passes)
        for clock in range(20_000):
            if not self.busy:
                return clock
            await self.tick(**each_clock(clock))
        raise TimeoutError


def simulate(design, bench):
    core = design.create()
    simulator = Simulator(core)
    simulator.add_clock(1e-8)

    async def with_host(context):
        await bench(Host(context, core, design))

    simulator.add_testbench(with_host)
    simulator.run()


def expected_run(design, registers, words, max_passes, given=()):
    """The loop's definition, with an input that ends after the given bytes."""
    loop, memory, left, sent = design.loop, np.array([words]), list(given), []
    passes, blurred, rewritten = 0, False, rewrite_reads(design.graph)
    while registers < loop.limit and passes < max_passes:
        seen = memory.copy()
        if loop.port:
            seen[0, -1] = left[0] if left else (1 << loop.word_bits) - 1
        if blurred := answer(rewritten, np.array([registers]), seen).blurred.item():
            break
        token = design.graph.step(np.array([[registers]]), seen).item()
        registers, address, word, take = loop.unpack(token)
        if loop.port and address == loop.cells - 1:
            sent.append(word & 255)
        else:
            memory[0, address] = word
        left, passes = left[take:], passes + 1
    status = registers, passes, registers >= loop.limit, blurred
    return status, memory[0].tolist(), sent, left


def status_of(host):
    return host.registers, host.passes, host.halted, host.blurred


def random_words(rng, loop):
    return rng.integers(1 << loop.word_bits, size=loop.cells).tolist()


@pytest.mark.parametrize("sharp", [True, False])
def test_runs_follow_the_graph_in_exactly_the_predicted_clocks(sharp):
    endings = set()

    async def bench(host):
        design, rng = host.design, np.random.default_rng(0)
        for max_passes in (0, 1, 3, 3, 9, 9, 9):
            registers, words = int(rng.integers(32)), random_words(rng, PLAIN)
            status, memory, _, _ = expected_run(design, registers, words, max_passes)
            await host.load(words)
            # The host's writes and a second start must be ignored during a run.
            noise = {"token_we": 1, "token_addr": 5, "token_in": 77, "start": 1}
            clocks = await host.run(registers, max_passes, lambda clock, noise=noise: noise)
            assert (status_of(host), await host.read()) == (status, memory)
            begun = host.passes + host.blurred
            assert clocks == design.start_cycles + begun * design.cycles_per_pass
            endings.add((host.halted, host.blurred))

    for seed in range(2):
        simulate(memory_design(seed, PLAIN, sharp=sharp), bench)
    assert endings >= {(0, 0), (1, 0) if sharp else (0, 1)}


class Terminal:
    """Offers bytes and accepts them at random moments."""

    def __init__(self, host, rng, given):
        self.host, self.rng, self.left, self.received = host, rng, list(given), []
        self.offered = False

    def __call__(self, clock):
        context, core, chance = self.host.context, self.host.core, 0.02
        self.offered = bool(self.left) and (self.offered or self.rng.random() < chance)
        context.set(core.input.valid, self.offered)
        context.set(core.input.payload, self.left[0] if self.offered else clock % 256)
        context.set(core.input_ended, not self.left)
        context.set(core.output.ready, ready := self.rng.random() < chance)
        if context.get(core.input.ready):
            assert self.offered
            self.left, self.offered = self.left[1:], False
        if ready and context.get(core.output.valid):
            self.received.append(context.get(core.output.payload))
        return {}


def with_answer_bits(design, bits):
    """The design with some bits of the answer forced to a value."""
    op = design.graph.by_name["logits"]
    weight, bias = op.weight.copy(), op.output.bias.copy()
    for bit, value in bits.items():
        weight[bit], bias[bit] = 0, 4 if value else -4
    graph = with_op(design.graph, "logits", weight=weight, output=replace(op.output, bias=bias))
    return compile_memory(graph, design.loop, design.target)


TAKES, SENDS = {PORTED.answer_bits - 1: 1}, {4: 1, 5: 1}


@pytest.mark.parametrize("forced", [TAKES, TAKES | SENDS], ids=["takes", "echoes"])
def test_a_slow_terminal_changes_only_the_time(forced):
    """Every pass takes, so none that counts can have seen the port empty before the input ends."""

    async def bench(host):
        design, rng = host.design, np.random.default_rng(1)
        words, given = random_words(rng, PORTED), rng.integers(256, size=9).tolist()
        status, memory, sent, left = expected_run(design, 3, words, 12, given)
        assert expected_run(design, 3, words, 12, given[::-1])[:3] != (status, memory, sent)
        terminal = Terminal(host, rng, given)
        await host.load(words)
        clocks = await host.run(3, 12, terminal)
        while host.context.get(host.core.output.valid):
            await host.tick(**terminal(0))
        assert (status_of(host), await host.read()) == (status, memory)
        assert (terminal.received, terminal.left) == (sent, left)
        begun, rest = divmod(clocks - design.start_cycles, design.cycles_per_pass)
        assert begun > host.passes and rest == 0

    simulate(with_answer_bits(memory_design(1, PORTED), forced), bench)


@pytest.mark.parametrize(("forced", "passes", "waiting"), [(TAKES, 0, 1), (SENDS, 1, 0)])
def test_stop_ends_a_wait_for_the_port(forced, passes, waiting):
    async def bench(host):
        await host.run(3, 50, lambda clock: {"stop": clock == 5 * host.design.cycles_per_pass - 1})
        assert (host.passes, host.waiting, host.halted) == (passes, waiting, 0)
        assert host.context.get(host.core.output.valid) == passes
        host.context.set(host.core.input.valid, 1)
        assert not host.waiting

    never_takes = dict.fromkeys(TAKES, 0)
    simulate(with_answer_bits(memory_design(1, PORTED), never_takes | forced), bench)


def test_a_network_that_ignores_its_inputs_still_obeys_the_stop_test():
    async def bench(host):
        await host.run(0, 0)
        assert (host.registers, host.passes) == (0, 0)
        await host.run(0, 5)
        assert (host.registers, host.passes, host.halted) == (31, 1, 1)

    ones = dict.fromkeys(range(PLAIN.answer_bits), 1)
    simulate(with_answer_bits(memory_design(0, PLAIN), ones), bench)


def test_initial_contents_reach_every_bank():
    loop = replace(PLAIN, address_bits=13, word_bits=3)
    words = random_words(np.random.default_rng(0), loop)[:7000]
    design = memory_design(0, loop, family="ice40")
    addresses = range(0, loop.cells, 397)

    async def bench(host):
        assert await host.read(addresses) == [*words, *[0] * 1192][::397]

    simulate(replace(design, contents=words), bench)
    assert replace(design, contents=words).fingerprint != design.fingerprint
    with pytest.raises(LoopwireError, match="8 is not an unsigned word of 3 bits"):
        replace(design, contents=[8])
    with pytest.raises(LoopwireError, match="has 8,192 cells"):
        replace(design, contents=[0] * 8193)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"register_bits": 5}, "one token of 5 bits"),
        ({"word_bits": 5}, "layer read0 reads 8 words of 4 bits"),
        ({"port": False}, "decide the answer's 11 bits"),
    ],
)
def test_a_graph_for_another_loop_is_refused(changes, problem):
    loop = MemoryLoop(register_bits=4, address_bits=3, word_bits=4, port=True, limit=8)
    graph = memory_graph(0, port=True)
    with pytest.raises(LoopwireError, match=problem):
        compile_memory(graph, replace(loop, **changes), roomy(0))
    with pytest.raises(LoopwireError, match="only single-bit fields"):
        compile_memory(with_op(graph, "embed", fields=(Field(size=4),)), loop, roomy(0))


def test_a_network_too_large_to_unroll_is_not_sent_to_the_folded_engine(monkeypatch):
    monkeypatch.setattr("loopwire.hdl.unrolled.datapath.MAX_PRODUCTS", 10)
    with pytest.raises(LoopwireError, match="the memory loop has no other engine"):
        design_for(load_model("subleq16"))
