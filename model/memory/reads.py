"""The compiler pass that turns attention over memory into memory reads.

Suppose that a head's keys depend only on the address. Then cell `j` scores the sum of `s[i]` over
the bits `i` that are set in `j`, where `s` is a linear function of the query. The best cell has bit
`i` set where `s[i]` is positive, and leads the second best by the least `abs(s[i])`. The exp table
ends in zeros, so with a large enough lead every other cell weighs nothing, and the head's result
is exactly the best cell's value times a constant share. Such a read is *sharp*. With a smaller
lead it is *blurred*: its result means nothing, and whoever runs the graph must stop.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.memory import MemoryLoop
from loopwire.model.arithmetic import Requantizer
from loopwire.model.fields import Argmax
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import CrossAttention, Embed
from loopwire.model.memory.cells import MemoryOp
from loopwire.model.op import Array, Integers, Shape


@dataclass(frozen=True, kw_only=True, eq=False)
class Read(MemoryOp):
    """What a `CrossAttention` computes while it is sharp. Only `rewrite_reads` makes one.

    `query @ select.T` has a score for each address bit of each head, the lowest bit first. A bit
    is 1 unless its score is negative. The result is `output(rows @ value.T)`, where `rows` holds
    the row of each head's cell, side by side. A head is sharp if all its scores are at least
    `least_lead` away from zero.
    """

    select: Integers
    least_lead: int
    value: Integers
    output: Requantizer

    def shape(self, *inputs: Shape) -> Shape:
        return super().shape(*inputs)._replace(width=len(self.value), bits=self.output.bits)

    def compute(self, *inputs: Array) -> Array:
        return self.trace(*inputs)[self.name]

    def trace(self, *inputs: Array) -> dict[str, Array]:
        """It has each head's `NAME.address`, `NAME.word` and `NAME.lead`, and `NAME.blurred`."""
        query, memory = inputs
        self.require_memory(memory, len(query))
        scores = (query @ self.select.T).reshape(*query.shape[:2], self.heads, self.address_bits)
        addresses = (scores >= 0) @ (1 << np.arange(self.address_bits))
        words = memory[np.arange(len(memory))[:, None, None], addresses]
        rows = self.rows(addresses, words).reshape(*query.shape[:2], self.value.shape[1])
        leads = np.abs(scores).min(-1)
        return {
            f"{self.name}.address": addresses,
            f"{self.name}.word": words,
            f"{self.name}.lead": leads,
            f"{self.name}.blurred": (leads < self.least_lead).any(-1, keepdims=True),
            self.name: self.output.compute(rows @ self.value.T),
        }


def rewrite_reads(graph: Graph) -> Graph:
    """The integer graph with a `Read` for each `CrossAttention`, all of which must qualify."""
    ops = (_as_read(op) if isinstance(op, CrossAttention) else op for op in graph.ops)
    return replace(graph, ops=tuple(ops))


def rewrite_for(graph: Graph, loop: MemoryLoop) -> Graph:
    """`rewrite_reads` of a graph that must fit this loop's registers, memory and answer."""
    graph = rewrite_reads(graph)
    if (graph.positions, graph.token_bits) != (1, loop.register_bits):
        raise LoopwireError(
            f"the memory loop gives the network one token of {loop.register_bits} bits, and this "
            f"one takes {graph.positions} of {graph.token_bits}"
        )
    for read in reads_of(graph):
        if (read.address_bits, read.word_bits) != (loop.address_bits, loop.word_bits):
            raise LoopwireError(
                f"layer {read.name} reads {1 << read.address_bits:,} words of {read.word_bits} "
                f"bits, and the loop has {loop.cells:,} of {loop.word_bits}"
            )
    for op in graph.ops:
        if isinstance(op, Embed | Argmax) and any(field.size != 2 for field in op.fields):
            raise LoopwireError(f"layer {op.name}: the memory loop takes only single-bit fields")
    if sorted(field.shift for field in graph.head.fields) != list(range(loop.answer_bits)):
        raise LoopwireError(f"the network does not decide the answer's {loop.answer_bits} bits")
    return graph


def _as_read(op: CrossAttention) -> Read:
    keys = op.by_head(op.key).astype(np.int64)
    for head, key in enumerate(keys):
        if reason := _obstacle(op, key):
            raise LoopwireError(f"layer {op.name}: head {head} is not a memory read: {reason}")
    lone_share = op.shares(np.zeros(1)).item()
    return Read(
        **op.wiring,
        heads=op.heads,
        address_bits=op.address_bits,
        word_bits=op.word_bits,
        select=_block_diagonal(keys[..., : op.address_bits].swapaxes(1, 2)),
        least_lead=int(np.flatnonzero(op.exp)[-1]) + 1 << op.score_shift,
        value=_block_diagonal(op.by_head(op.value).astype(np.int64) * lone_share),
        output=op.output,
    )


def _obstacle(op: CrossAttention, key: Integers) -> str | None:
    """Why the head with this key matrix does not qualify, if it does not."""
    used = np.count_nonzero(key, axis=0) > 0
    if used[op.address_bits :].any():
        bit = used[op.address_bits :].argmax()
        return f"its keys depend on bit {bit} of the word, and may depend only on the address"
    if not used[: op.address_bits].all():
        return f"its keys ignore bit {used.argmin()} of the address, so two cells always tie"
    if op.exp[-1]:
        return "its exp table does not end in 0, so every cell always has some weight"
    return None


def _block_diagonal(blocks: Integers) -> Integers:
    count, rows, columns = blocks.shape
    spread = np.einsum("hrc,hg->hrgc", blocks, np.eye(count, dtype=np.int64))
    return np.asarray(spread.reshape(count * rows, count * columns))


def reads_of(graph: Graph) -> list[Read]:
    return [op for op in graph.ops if isinstance(op, Read)]


def is_blurred(graph: Graph, values: dict[str, Array]) -> Array:
    """For each state in a trace of a rewritten graph, whether any of its reads is blurred."""
    blurred = np.zeros(len(values[graph.head.name]), bool)
    for op in reads_of(graph):
        blurred |= values[f"{op.name}.blurred"].any((1, 2))
    return blurred


class MemoryAnswers(NamedTuple):
    """Each is `[batch]`. Where `blurred` is set, the token means nothing."""

    tokens: Tokens
    blurred: Array


def answer(graph: Graph, registers: Tokens, memory: Integers) -> MemoryAnswers:
    """One pass of a rewritten graph of one position, for `[batch]` registers."""
    values = graph.trace(registers[:, None], memory)
    return MemoryAnswers(values[graph.head.name][:, 0], is_blurred(graph, values))
