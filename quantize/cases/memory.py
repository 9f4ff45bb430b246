"""Cases for a memory machine, whose weights are whole numbers already."""

from collections.abc import Iterator

import numpy as np

from loopwire.machines.errors import CheckFailed
from loopwire.machines.loop import Tokens
from loopwire.machines.memory import MemoryMachine
from loopwire.machines.memory.snapshots import Snapshot, snapshots
from loopwire.machines.run import INTERPRETER
from loopwire.model.graph import Graph
from loopwire.model.memory.reads import is_blurred, rewrite_reads
from loopwire.model.memory.whole_numbers import BIT_WIDTH, SIGN_STEP, exact_integers
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.quantize.cases.base import SAMPLED_PASSES, Cases, Quantized, Sample
from loopwire.quantize.report import Report

STATES = 512
"""How many states are checked. Each takes milliseconds, as the float model attends to every
cell."""


def _decide(reading: Graph, snapshot: Snapshot) -> tuple[Tokens, Array]:
    """Each state's answer and its smallest margin. The answer is -1 if a read is blurred."""
    values = reading.trace(snapshot.registers[:, None], snapshot.memory[None])
    decided = np.where(is_blurred(reading, values), -1, values[reading.head.name][:, 0])
    return decided, np.abs(values[reading.head.inputs[0]]).min((1, 2))


class MemoryCases(Cases[MemoryMachine]):
    def candidates(self) -> Iterator[Quantized]:
        graph, machine, states = self.graph, self.machine, self.request.get("states") or STATES
        model = Model(machine=machine, float_graph=graph, integer_graph=exact_integers(graph))
        reading, parts = rewrite_reads(model.integer_graph), list[Array]()
        for each in snapshots(machine, self.rng, states):
            self.progress("Checking on fresh states", len(parts) * len(each.registers), states)
            floats = graph.step(each.registers[:, None], each.memory[None])[:, 0]
            parts.append(np.stack([each.answers, floats, *_decide(reading, each)]))
        wanted, in_floats, in_integers, leads = np.hstack(parts)
        right = in_integers == wanted
        if 2 * right.sum() < states:
            raise CheckFailed(
                f"as a {machine.name} machine, the network is wrong on {(~right).sum():,} of "
                f"{states:,} fresh states"
            )
        note = "The weights are whole numbers and the activations are bits, so nothing is rounded."
        report = Report(
            parameters=model.parameters,
            checked=states,
            wrong=int((~right).sum()),
            changed=int((in_integers != in_floats).sum()),
            float_wrong=int((in_floats != wanted).sum()),
            float_tied=0,
            weight_bits=reading.weight_bits,
            activation_bits=BIT_WIDTH,
            residual_bits=max(shape.bits for shape in reading.shapes.values()),
            worst_margin=SIGN_STEP * float(leads[right].min()),
            notes=(note,),
        )
        yield Quantized(model, report)

    def sample(self, integers: Graph, rng: np.random.Generator) -> Sample:
        reading, margins = rewrite_reads(integers), []
        for each in snapshots(self.machine, rng, SAMPLED_PASSES):
            decided, leads = _decide(reading, each)
            margins.append(np.where(decided == each.answers, leads, -np.maximum(leads, 1)))
        return Sample(what="random states", judge=INTERPRETER, margins=np.concatenate(margins))
