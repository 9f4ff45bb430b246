"""Taking a checkpoint's tensors one by one, and making ops of them."""

from collections.abc import Sequence

from loopwire.machines.errors import LoopwireError
from loopwire.model.float_ops import Linear
from loopwire.model.op import Array, Op


def listed(names: Sequence[str]) -> str:
    return names[0] + (f" (and {len(names) - 1} more)" if names[1:] else "")


def require_heads(recorded: object, given: int | None) -> None:
    if given not in (None, recorded):
        raise LoopwireError(f"it says {recorded!r} heads, but {given} were given")


class Reader:
    """Turns tensors into ops, and knows which tensors are left."""

    def __init__(self, tensors: dict[str, Array]) -> None:
        self.unread = dict(tensors)
        self.ops: list[Op] = []

    def take(self, name: str, *shape: int | None, kinds: str = "f") -> Array:
        """The named tensor. `None` in `shape` stands for any size."""
        if name not in self.unread:
            raise LoopwireError(f"tensor {name} is missing")
        tensor = self.unread.pop(name)
        if not tensor.size:
            raise LoopwireError(f"tensor {name} is empty")
        if tensor.ndim != len(shape) or any(
            wanted not in (None, size) for wanted, size in zip(shape, tensor.shape, strict=True)
        ):
            expected = ", ".join("any" if size is None else str(size) for size in shape)
            raise LoopwireError(f"tensor {name} has shape {list(tensor.shape)}, not [{expected}]")
        if tensor.dtype.kind not in kinds:
            raise LoopwireError(f"tensor {name} cannot be of type {tensor.dtype}")
        return tensor

    def affine(self, name: str, rows: int | None, columns: int) -> tuple[Array, Array]:
        weight = self.take(f"{name}.weight", rows, columns)
        return weight, self.take(f"{name}.bias", len(weight))

    def emit(self, op: Op) -> str:
        self.ops.append(op)
        return op.name

    def linear(self, name: str, source: str, weight: Array, bias: Array | None = None) -> str:
        return self.emit(Linear(name=name, inputs=(source,), weight=weight, bias=bias))

    def finish(self) -> tuple[Op, ...]:
        """The ops, if every tensor was used."""
        if self.unread:
            raise LoopwireError(
                f"tensor {listed([*self.unread])} has no place in this architecture"
            )
        return tuple(self.ops)
