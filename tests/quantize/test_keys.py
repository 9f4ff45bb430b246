import numpy as np

from loopwire.model.float_ops import Attention
from loopwire.quantize.calibrate import calibrate
from loopwire.quantize.convert import convert
from loopwire.quantize.keys import center_keys
from loopwire.quantize.prepare import prepare
from loopwire.quantize.widths import Widths
from tests.graphs import float_graph, random_tokens, with_op


def test_centering_keeps_the_function_and_saves_the_precision_that_an_offset_takes():
    graph = float_graph()
    key = next(op.inputs[1] for op in graph.ops if isinstance(op, Attention))
    shifted = prepare(with_op(graph, key, bias=graph.by_name[key].bias + 50))
    tokens = random_tokens(graph, 256)
    centered, wanted = center_keys(shifted, tokens), graph.logits(tokens)
    assert np.allclose(centered.logits(tokens), wanted, atol=1e-4)

    def error(floats):
        made = convert(calibrate(floats, tokens), Widths.of(8, 8))
        return (made.formats[graph.head.inputs[0]].decode(made.graph.logits(tokens)) - wanted).std()

    assert error(centered) < error(shifted) / 2
