"""The loop with PENCIL against `Pencil.reduce`, around an engine that answers from a script."""

from types import SimpleNamespace

import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from hypothesis import example, given, settings
from hypothesis import strategies as st

from loopwire.hdl.core import Core
from loopwire.hdl.families import find_family
from loopwire.hdl.loops.append.pencil_loop import PencilCircuit
from loopwire.hdl.units.memory import MemoryShape
from loopwire.machines.pencil.loop import Pencil

CALL, ARROW, RET, HALT, A, B = range(6)
PENCIL = Pencil(call=CALL, arrow=ARROW, ret=RET)
BITS = 3


class ScriptedEngine(wiring.Component):
    def __init__(self, positions):
        def ram(depth, width):
            return MemoryShape(family=find_family("ecp5"), depth=depth, width=width)

        work = SimpleNamespace(positions=positions, token_bits=BITS)
        self.schedule = SimpleNamespace(plan=SimpleNamespace(work=work, ram=ram))
        ports = {"start": In(1), "position": In(range(positions)), "read_token": In(BITS)}
        super().__init__(ports | {"done": Out(1), "write_token": Out(BITS)})

    def elaborate(self, platform):
        m, started = Module(), Signal()
        m.d.sync += [started.eq(self.start), self.done.eq(started)]
        return m


def expected(positions, prompt, script):
    """Each pass's position, token and answer; the context; and the flags."""
    context, position, passes, script = list(prompt), 0, [], list(script)
    halted = malformed = False
    while script and len(context) < positions and not (halted or malformed):
        appends = position + 1 == len(context)
        # What the engine says of a token that is not the newest must have no effect.
        answer = script.pop(0) if appends else (RET, HALT)[position % 2]
        passes.append((position, context[position], answer))
        position += 1
        if appends:
            context.append(answer)
            halted = answer == HALT
            try:
                position = PENCIL.reduce(context) if answer == RET else position
            except ValueError:
                malformed = True
    return passes, context, (halted, len(context) == positions, malformed)


@pytest.fixture(scope="module", params=[16, 37], ids=["LUT RAM", "block RAM"])
def check(request):
    positions, case = request.param, {}
    engine = ScriptedEngine(positions)
    loop = PencilCircuit(engine, PENCIL, HALT)

    async def drive(ctx):
        passes, context, flags = expected(positions, case["prompt"], case["script"])
        for address, token in enumerate(case["prompt"]):
            ctx.set(loop.token_addr, address)
            ctx.set(loop.token_in, token)
            ctx.set(loop.token_we, 1)
            await ctx.tick()
        ctx.set(loop.token_we, 0)
        ctx.set(loop.max_passes, len(passes) + 9 * any(flags))
        ctx.set(loop.start, 1)
        await ctx.tick()
        ctx.set(loop.start, 0)
        for position, token, answer in passes:
            await ctx.tick().until(engine.start | ~loop.busy)
            assert (ctx.get(engine.position), ctx.get(engine.read_token)) == (position, token)
            ctx.set(engine.write_token, answer)
        await ctx.tick().until(~loop.busy)
        assert ctx.get(loop.passes) == len(passes)
        assert tuple(ctx.get(flag) for flag in (loop.halted, loop.full, loop.malformed)) == flags
        assert ctx.get(loop.length) == len(context)
        for address, token in enumerate(context):
            ctx.set(loop.token_addr, address)
            await ctx.tick().repeat(Core.read_clocks)
            assert ctx.get(loop.token_out) == token

    simulator = Simulator(loop)
    simulator.add_clock(1e-8)
    simulator.add_testbench(drive)

    def run(prompt, script):
        case.update(prompt=prompt, script=script)
        if "used" in case:
            simulator.reset()
        case["used"] = True
        simulator.run()

    return run


def tokens(*choices, most, least=0):
    return st.lists(st.sampled_from(choices), min_size=least, max_size=most)


STEPS = st.tuples(tokens(A, B, CALL, most=2), tokens(A, B, CALL, CALL, ARROW, most=4)).map(
    lambda step: [*step[0], ARROW, *step[1], RET]
)


@settings(max_examples=40)
@given(tokens(CALL, CALL, A, B, ARROW, RET, HALT, least=1, most=8), st.lists(STEPS, max_size=4))
@example([A, CALL, A, B], [[ARROW, CALL, A, A, B, RET]])  # Cached up to the first difference.
@example([A, CALL, A, B], [[ARROW, CALL, A, B, RET]])  # All shared: the last token is fed again.
@example([A, CALL], [[ARROW, RET]])  # No result.
@example([CALL], [[ARROW, B, RET]])  # Nothing cached.
@example([A, CALL, *[B] * 10], [[A, ARROW, A, RET]])  # `ret` takes the last place.
def test_steps_are_reduced_as_pencil_does(check, prompt, steps):
    check(prompt, [*(token for step in steps for token in step), A, HALT])


@settings(max_examples=25)
@given(tokens(CALL, ARROW, A, least=1, most=14), tokens(CALL, ARROW, RET, A, A, most=30))
@example([CALL, A], [RET, A])  # No arrow.
@example([ARROW, CALL], [RET, A])  # No call before it.
@example([CALL, A], [ARROW, RET, A])  # Nothing would be left.
@example([A] * 15, [RET, A])
@example([A] * 15, [HALT, A])
@example([A] * 14, [A] * 30)
def test_any_tokens_end_as_they_should(check, prompt, script):
    check(prompt, script)
