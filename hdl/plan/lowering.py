"""Turns an integer graph into a list of jobs."""

from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np

from loopwire.hdl.plan.jobs import LEFT_ROLES, Job, Product, Role, Segments, Tensor
from loopwire.hdl.plan.waves import in_halves, in_waves
from loopwire.model.arithmetic import Requantizer
from loopwire.model.fields import Argmax, Field, spans
from loopwire.model.graph import Graph
from loopwire.model.integer_ops import (
    Add,
    Attention,
    Embed,
    Input,
    Linear,
    Multiply,
    Norm,
    Rotate,
    Table,
)
from loopwire.model.op import Integers, Op, unsupported


def lower(
    graph: Graph, *, fuse_products: bool, overlap: bool = False, appends: bool = False
) -> list[Job]:
    """The graph's jobs, in the order in which they run.

    `fuse_products` says that a product finishes one row before it starts the next, so that a norm
    can follow it in the same job. That is false if the weights are streamed. `overlap` and
    `appends` are as in `Options`.
    """
    embeds = [op for op in graph.ops if isinstance(op, Embed)]
    one_hot = all(op.fields == (Field(size=graph.vocabulary),) for op in embeds)
    # Streamed weights all pass by in any case, so looking up one token's would save nothing.
    lowering = _Lowering(graph, overlap, picks=appends and fuse_products and one_hot)
    for op in graph.ops:
        lowering.add(op)
    jobs = _fuse_row_ops(lowering.jobs, fuse_products, appends)
    return in_waves([replace(job, rows=1) for job in jobs]) if appends else in_halves(jobs)


def field_segments(head: Argmax) -> Segments:
    """The logits of each field of the token as a segment. Adjacent one-bit fields share one."""
    segments: list[Integers] = []
    for is_bit, run in groupby(spans(head.fields), key=lambda span: span[0].size == 2):
        columns = [np.arange(span.start, span.stop) for _, span in run]
        segments += [np.concatenate(columns)] if is_bit else columns
    return tuple(segments)


class _Lowering:
    """Makes jobs from the ops, which are added in the graph's order.

    The job of a value with only one reader stays `open`, which means that it is not yet in `jobs`.
    The reader can then add a stage to it, or have it compute only some columns, and the value need
    not be stored.
    """

    def __init__(self, graph: Graph, overlap: bool, *, picks: bool) -> None:
        self.graph, self.overlap, self.picks = graph, overlap, picks
        self.jobs: list[Job] = []
        self.open: dict[str, Job] = {}
        self.rotations: dict[str, Rotate] = {}
        self.tensors: dict[str, Tensor] = {}

    def add(self, op: Op) -> None:
        match op:
            case Input():
                return
            case Linear():
                is_first = isinstance(self.graph.by_name.get(op.inputs[0]), Input | None)
                left = op if is_first else self.stored(op.inputs[0])
                picks = self.picks and left is op
                product = Product(
                    left=left, right=op.weight, requantizer=op.output, picks=picks, op=op.name
                )
                self.open[op.name] = replace(self.blank(op.name), product=product)
            case Add() | Multiply():
                side, main = sorted(op.inputs, key=self.is_bare_product)
                stored = self.plain(side)
                first = self.piece(main, self.whole(main)).product
                self.open[op.name] = replace(
                    self.blank(op.name), product=first, side=stored, combine=op
                )
            case Table():
                (source,) = op.inputs
                extendable = source in self.open and self.open[source].table is None
                job = self.open[source] if extendable else self.load(self.plain(source), op)
                bits = self.graph.shapes[op.name].bits
                self.open[op.name] = replace(job, value=op.name, bits=bits, table=op)
            case Rotate():
                self.rotations[op.name] = op
            case Norm():
                result = self.normalized(op, op.name, self.whole(op.name))
                job = self.load(self.plain(op.inputs[0]), op)
                self.jobs.append(replace(job, row_op=op, row_result=result))
                self.tensors[op.name] = result
            case Attention():
                self.attend(op)
            case Argmax():
                logits = self.emit(
                    self.piece(op.inputs[0], field_segments(op) or self.whole(op.name))
                )
                self.jobs.append(replace(self.load(logits, op), row_op=op))
            case _:
                raise unsupported(op, "the folded engine")
        if self.graph.uses[op.name] > 1:
            self.stored(op.name)

    def whole(self, name: str) -> Segments:
        return (np.arange(self.graph.shapes[name].width),)

    def blank(self, name: str) -> Job:
        """A job of the value's size, with no stage yet."""
        bits, rows = self.graph.shapes[name].bits, self.graph.rows[name]
        return Job(value=name, segments=self.whole(name), bits=bits, rows=rows)

    def normalized(self, op: Norm | Attention, value: str, segments: Segments) -> Tensor:
        role = Role.NORMALIZED if self.overlap else Role.INPUTS
        return Tensor(value=value, segments=segments, bits=op.divider.bits, left_role=role)

    def load(self, tensor: Tensor, reader: Op) -> Job:
        """A job that passes a stored tensor to the later stages, without using the array."""
        job = self.blank(tensor.value)
        return replace(
            job, segments=tensor.segments, rows=self.graph.rows[reader.name], side=tensor
        )

    def emit(self, job: Job) -> Tensor:
        """Closes the job, and returns the tensor in which it stores its result."""
        result = Tensor(value=job.value, segments=job.segments, bits=job.bits)
        self.jobs.append(replace(job, result=result))
        return result

    def is_bare_product(self, name: str) -> bool:
        """Whether the value is an open job that has a product and no later stage."""
        job = self.open.get(name)
        return job is not None and job.side is None and job.table is None

    def stored(self, name: str) -> Tensor:
        """The whole value as a stored tensor, in whatever segments it was computed."""
        if name in self.rotations:
            self.open[name] = self.rotate(self.rotations.pop(name), self.whole(name))
        if name in self.open:
            self.tensors[name] = self.emit(self.open.pop(name))
        return self.tensors[name]

    def plain(self, name: str) -> Tensor:
        """The whole value as a stored tensor of one segment. That may take a copy."""
        if len(self.stored(name).segments) > 1:
            self.tensors[name] = self.emit(self.piece(name, self.whole(name)))
        return self.tensors[name]

    def piece(self, name: str, segments: Segments) -> Job:
        """A job that is only a product, and computes these columns of the value.

        It is part of the value's own product if that is still open. Otherwise it copies the stored
        value, by multiplying it with an identity matrix.
        """
        if self.is_bare_product(name):
            return replace(self.open[name], segments=segments)
        source = self.stored(name)
        (columns,) = self.whole(name)
        unchanged = Requantizer(
            bias=0 * columns, pre_shift=0, scale=0 * columns + 2, shift=1, bits=source.bits
        )
        copy = _selection(source, columns, unchanged)
        return replace(self.blank(name), segments=segments, product=copy)

    def rotate(self, op: Rotate, segments: Segments) -> Job:
        """A rotary embedding, as `x[partner] * sin` in one job and `x * cos` plus that in
        another."""
        columns = np.concatenate(segments)
        needed = (np.union1d(columns, op.partner[columns]),)
        (name,) = op.inputs
        sliced = self.is_bare_product(name)
        source = self.emit(self.piece(name, needed)) if sliced else self.stored(name)
        job = replace(self.blank(op.name), segments=segments)
        swapped = _selection(source, op.partner, op.sin)
        across = self.emit(replace(job, value=f"{op.name}.sin", bits=op.sin.bits, product=swapped))
        return replace(
            job,
            product=_selection(source, np.arange(len(op.partner)), op.cos),
            side=across,
            combine=Add(name=op.name, inputs=(), bits=op.bits, shift=op.shift),
        )

    def head(self, name: str, index: int, count: int) -> Tensor:
        """The columns of one of `count` heads of the value, as a tensor of their own."""
        segments = (np.split(self.whole(name)[0], count)[index],)
        if name in self.rotations:
            return self.emit(self.rotate(self.rotations[name], segments))
        return self.emit(self.piece(name, segments))

    def attend(self, op: Attention) -> None:
        """Goes head by head, so that only one head's keys, values and softmax are stored at
        once."""
        query, key, value = op.inputs
        positions, sharing = self.graph.positions, op.heads // op.kv_heads
        job = self.blank(op.name)
        result = Tensor(
            value=op.name, segments=tuple(np.split(job.segments[0], op.heads)), bits=job.bits
        )
        per_key = replace(
            op.scores,
            bias=op.scores.bias.repeat(positions),
            scale=op.scores.scale.repeat(positions),
        )
        for head in range(op.heads):
            if head % sharing == 0:
                keys = self.head(key, head // sharing, op.kv_heads)
                if self.overlap:
                    values = self.head(value, head // sharing, op.kv_heads)
            queries = self.head(query, head, op.heads)
            columns = (np.arange(positions) + head * positions,)
            shares = self.normalized(op, f"{op.name}.softmax", columns)
            scores = Product(
                left=queries, right=keys, right_role=Role.KEYS, requantizer=per_key, op=op.name
            )
            self.jobs.append(
                replace(
                    job,
                    segments=columns,
                    bits=op.scores.bits,
                    product=scores,
                    row_op=op,
                    row_result=shares,
                )
            )
            # Computed after the scores, the values fill the wait for the softmax, and can reuse the
            # keys' memory.
            if head % sharing == 0 and not self.overlap:
                values = self.head(value, head // sharing, op.kv_heads)
            mix = Product(
                left=shares, right=values, right_role=Role.VALUES, requantizer=op.output, op=op.name
            )
            part = (result.segments[head],)
            self.jobs.append(
                replace(job, segments=part, product=mix, result=result, first_segment=head)
            )
        self.tensors[op.name] = result


def _selection(source: Tensor, columns: Integers, requantizer: Requantizer) -> Product:
    """A product whose output `i` is column `columns[i]` of the source, requantized."""
    weight = np.eye(len(columns), dtype=np.int8)[columns]
    return Product(left=source, right=weight, requantizer=requantizer)


def _fuse_row_ops(jobs: list[Job], fuse_products: bool, appends: bool) -> list[Job]:
    """Moves each norm or argmax into the job that computes its input, where that is possible."""
    reads = Counter(read for job in jobs for read in job.reads())
    fused: list[Job] = []
    writer: dict[Tensor | None, int] = {}
    for job in jobs:
        if job.row_op is not None and job.side in writer:
            assert job.side is not None
            source = fused[writer[job.side]]
            # A memory has one write port, so a job's two results cannot both go there.
            clash = any(
                reads[role, job.side] > (role is Role.SIDE)
                and job.row_result is not None
                and reads[role, job.row_result]
                for role in (*LEFT_ROLES, Role.SIDE)
            )
            # A decoder has one row, so even streamed logits are decided without being stored.
            decides = appends and isinstance(job.row_op, Argmax)
            in_order = fuse_products or source.product is None or decides
            if in_order and not clash and source.row_op is None and source.rows == job.rows:
                fused[writer[job.side]] = replace(
                    source, row_op=job.row_op, row_result=job.row_result
                )
                continue
        if job.result is not None:
            writer[job.result] = len(fused)
        fused.append(job)
    return fused
