"""A small language over LLVM in which each value is a vector, with a lane for each of 16 states."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import Any

import numpy as np
from llvmlite import ir

from loopwire.model.op import Array

LANES = 16

INT, LONG, FLOAT, DOUBLE = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()
TYPES: dict[Any, Any] = {np.int32: INT, np.int64: LONG, np.float32: FLOAT, np.float64: DOUBLE}


class Value:
    """A vector or an index. A Python number beside it becomes a constant of its type."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw
        self.kind = getattr(raw.type, "element", raw.type)

    def _like(self, other: "Value | int") -> Any:
        return other.raw if isinstance(other, Value) else self.raw.type(int(other))

    def _apply(self, whole: str, real: str, other: "Value | int") -> "Value":
        is_whole = isinstance(self.kind, ir.IntType)
        # Floats hold whole numbers exactly here, so fusing a product with a sum changes nothing.
        name, flags = (whole, ()) if is_whole else (real, ("contract",))
        raw = getattr(self.builder, name)(self.raw, self._like(other), flags=flags)
        return Value(self.builder, raw)

    def _choose(self, comparison: str, other: "Value | int") -> "Value":
        keeps = self.builder.icmp_signed(comparison, self.raw, raw := self._like(other))
        return Value(self.builder, self.builder.select(keeps, self.raw, raw))

    __add__ = __radd__ = partialmethod(_apply, "add", "fadd")
    __mul__ = partialmethod(_apply, "mul", "fmul")
    __sub__ = partialmethod(_apply, "sub", "fsub")
    __floordiv__ = partialmethod(_apply, "sdiv", "")
    __and__ = partialmethod(_apply, "and_", "")
    __or__ = partialmethod(_apply, "or_", "")
    __lshift__ = partialmethod(_apply, "shl", "")
    __rshift__ = partialmethod(_apply, "ashr", "")
    max = partialmethod(_choose, ">")
    min = partialmethod(_choose, "<")

    def equals(self, other: "Value") -> "Value":
        """1 or 0 in each lane."""
        same = self.builder.icmp_signed("==", self.raw, other.raw)
        return Value(self.builder, self.builder.zext(same, self.raw.type))

    def to(self, kind: Any) -> "Value":
        """The same numbers in another type."""
        if not isinstance(kind, ir.IntType):
            cast = self.builder.sitofp
        elif not isinstance(self.kind, ir.IntType):
            cast = self.builder.fptosi
        else:
            cast = self.builder.sext if kind.width > self.kind.width else self.builder.trunc
        return Value(self.builder, cast(self.raw, ir.VectorType(kind, LANES)))

    def encoding(self) -> "Value":
        """The bits of doubles."""
        return Value(self.builder, self.builder.bitcast(self.raw, ir.VectorType(LONG, LANES)))


Index = Value | int


class Vectors:
    """An array of `INT` vectors in memory."""

    def __init__(self, builder: Any, pointer: Any) -> None:
        self._builder, self._pointer, self._type = builder, pointer, ir.VectorType(INT, LANES)

    def _at(self, index: Index) -> Any:
        raw = index.raw if isinstance(index, Value) else LONG(index)
        return self._builder.gep(self._pointer, [raw], source_etype=self._type)

    def after(self, count: Index) -> "Vectors":
        return Vectors(self._builder, self._at(count))

    def __getitem__(self, index: Index) -> Value:
        return Value(self._builder, self._builder.load(self._at(index), align=4, typ=self._type))

    def __setitem__(self, index: Index, value: Value) -> None:
        self._builder.store(value.raw, self._at(index), align=4)


class LaneFunction:
    """One function of pointers, as it is written."""

    def __init__(self, name: str, pointers: int) -> None:
        self.module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [LONG, *[ir.PointerType()] * pointers])
        function = ir.Function(self.module, signature, name)
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.count = Value(self.builder, function.args[0])
        self.arguments = [Vectors(self.builder, pointer) for pointer in function.args[1:]]
        self.arrays: list[Array] = []
        """The code holds their addresses, so they must live as long as it does."""

    def zeros(self, kind: Any) -> Value:
        return Value(self.builder, ir.VectorType(kind, LANES)(None))

    def constants(self, array: Array, number: type = np.int32) -> Callable[[Index], Value]:
        """Reads the flattened array: each lane at its own index, or all at the same one."""
        self.arrays.append(array := np.ascontiguousarray(array, number))
        builder, kind = self.builder, TYPES[number]
        start = LONG(array.ctypes.data).inttoptr(ir.PointerType())

        def entry(index: Any) -> Any:
            return builder.load(builder.gep(start, [index], source_etype=kind), typ=kind)

        def read(index: Index) -> Value:
            raw = index.raw if isinstance(index, Value) else LONG(index)
            found = self.zeros(kind).raw
            if not isinstance(raw.type, ir.VectorType):
                first = builder.insert_element(found, entry(raw), INT(0))
                return Value(builder, builder.shuffle_vector(first, first, self.zeros(INT).raw))
            for lane in map(INT, range(LANES)):
                found = builder.insert_element(
                    found, entry(builder.extract_element(raw, lane)), lane
                )
            return Value(builder, found)

        return read

    @contextmanager
    def loop(self, count: Index, totals: list[Value] | None = None) -> Iterator[Value]:
        """Runs its block once or more. What the block leaves in `totals` is there at the start of
        the next round, and after the last."""
        builder, totals = self.builder, [] if totals is None else totals
        before, body = builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        firsts = [LONG(0), *(total.raw for total in totals)]
        carried = [builder.phi(first.type) for first in firsts]
        index, *totals[:] = (Value(builder, each) for each in carried)
        yield index
        following = index + 1
        for each, first, last in zip(carried, firsts, [following, *totals], strict=True):
            each.add_incoming(first, before)
            each.add_incoming(last.raw, builder.block)
        limit = count.raw if isinstance(count, Value) else LONG(count)
        after = builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", following.raw, limit), body, after)
        builder.position_at_end(after)
