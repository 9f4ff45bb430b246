"""Imports a PyTorch module as an encoder, and checks the graph against the module's outputs."""

import inspect
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.encoder.arrays import Inputs, blaming, read_inputs
from loopwire.machines.encoder.loop import Batch
from loopwire.machines.encoder.machine import Encoder, gather_order
from loopwire.machines.encoder.referee import real_rows
from loopwire.machines.errors import CheckFailed, LoopwireError
from loopwire.machines.user_code import blamed
from loopwire.model.float_ops import Embed
from loopwire.model.graph import Graph
from loopwire.model.importers.encoder.algebra import RAW, EncoderAlgebra
from loopwire.model.importers.encoder.rules import EncoderRules
from loopwire.model.importers.exported.affine import Affine, Unsupported
from loopwire.model.importers.exported.program import (
    TracedModule,
    export,
    op_name,
    plain_layers,
    returned_tensors,
)
from loopwire.model.importers.exported.translate import Translator, refusing
from loopwire.model.importers.factory import create_module, load_weights
from loopwire.model.importers.module import require_module, working_copy
from loopwire.model.op import TOKENS, Array
from loopwire.model.scores import Scores

_CHECKED_INPUTS = 8
"""The check uses this many of the user's inputs, and as many random ones."""
_TOLERANCE = 1e-3
"""How far an output may be from the module's, as a share of the outputs' root mean square."""

_LEFT_OUT = {"_softmax": torch.softmax, "_log_softmax": torch.log_softmax}
"""A final softmax changes no classifier's choice, so the graph ends before it."""


class ImportedEncoder(NamedTuple):
    graph: Graph
    machine: Encoder
    notes: list[str]


class _Outputs(nn.Module):
    """Wraps a module so that it takes one tensor and returns one. A padding mask, if there is one,
    is passed as the module's second input."""

    def __init__(self, inner: nn.Module, mask: Array | None) -> None:
        super().__init__()
        self.inner, self.mask = inner, None if mask is None else torch.tensor(mask)
        names = inspect.signature(inner.forward).parameters
        self._keyword = next((n for n in names if "padding" in n or n == "attention_mask"), None)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.mask is not None and self._keyword:
            result = self.inner(inputs, **{self._keyword: self.mask})
        else:
            result = self.inner(inputs, *[self.mask] * (self.mask is not None))
        if len(found := returned_tensors(result)) != 1:
            raise LoopwireError(
                f"the module must return one tensor, or name it `logits`; it returns {len(found)}"
            )
        return found[0]


def _mask_like(mask: Array | None, lengths: Array) -> Array | None:
    """A padding mask for these lengths, which marks padding in the same way as the user's mask."""
    if mask is None:
        return None
    real, padding = mask[0, 0], np.append(mask[mask != mask[0, 0]], not mask[0, 0])[0]
    counts = np.arange(mask.shape[1]) < lengths[:, None]
    return np.asarray(np.where(counts, real, padding), mask.dtype)


def _example(module: _Outputs, values: Array) -> Tensor:
    """The first input, as real numbers or as token ids, whichever the module takes."""
    first = torch.tensor(values[:1].astype(np.float64))
    if (values % 1 == 0).all():
        with suppress(Exception):
            module(first.float())
            return first.float()
        with suppress(Exception):
            module(first.long())
            return first.long()
    with blamed(f"running the module on an input of shape {list(first.shape)}"):
        module(first.float())
    return first.float()


def _axes(order: Array) -> tuple[tuple[int, int], ...]:
    """The count and stride of each of the nested loops that visit the flat input in this order."""
    axes: list[tuple[int, int]] = []
    starts = order.ravel()
    while len(starts) > 1:
        stride = int(starts[1] - starts[0])
        count = int(np.append(np.diff(starts) == stride, False).argmin()) + 1
        axes, starts = [(count, stride), *axes], starts[::count]
    if not np.array_equal(gather_order(tuple(axes)), order.ravel()):
        raise LoopwireError("the module reorders its input, and not as rows or patches")
    return tuple(axes)


def _translate(program: TracedModule, example: Tensor, inputs: Inputs) -> tuple[Graph, Encoder]:
    algebra, indices = EncoderAlgebra(inputs), torch.arange(example.numel()).view(example.shape)
    given = Affine.of(RAW, torch.tensor(0), indices)
    if not example.is_floating_point():
        algebra.order, algebra.positions = indices.view(-1, 1).numpy(), example.numel()
        given = Affine.of(TOKENS, indices, torch.tensor(0))
    result = program.result
    if op_name(result) in _LEFT_OUT:
        (result,) = result.all_input_nodes
    outputs = Translator(program, EncoderRules(algebra), given).run(result)
    with refusing(result):
        outputs = algebra.cut_into_rows(outputs)
        layout, name = algebra.layout(outputs), algebra.value(outputs)
        if (outputs.position.flatten().diff() < 0).any():
            raise Unsupported("gives its positions along a later axis than their columns")
    algebra.builder.scope = ""
    ops = algebra.builder.finish(algebra.builder.emit(Scores, 1, name, last_only=layout.count == 1))
    vocabulary = min((op.fields[0].size for op in ops if isinstance(op, Embed)), default=0)
    machine = Encoder(
        positions=algebra.positions,
        vocabulary=vocabulary,
        input_shape=tuple(example.shape[1:]),
        axes=_axes(algebra.order),
        center=tuple(algebra.center.tolist()),
        spread=tuple(algebra.spread.tolist()),
        leading=algebra.leading,
        padded=inputs.mask is not None,
        mask_marks_padding=inputs.marks_padding,
        output_shape=tuple(outputs.shape[1:]),
        output_rows=layout.count,
    )
    return Graph(positions=algebra.positions, vocabulary=vocabulary, ops=ops), machine


def _compare(
    module: nn.Module, graph: Graph, machine: Encoder, batch: Batch, mask: Array | None, last: str
) -> float:
    """Check the graph against the module on a batch, and return the largest difference.

    The module's input is padded with random rows, so a module that does not mask its padding fails.
    """
    loop, count = machine.loop, len(batch.rows)
    real = (np.arange(loop.rows) < batch.lengths[:, None])[..., None]
    filler = machine.sample(np.random.default_rng(1), 1).rows
    given = machine.restore(batch._replace(rows=np.where(real, batch.rows, filler)))
    with blamed("running the module"):
        wanted = _Outputs(module, _mask_like(mask, batch.lengths))(torch.from_numpy(given))
    found = torch.from_numpy(graph.scores(loop, batch))
    if wanted.numel() != found.numel():
        raise LoopwireError(
            "the module's inputs and outputs must have the batch as their first axis"
        )
    found = _LEFT_OUT[last](found, -1) if last in _LEFT_OUT else found
    kept = torch.from_numpy(real_rows(loop, batch.lengths)).expand(found.shape)
    found, wanted = found[kept], wanted.reshape(count, loop.output_rows, -1)[kept]
    error, allowed = (found - wanted).abs().max(), _TOLERANCE * wanted.square().mean().sqrt()
    if not error <= allowed:
        padding = ", and attention and pooling must leave out its padding" * machine.padded
        raise CheckFailed(
            f"the imported graph's outputs differ from the module's by {error:.3g}, where "
            f"{allowed:.3g} is allowed; an output must depend only on its own input{padding}"
        )
    return float(error)


def import_encoder(module: nn.Module, examples: Any) -> ImportedEncoder:
    """`module` maps `[batch, ...]` reals or token ids to one tensor. It is left as it is.

    `examples` is what `read_inputs` takes, and gives the inputs' shape and range. If it has a mask,
    the module is given that too.
    """
    require_module(module)
    inputs, module = read_inputs(examples), working_copy(module)
    if inputs.mask is not None:
        with blaming(examples):
            inputs.lengths(inputs.mask.shape[-1], inputs.marks_padding)
    whole = None if inputs.mask is None else _mask_like(inputs.mask, np.array([inputs.mask.size]))
    with plain_layers():
        source = _Outputs(module, whole)
        example = _example(source, inputs.values)
        program = export(source, example)
        graph, machine = _translate(program, example, inputs)
        own = machine.read(examples).part(slice(_CHECKED_INPUTS))
        random = machine.sample(np.random.default_rng(0), _CHECKED_INPUTS)
        last = op_name(program.result)
        error = max(_compare(module, graph, machine, b, inputs.mask, last) for b in (own, random))
    notes = [f"The imported graph's outputs are within {error:.1e} of the module's."]
    if last in _LEFT_OUT:
        notes.append("The outputs are the scores before the module's final softmax.")
    return ImportedEncoder(graph, machine, notes)


def load_encoder(
    source: str | Path | nn.Module, factory: str | None, examples: Any
) -> ImportedEncoder:
    """`source` is a module, or the weights of the module that `FILE.py:FACTORY` makes."""
    # What the user's code prints must not mix with a command's result.
    with redirect_stdout(sys.stderr):
        if not isinstance(source, str | Path):
            return import_encoder(source, examples)
        if factory is None:
            raise LoopwireError(f"{source}: an encoder's weights need --module FILE.py:FACTORY")
        module = create_module(factory)
        notes = load_weights(module, Path(source))
        imported = import_encoder(module, examples)
    return imported._replace(notes=imported.notes + notes)
