"""The network of a lag machine: one layer without norms, in which only the last position queries.

The tensors are named as in jaredef/universal-machine-transformer, and all have two dimensions.
"""

from loopwire.machines.errors import LoopwireError
from loopwire.machines.turing.tokens import (
    KIND_SHIFT,
    PHASE_SHIFT,
    STATE_SHIFT,
    VOCABULARY,
    Kind,
    Phase,
)
from loopwire.model.fields import Argmax, Field, bit_fields, column_count
from loopwire.model.float_ops import Add, Attention, Embed, Table
from loopwire.model.graph import Graph
from loopwire.model.importers.reader import Reader
from loopwire.model.op import TOKENS, Array

POSITIONS = 3

TURING_OUTPUTS = bit_fields(VOCABULARY.bit_length() - 1)
TURING_INPUTS = (
    *TURING_OUTPUTS[:KIND_SHIFT],
    Field(size=len(Kind), shift=KIND_SHIFT),
    *TURING_OUTPUTS[STATE_SHIFT:PHASE_SHIFT],
    Field(size=len(Phase), shift=PHASE_SHIFT),
)


def build_lag_graph(
    tensors: dict[str, Array],
    heads: object,
    inputs: tuple[Field, ...] = TURING_INPUTS,
    outputs: tuple[Field, ...] = TURING_OUTPUTS,
    vocabulary: int = VOCABULARY,
) -> Graph:
    """The embedding has a row per column of `inputs`, and the head one per column of `outputs`."""
    reader = Reader(tensors)

    def linear(name: str, source: str, rows: int | None, columns: int, *, biased: bool) -> int:
        weight = reader.take(f"{name}.weight", rows, columns)
        bias = reader.take(f"{name}.bias", 1, len(weight))[0] if biased else None
        reader.linear(name, source, weight, bias)
        return len(weight)

    table = reader.take("E.weight", column_count(inputs), None)
    width = table.shape[1]
    places = reader.take("P", POSITIONS, width)
    reader.emit(Embed(name="E", inputs=(TOKENS,), fields=inputs, weight=table.T, bias=places))

    keys = linear("Wq", "E", None, width, biased=False)
    linear("Wk", "E", keys, width, biased=False)
    values = linear("Wv", "E", None, width, biased=False)
    if type(heads) is not int or heads < 1 or keys % heads or values % heads:
        raise LoopwireError(f"widths of {keys} and {values} do not split into {heads!r} heads")
    scale, parts = (keys // heads) ** -0.5, ("Wq", "Wk", "Wv")
    reader.emit(Attention(name="attention", inputs=parts, heads=heads, kv_heads=heads, scale=scale))
    linear("Wo", "attention", width, values, biased=False)
    reader.emit(Add(name="add1", inputs=("E", "Wo")))

    hidden = linear("W1", "add1", None, width, biased=True)
    reader.emit(Table(name="relu", inputs=("W1",), function="relu"))
    linear("W2", "relu", width, hidden, biased=True)
    reader.emit(Add(name="add2", inputs=("add1", "W2")))

    linear("U", "add2", column_count(outputs), width, biased=True)
    reader.emit(Argmax(name="argmax", inputs=("U",), fields=outputs, last_only=True))
    return Graph(positions=POSITIONS, vocabulary=vocabulary, ops=reader.finish())
