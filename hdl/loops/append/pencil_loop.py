"""The append loop with PENCIL. It knows three markers and a stop token, and no language."""

from typing import Any

from amaranth import Module
from amaranth.lib.wiring import Out

from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.loops.append.loop import ContextCircuit, ContextStore
from loopwire.hdl.loops.append.reducer import Reducer
from loopwire.machines.pencil.loop import Pencil, PencilLoop


class PencilCircuit(ContextCircuit):
    """A pass that appends `ret` finishes only once the context is reduced."""

    def __init__(self, engine: FoldedEngine, pencil: Pencil, stop_token: int) -> None:
        self._pencil, self._stop_token = pencil, stop_token
        super().__init__(
            engine,
            malformed=Out(1),
            appended=Out(PencilLoop.pass_bits),
            last_appended=Out(engine.schedule.plan.work.token_bits),
        )

    @staticmethod
    def reduction_clocks(searched: int, copied: int) -> int:
        """What a reduction adds to its pass."""
        return 1 + Reducer.clocks(searched, copied)

    def elaborate(self, platform: Any) -> Module:
        m, engine = Module(), self._engine
        self._attach_engine(m)
        context = self._keep_context(m)
        reducer = self._attach_reducer(m, context)
        returns = context.appends & (engine.write_token == self._pencil.ret)
        m.d.sync += reducer.start.eq(returns)
        with m.If(self.start & ~self.busy):
            m.d.sync += [self.malformed.eq(0), self.appended.eq(0)]
        with m.If(context.appends):
            m.d.sync += self.appended.eq(self.appended + 1)
            m.d.sync += self.last_appended.eq(engine.write_token)
        self._control(
            m,
            halts=context.appends & (engine.write_token == self._stop_token),
            finishes=engine.done & ~returns | reducer.done,
            ended=self.halted | self.malformed,
        )
        return m

    def _attach_reducer(self, m: Module, context: ContextStore) -> Reducer:
        """While it is busy, it has the context's memory."""
        m.submodules.reducer = reducer = Reducer(self._pencil, self.positions, len(self.token_in))
        m.d.comb += [reducer.length.eq(self.length), reducer.token.eq(self.token_out)]
        with m.If(reducer.busy):
            m.d.sync += context.read_address.eq(reducer.read_address)
            m.d.comb += [
                context.write_enable.eq(reducer.write),
                context.write_address.eq(reducer.write_address),
                context.write_data.eq(reducer.write_token),
            ]
        with m.If(reducer.done & reducer.malformed):
            m.d.sync += self.malformed.eq(1)
        with m.Elif(reducer.done):
            m.d.sync += [self.length.eq(reducer.new_length), context.position.eq(reducer.cached)]
        return reducer
