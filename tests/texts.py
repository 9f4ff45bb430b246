"""A small text model, quantized once."""

from functools import cache

from loopwire.quantize.api import quantize_text
from tests.decoders import DECODER
from tests.graphs import random_float_graph


@cache
def float_decoder():
    sizes = {"positions": 8, "width": 12, "hidden": 16, "layers": 1, "heads": 2, "head_width": 4}
    return random_float_graph(3, **DECODER | sizes)


@cache
def quantized(bits):
    return quantize_text(float_decoder(), weight_bits=bits, activation_bits=bits, choices=2048)[0]
