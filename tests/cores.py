"""Cores for arbitrary graphs, at array shapes that the tests choose."""

from dataclasses import replace

import numpy as np

from loopwire.hdl.families import find_family
from loopwire.hdl.loops.state.design import StateDesign
from loopwire.hdl.plan.layout import ArrayShape
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.plan.workload import Options, workload
from loopwire.hdl.sizing import size_engine
from loopwire.hdl.target import Target
from loopwire.sim.cocotb.simulation import watch
from loopwire.sim.loops import simulation_of
from loopwire.sim.rtl.core import SimulatedCore
from tests.graphs import random_tokens


def roomy(multipliers, family="ecp5"):
    return Target(family=find_family(family), multipliers=multipliers, block_rams=10**6, luts=10**9)


def sized_design(graph, multipliers, guards=()):
    target = roomy(multipliers)
    return StateDesign(graph=graph, guards=guards, plan=size_engine(graph, target), target=target)


def shaped_design(
    graph,
    lanes,
    depth,
    *,
    streamed=False,
    family="ecp5",
    guards=(),
    in_logic=False,
    paired=False,
    overlap=False,
):
    target = roomy(4096, family)
    plan = Plan(
        work=workload(graph, Options(streamed=streamed, overlap=overlap)),
        shape=ArrayShape(lanes=lanes, depth=depth << paired, paired=paired),
        family=target.family,
        in_logic=("array",) * in_logic,
    )
    return StateDesign(graph=graph, guards=guards, plan=plan, target=target)


def core_circuit(design):
    return simulation_of(design.loop, "core").circuit(design)


def drive_core(design, pins):
    return simulation_of(design.loop, "core")(design, pins)


def watch_tampered(design, verilog, simulator):
    """The design's bench, around other Verilog."""
    assert verilog != design.verilog
    circuit = replace(core_circuit(design), key=verilog, verilog=lambda: verilog)
    return watch(design, circuit=circuit, simulator=simulator)


def assert_follows_the_graph(design, pins, states=2):
    """Random and extreme states, each for two passes on end, one run after another."""
    core, graph = SimulatedCore(design, pins), design.graph
    extremes = np.array([[0], [graph.vocabulary - 1]]).repeat(graph.positions, axis=1)
    for state in np.concatenate([random_tokens(graph, states), extremes]):
        outcome = core.advance(state, 2)
        assert outcome.tokens.tolist() == graph.step(graph.step(state[None]))[0].tolist()
        assert outcome.passes == 2
        if not design.streamed:
            assert outcome.cycles == 2 * design.cycles_per_pass
