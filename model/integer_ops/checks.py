"""What several ops require of their inputs and their requantizers."""

from loopwire.model.arithmetic import Requantizer, require_bits
from loopwire.model.op import Array, Shape, require, require_per_column


def requantized_shape(output: Requantizer, shape: Shape, reach: Array | int) -> Shape:
    require_per_column(output.bias, shape, "bias")
    require_per_column(output.scale, shape, "scale")
    output.check(reach)
    return shape._replace(bits=output.bits)


def require_inputs_within(bits: int, *inputs: Shape) -> None:
    require_bits(bits)
    require(all(source.bits <= bits for source in inputs), f"an input exceeds {bits} bits")
