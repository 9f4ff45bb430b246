"""Small random decoders, their cores, and what they must generate."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from loopwire.hdl.loops.append.design import AppendDesign, PencilDesign
from loopwire.hdl.plan.layout import ArrayShape
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.plan.workload import Options, workload
from loopwire.machines.pencil.loop import Pencil
from loopwire.machines.text.machine import Text
from loopwire.machines.text.referee import padded
from loopwire.model.decoding import Decoding
from loopwire.model.model import Model
from loopwire.model.sampling import GREEDY, TEMPERATURE_FRACTION_BITS, Sampling
from loopwire.sim.cpu.context import PencilNetwork
from tests.cores import roomy
from tests.graphs import FIELDS, random_float_graph, random_integer_graph

SMALL = {"positions": 5, "width": 5, "hidden": 6, "layers": 1, "heads": 2, "head_width": 2}
DECODER = {"causal": True, "last_only": False, "fields": FIELDS["whole"]}


def random_decoder(seed, **options):
    return random_integer_graph(seed, **DECODER | options)


def text_model(seed, **options):
    graph = random_decoder(seed, weight_bits=6, activation_bits=7, **options)
    return Model(
        machine=Text(graph.positions, graph.vocabulary),
        float_graph=random_float_graph(seed, **DECODER | options),
        integer_graph=graph,
        decoding=Decoding(logit_step=1.0, logit_error=1.0),
    )


def shaped_decoder(
    graph, lanes, depth, *, streamed=False, overlap=False, family="ecp5", paired=False, **logic
):
    target = roomy(4096, family)
    work = workload(graph, Options(appends=True, samples=True, streamed=streamed, overlap=overlap))
    shape = ArrayShape(lanes=lanes, depth=depth << paired, paired=paired)
    plan = Plan(work=work, shape=shape, family=target.family)
    return AppendDesign(graph=graph, plan=replace(plan, **logic), target=target)


def pencil_design(graph, lanes, depth, *, streamed=False, block_cells=0, paired=False):
    """With a prompt, and markers that make the graph reduce it and go on for a while."""
    target = roomy(4096)
    plan = Plan(
        work=workload(
            graph, Options(appends=True, compact=True, streamed=streamed, overlap=not streamed)
        ),
        shape=ArrayShape(lanes=lanes, depth=depth << paired, paired=paired),
        family=replace(target.family, block_cells=block_cells),
    )
    rng = np.random.default_rng(0)
    for _ in range(200):
        call, arrow, stop, other = rng.choice(graph.vocabulary, 4, replace=False).tolist()
        prompt = [call, other, arrow, other, call, other, stop, arrow, call, stop]
        first, ret = generated(graph, prompt, 2)
        if first != ret and not {first, ret} & {call, arrow, stop}:
            markers = {"pencil": Pencil(call=call, arrow=arrow, ret=ret), "stop_token": stop}
            return PencilDesign(graph=graph, plan=plan, target=target, **markers), np.array(prompt)
    raise AssertionError("the graph always gives the same token")


def network_of(design):
    machine = SimpleNamespace(loop=design.loop)
    return PencilNetwork(SimpleNamespace(machine=machine, integer_graph=design.graph))


def ending(outcome):
    return outcome.tokens.tolist(), outcome.passes, outcome.halted, outcome.flags


def assert_reduces(design, prompt, backend):
    """In stretches that end in the prompt, at the reduction and after it, as the integer model."""
    network, context = network_of(design), prompt
    for passes in (3, len(prompt) - 2, 4):
        outcome, right = backend.advance(context, passes), network.advance(context, passes)
        assert ending(outcome) == ending(right)
        if outcome.trail is not None:
            assert outcome.trail.tolist() == right.trail.tolist()
        if not design.streamed:
            reduces = design.pencil.ret in right.trail
            least, most = (outcome.passes * design.cycles_at(n) for n in (0, design.capacity - 1))
            assert least < outcome.cycles if reduces else least <= outcome.cycles <= most
        context = outcome.tokens


def warm(graph, seed):
    """Noise about as large as the logits, so that both decide the tokens."""
    bits = graph.shapes[graph.head.inputs[0]].bits
    return Sampling(temperature=(1 << bits - 3 + TEMPERATURE_FRACTION_BITS) - 1, seed=seed)


def generated(graph, prompt, count, sampling=GREEDY):
    """With no cache: the whole graph runs for each token."""
    context = list(prompt)
    while len(context) < min(graph.positions, len(prompt) + count):
        position = len(context) - 1
        logits = graph.logits(padded(np.array(context), graph.positions)[None])[0, position]
        context.append(int(sampling.choose(graph.head, logits, position)))
    return context[len(prompt) :]


def settings_of(stop=None, sampling=GREEDY):
    stopping = {"stop_token": stop or 0, "stop_token_en": int(stop is not None)}
    return stopping | {"temperature": sampling.temperature, "seed": sampling.seed}


def decode(backend, prompt, count, *, stop=None, sampling=GREEDY):
    """A run from an empty cache for so many tokens, with only those as its outcome's."""
    backend.forget()
    passes = len(prompt) - 1 + count if count else 0
    outcome = backend.advance(prompt, passes, **settings_of(stop, sampling))
    return replace(outcome, tokens=outcome.tokens[len(prompt) :])


def assert_decodes(design, backend):
    """To a full context with noise, and then greedily over the cache that this left."""
    graph = design.graph
    for prompt, count, sampling in (
        ([graph.vocabulary - 1], graph.positions, warm(graph, 0xDEADBEEF)),
        ([0, 1][: graph.positions - 1], 1, GREEDY),
    ):
        outcome = decode(backend, prompt, count, sampling=sampling)
        assert outcome.tokens.tolist() == generated(graph, prompt, count, sampling)
        assert outcome.passes == len(prompt) - 1 + len(outcome.tokens)
        assert outcome.full == (outcome.passes == graph.positions - 1)
        if not design.streamed:
            assert outcome.cycles == sum(map(design.cycles_at, range(outcome.passes)))
