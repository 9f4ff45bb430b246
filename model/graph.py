"""A flat list of ops from tokens to tokens, and its interpreter."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from loopwire.machines.encoder.loop import Batch, StreamLoop
from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.model import float_ops, integer_ops
from loopwire.model.arithmetic import limits, signed_bits
from loopwire.model.fields import MAX_TOKEN_BITS, Argmax
from loopwire.model.heads import Heads
from loopwire.model.memory.cells import MemoryOp
from loopwire.model.op import MEMORY, TOKENS, Array, Integers, Op, Shape, require

MAX_OPS = 4096
MAX_POSITIONS = 4096
MAX_WIDTH = 1 << 16

_BATCH_ELEMENTS = 1 << 19
"""The size of a batch's widest value: large enough to hide the overhead of NumPy calls."""

_BLAS = ThreadpoolController()

_HEAP_BYTES = 1 << 24

_Input = float_ops.Input | integer_ops.Input

Part = TypeVar("Part")
Result = TypeVar("Result")


@contextmanager
def on_one_core() -> Iterator[None]:
    """For many small NumPy calls: each stays on the thread that makes it."""
    # After freeing a block this large, glibc keeps smaller ones instead of returning them to
    # the kernel. Faulting each temporary's pages in again would take a third of the time.
    np.empty(_HEAP_BYTES, np.uint8)
    with _BLAS.limit(limits=1, user_api="blas"):
        yield


def on_all_cores(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """The result of `work` on each part, in order. It does not depend on the number of cores."""
    with on_one_core(), ThreadPoolExecutor(os.cpu_count()) as pool:
        # A program runs one state at a time, and should not start a thread for each.
        return list(pool.map(work, parts) if len(parts) > 1 else map(work, parts))


def _inputs(tokens: Tokens, memory: Integers | None) -> dict[str, Array]:
    return {TOKENS: tokens} if memory is None else {TOKENS: tokens, MEMORY: memory}


def _is_float(op: Op) -> bool:
    return type(op).__module__ == float_ops.__name__


@dataclass(frozen=True, kw_only=True, eq=False)
class Graph:
    """Ops in an order in which they can run, all float or all integer, ending in an argmax.

    A graph with cross-attention has a second input, which its methods take as `memory`. Its
    answers may be wider than the tokens of its vocabulary.
    """

    positions: int
    vocabulary: int
    ops: tuple[Op, ...]

    def __post_init__(self) -> None:
        if not (0 < len(self.ops) <= MAX_OPS and 0 < self.positions <= MAX_POSITIONS):
            raise LoopwireError(
                f"a graph has 1 to {MAX_OPS} ops and 1 to {MAX_POSITIONS} positions, "
                f"not {len(self.ops)} and {self.positions}"
            )
        self.shapes  # noqa: B018 (inferring them checks every op)

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        shapes = {TOKENS: Shape(self.positions, 1)}
        if self.has_memory:
            shapes[MEMORY] = shapes[TOKENS]
        for op in self.ops:
            try:
                shapes[op.name] = self._check(op, shapes)
            except ValueError as error:
                raise LoopwireError(f"layer {op.name}: {error}") from error
        return shapes

    def _check(self, op: Op, known: dict[str, Shape]) -> Shape:
        last = op is self.ops[-1]
        require(op.name not in known, "the name is taken")
        require(isinstance(op, Argmax) == last, "a graph has one argmax, at its end")
        require(last or self.uses[op.name], "nothing uses it")
        alike = _is_float(op) == _is_float(self.ops[0])
        require(last or alike, "the graph mixes float and integer ops")
        embeds = isinstance(op, float_ops.Embed | integer_ops.Embed | _Input)
        if isinstance(op, _Input):
            readers = {type(reader) for reader in self.readers(op.name)}
            require(readers <= {float_ops.Linear, integer_ops.Linear}, "only a matrix can read it")
        for index, name in enumerate(op.inputs):
            require(name in known, f"its input {name} is not computed before it")
            require((name == TOKENS) == embeds, "embeddings, and only they, read the tokens")
            if name == MEMORY and name not in self.by_name:
                require(isinstance(op, MemoryOp) and index, "only cross-attention reads the memory")
        shape = op.shape(*(known[name] for name in op.inputs))
        require(shape.width <= MAX_WIDTH, f"it is wider than {MAX_WIDTH}")
        if isinstance(op, float_ops.Embed | integer_ops.Embed | Argmax) and not self.has_memory:
            narrow = all(field.mask >> MAX_TOKEN_BITS == 0 for field in op.fields)
            require(narrow, f"tokens are limited to {MAX_TOKEN_BITS} bits")
        if isinstance(op, Argmax) and op.fields and not self.has_memory:
            highest = sum(field.codes[-1] for field in op.fields)
            require(highest < self.vocabulary, f"token {highest} is outside the vocabulary")
        return shape

    @cached_property
    def has_memory(self) -> bool:
        return any(isinstance(op, MemoryOp) for op in self.ops)

    @property
    def token_bits(self) -> int:
        return max(1, (self.vocabulary - 1).bit_length())

    @property
    def input_limit(self) -> int:
        """The integer that stands for an input of 1. It is 0 if no input is rounded."""
        bits = (op.bits for op in self.ops if isinstance(op, integer_ops.Input))
        return limits(next(bits, 1))[1]

    @property
    def weight_bits(self) -> int:
        """The bits of an integer graph's widest weight."""
        weights = (op.weight for op in self.ops if isinstance(op, integer_ops.Linear))
        return max(2, *map(signed_bits, weights))

    @property
    def head(self) -> Argmax:
        head = self.ops[-1]
        assert isinstance(head, Argmax)
        return head

    @cached_property
    def uses(self) -> Counter[str]:
        """How often each value is read."""
        return Counter(name for op in self.ops for name in op.inputs)

    @cached_property
    def by_name(self) -> dict[str, Op]:
        return {op.name: op for op in self.ops}

    @cached_property
    def _last_readers(self) -> dict[str, int]:
        return {name: index for index, op in enumerate(self.ops) for name in op.inputs}

    def read_after(self, index: int, values: dict[str, Result]) -> dict[str, Result]:
        """Those of the values that an op after `ops[index]` still reads."""
        last = self._last_readers
        return {name: value for name, value in values.items() if last.get(name, -1) > index}

    def readers(self, name: str) -> list[Op]:
        return [op for op in self.ops if name in op.inputs]

    @cached_property
    def rows(self) -> dict[str, int]:
        """How many of each value's last rows the result depends on. No others are computed."""
        rows = {self.head.name: 1 if self.head.last_only else self.positions}
        for op in reversed(self.ops):
            for name, needed in zip(op.inputs, self._input_rows(op, rows[op.name]), strict=True):
                rows[name] = max(rows.get(name, 0), needed)
        return rows

    def _input_rows(self, op: Op, rows: int) -> list[int]:
        if isinstance(op, Heads):
            return [rows, self.positions, self.positions]
        return [rows] * len(op.inputs)

    def input_rows(self, op: Op) -> list[int]:
        """How many of the last rows of each input `op` reads."""
        return self._input_rows(op, self.rows[op.name])

    def arguments(self, op: Op, values: dict[str, Array]) -> list[Array]:
        """The arguments of `op`, taken from the values before it and cut to the rows that it
        needs."""
        if isinstance(op, MemoryOp):
            if MEMORY not in values:
                raise LoopwireError(f"layer {op.name} attends to a memory, and none was given")
            return [values[op.inputs[0]][:, -self.rows[op.name] :], values[MEMORY]]
        rows = self.input_rows(op)
        return [values[name][:, -count:] for name, count in zip(op.inputs, rows, strict=True)]

    def trace(self, tokens: Tokens, memory: Integers | None = None) -> dict[str, Array]:
        """Every value, by name, for one batch of `[batch, positions]` tokens."""
        values = _inputs(tokens, memory)
        for op in self.ops:
            values |= op.trace(*self.arguments(op, values))
        return values

    def inputs_of(self, op: Op, tokens: Tokens, memory: Integers | None = None) -> list[Array]:
        """The arguments of `op`, by running the ops before it on one batch, on the calling
        thread."""
        values = _inputs(tokens, memory)
        for index, earlier in enumerate(self.ops[: self.ops.index(op)]):
            values[earlier.name] = earlier.compute(*self.arguments(earlier, values))
            values = self.read_after(index, values)
        return self.arguments(op, values)

    def batch_logits(self, tokens: Tokens, memory: Integers | None = None) -> Array:
        """`logits` of one batch, on the calling thread."""
        return self.inputs_of(self.head, tokens, memory)[0]

    def batch_size(self, *, traced: bool = False) -> int:
        """How many states go in one batch. Work that is `traced` keeps all values, and so gets
        fewer."""
        widths = [self.positions, *(shape.width for shape in self.shapes.values())]
        return max(1, _BATCH_ELEMENTS // (self.positions * (sum if traced else max)(widths)))

    def batches(
        self, work: Callable[[Tokens], Result], tokens: Tokens, *, traced: bool = False
    ) -> list[Result]:
        """The result of `work` on each batch of the tokens, in order."""
        size = self.batch_size(traced=traced)
        return on_all_cores(work, [tokens[at : at + size] for at in range(0, len(tokens), size)])

    def logits(self, tokens: Tokens, memory: Integers | None = None) -> Array:
        """What the argmax decides from, as `[batch, rows, columns]`."""
        if memory is not None:
            return self.batch_logits(tokens, memory)
        return np.concatenate(self.batches(self.batch_logits, tokens))

    def inputs(self, loop: StreamLoop, batch: Batch) -> Array:
        """An encoder's inputs with the blank rows of its class tokens, as `trace` takes them."""
        blanks = loop.leading, self.positions - loop.leading - loop.rows
        rows = np.pad(batch.rows, [(0, 0), blanks, (0, 0)])
        return rows[..., 0] if loop.takes_ids else rows

    def with_length(self, loop: StreamLoop, length: int) -> "Graph":
        """The graph for an encoder's inputs of `length` rows. Its attention masks the padding."""
        if length == loop.rows:
            return self
        keys = loop.leading + length
        ops = (replace(op, keys=keys) if isinstance(op, Heads) else op for op in self.ops)
        return replace(self, ops=tuple(ops))

    def by_length(self, loop: StreamLoop, batch: Batch) -> Iterator[tuple["Graph", Array, Array]]:
        """For each length in a batch: its graph, the inputs for that, and their indices."""
        for length in np.unique(batch.lengths).tolist():
            places = np.flatnonzero(batch.lengths == length)
            yield self.with_length(loop, length), self.inputs(loop, batch.part(places)), places

    def scores(self, loop: StreamLoop, batch: Batch) -> Array:
        """An encoder's outputs, as `[count, rows, columns]`."""
        kind = np.float32 if _is_float(self.ops[0]) else np.int64
        scores = np.empty((len(batch.rows), loop.output_rows, loop.outputs), kind)
        for graph, inputs, places in self.by_length(loop, batch):
            scores[places] = np.concatenate(graph.batches(graph.batch_logits, inputs))
        return scores

    def step(self, tokens: Tokens, memory: Integers | None = None) -> Tokens:
        """One forward pass: the tokens, with each decided position replaced."""

        def decide(part: Tokens) -> Tokens:
            return self.head.compute(self.batch_logits(part, memory))

        decided = self.batches(decide, tokens) if memory is None else [decide(tokens)]
        if not decided:
            return tokens.copy()
        kept = tokens[:, : self.positions - self.rows[self.head.name]]
        return np.concatenate([kept, np.concatenate(decided)], axis=1)

    def margins(self, tokens: Tokens, successors: Tokens) -> Array:
        """For each state, the smallest margin of the right tokens, `successors`, at any
        position."""

        def work(both: Tokens) -> Array:
            logits = self.batch_logits(both[:, 0])
            return np.asarray(self.head.verdicts(logits, both[:, 1, -logits.shape[1] :]).min(1))

        return np.concatenate(self.batches(work, np.stack([tokens, successors], axis=1)))

    def usual_margin(self, tokens: Tokens) -> float:
        """The median margin of an integer graph's own decisions, in units of its logits."""
        logits = self.logits(tokens)
        return max(1.0, float(np.median(self.head.margins(logits, self.head.compute(logits)))))
