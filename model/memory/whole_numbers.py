"""A float graph of bits and whole-number weights as an integer graph, with nothing rounded.

A sum of bits with whole weights is whole, so clamping it to 0..1 gives a bit again. Queries and
logits decide by their signs, so their biases may end in a half; they are doubled here. No state is
needed for calibration, and every width follows from the weights.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.model import float_ops, integer_ops
from loopwire.model.arithmetic import (
    MAX_TABLE_BITS,
    Divider,
    Requantizer,
    signed_bits,
    table_inputs,
)
from loopwire.model.fields import Argmax
from loopwire.model.graph import Graph
from loopwire.model.op import Array, Integers, Op, unsupported

BIT_WIDTH = 2
"""The signed width of a value that is 0 or 1."""
SIGN_STEP = 0.5
"""What 1 stands for in an integer query or logit."""

_MAX_WEIGHT = 1 << MAX_TABLE_BITS

# A step of a query is worth many nats, so only the best cells have any weight.
_EXP = np.array([1, 0])
_DIVIDER = Divider(root=False, table=np.array([2, 1]), shift=1, bits=BIT_WIDTH)


def exact_integers(graph: Graph) -> Graph:
    """The integer graph that computes what `graph` does, except that its softmax gives the best
    cell all the weight."""
    ops: dict[str, Any] = {}
    for op in graph.ops:
        match op:
            case float_ops.Linear():
                readers = graph.readers(op.name)
                signs = all(isinstance(each, Argmax | float_ops.CrossAttention) for each in readers)
                ops[op.name] = _linear(op, SIGN_STEP if signs else 1)
            case float_ops.Table(function="hardtanh"):
                sums = table_inputs(ops[op.inputs[0]].output.bits)
                ops[op.name] = integer_ops.Table(**op.wiring, table=sums.clip(0, 1))
            case float_ops.Concat():
                ops[op.name] = integer_ops.Concat(**op.wiring)
            case float_ops.CrossAttention():
                ops[op.name] = integer_ops.CrossAttention(
                    **op.wiring,
                    heads=op.heads,
                    address_bits=op.address_bits,
                    word_bits=op.word_bits,
                    key=_whole(op, op.key),
                    value=_whole(op, op.value),
                    score_shift=0,
                    exp=_EXP,
                    divider=_DIVIDER,
                    output=_adding(np.zeros(len(op.value), np.int32), BIT_WIDTH),
                )
            case Argmax():
                ops[op.name] = op
            case _:
                raise unsupported(op, "a network of whole numbers")
    return replace(graph, ops=tuple(ops.values()))


def _whole(op: Op, numbers: Array) -> Integers:
    if (numbers % 1).any() or np.abs(numbers).max() > _MAX_WEIGHT:
        raise LoopwireError(
            f"layer {op.name}: a memory machine's weights and biases must be whole numbers of at "
            f"most {_MAX_WEIGHT:,}, as `loopwire train` leaves them"
        )
    return numbers.astype(np.int32)


def _adding(bias: Integers, bits: int) -> Requantizer:
    """A requantizer that only adds the bias. Its shift must be at least 1, so its scale is 2."""
    return Requantizer(bias=bias, pre_shift=0, scale=np.full_like(bias, 2), shift=1, bits=bits)


def _linear(op: float_ops.Linear, step: float) -> integer_ops.Linear:
    weight = _whole(op, op.weight / step)
    bias = _whole(op, np.zeros(len(weight)) if op.bias is None else op.bias / step)
    ends = bias + np.stack([weight.clip(max=0).sum(1), weight.clip(min=0).sum(1)])
    # Saturation changes neither a clamp nor a sign.
    bits = min(max(signed_bits(ends), BIT_WIDTH), MAX_TABLE_BITS)
    fields: dict[str, Any] = op.wiring | {"weight": weight, "input_bits": BIT_WIDTH}
    if isinstance(op, float_ops.Embed):
        return integer_ops.Embed(**fields, output=_adding(bias, bits), fields=op.fields)
    return integer_ops.Linear(**fields, output=_adding(bias, bits))
