"""A datapath as a circuit, with a module for each op."""

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value

from loopwire.hdl.lag.engine import WindowEngine
from loopwire.hdl.units.pipeline import register
from loopwire.hdl.unrolled.datapath import Datapath
from loopwire.hdl.unrolled.node import Node, Site
from loopwire.hdl.unrolled.sums import ADDER


class UnrolledEngine(WindowEngine):
    """Takes a window on every clock. Nothing in it ever waits, and only the valid flags reset."""

    overlaps = True

    def __init__(self, datapath: Datapath) -> None:
        self._datapath = datapath
        super().__init__(len(datapath.window), datapath.token_bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        path = self._datapath
        history: dict[Node, list[Value]] = {}

        def hold(module: Module, node: Node, value: Value) -> None:
            history[node] = [value]
            for clock in range(path.held[node]):
                name = f"{path.names[node]}_d{clock + 1}"
                history[node].append(register(module, history[node][-1], name))

        def at(node: Node, clock: int) -> Value:
            if node.is_constant:
                return Const(node.low)
            return history[node][clock - node.clock]

        for token, port in zip(path.window, self.window, strict=True):
            hold(m, token, port)
        for name, nodes in path.modules.items():
            m.submodules[name] = module = Module()
            for node in nodes:
                hold(module, node, Signal(node.shape, name=path.names[node]))
            for node in nodes:
                operands = [at(operand, node.start) for operand in node.operands]
                site = [Site(module, platform, path.names[node])] * (node.clock > node.start)
                assert node.build
                module.d.comb += history[node][0].eq(node.build(*site, *operands))
                for operand, value in zip(node.operands, operands, strict=True):
                    if node.kind == operand.kind == ADDER and operand.clock == node.start:
                        # Yosys would merge the two into a carry-save adder, half as large again.
                        value.attrs["keep"] = 1

        valid = Signal(path.latency)
        m.d.sync += valid.eq(Cat(self.ask, valid))
        m.d.comb += [self.answered.eq(valid[-1]), self.answer.eq(at(path.answer, path.latency))]
        return m
