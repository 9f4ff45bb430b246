"""Small random decoders, their cores, and what they must generate."""

from dataclasses import replace

import numpy as np

from loopwire.hdl.append.design import AppendDesign
from loopwire.hdl.plan.layout import ArrayShape
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.sizing import workload
from loopwire.machines.text import Text
from loopwire.model.decoding import Decoding
from loopwire.model.model import Model
from loopwire.model.sampling import GREEDY, TEMPERATURE_FRACTION_BITS, Sampling
from loopwire.sim.append_backend import padded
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


def shaped_decoder(graph, lanes, depth, *, streamed=False, overlap=False, family="ecp5", **logic):
    target = roomy(4096, family)
    work = workload(graph, streamed=streamed, overlap=overlap, appends=True)
    plan = Plan(work=work, shape=ArrayShape(lanes=lanes, depth=depth), family=target.family)
    return AppendDesign(graph=graph, plan=replace(plan, **logic), target=target)


def warm(graph, seed):
    """Noise about as large as the logits, so that both decide the tokens."""
    bits = graph.shapes[graph.head.inputs[0]].bits
    return Sampling(temperature=(1 << bits - 3 + TEMPERATURE_FRACTION_BITS) - 1, seed=seed)


def generated(graph, prompt, count, sampling=GREEDY):
    """With no cache: the whole graph runs for each token."""
    context = list(prompt)
    while len(context) < min(graph.positions, len(prompt) + count):
        position = len(context) - 1
        logits = graph.logits(padded(graph, np.array(context))[None])[0, position]
        context.append(int(sampling.choose(graph.head, logits, position)))
    return context[len(prompt) :]


def assert_decodes(design, backend):
    """To a full context with noise, and then greedily over the cache that this left."""
    graph = design.graph
    for prompt, count, sampling in (
        ([graph.vocabulary - 1], graph.positions, warm(graph, 0xDEADBEEF)),
        ([0, 1][: graph.positions - 1], 1, GREEDY),
    ):
        outcome = backend.decode(np.array(prompt), count, sampling=sampling)
        assert outcome.tokens.tolist() == generated(graph, prompt, count, sampling)
        assert outcome.passes == len(prompt) - 1 + len(outcome.tokens)
        assert outcome.full == (outcome.passes == graph.positions - 1)
        if not design.streamed:
            assert outcome.cycles == outcome.passes * design.cycles_per_pass
