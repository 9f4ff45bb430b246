"""The referee of a Turing machine. The back end's queue and passes must be the universal machine's,
and the state and tape in that queue must be those of the user's machine, interpreted directly."""

from loopwire.machines.lag.referee import ENOUGH_PASSES, RingReferee, RingRun
from loopwire.machines.lag.runner import QueueRunner
from loopwire.machines.loop import Outcome, Tokens
from loopwire.machines.referee import Expected
from loopwire.machines.run import Mismatch
from loopwire.machines.turing import reference
from loopwire.machines.turing import tokens as t
from loopwire.machines.turing.program import TuringInterpreter, TuringProgram
from loopwire.machines.turing.ring import compile_ring

_BOARD_PASSES_A_SECOND = 100_000_000
_LONG_SECONDS = 60


class TuringReferee(RingReferee):
    boundary = t.cell(t.Kind.BOUNDARY)

    def __init__(self, program: TuringProgram, exact: QueueRunner) -> None:
        self._program, self._interpreter = program, TuringInterpreter(program)
        self.blank, self.position = program.blank, 0
        self._ring = compile_ring(program)
        self._step_entries = self._ring.step_entries
        super().__init__(RingRun(queue=self._ring.queue), exact)

    def steps_from(self, queue: Tokens, most: int) -> tuple[int, Outcome]:
        if not most and not self._interpreter.halted:
            return 0, Outcome(queue, 0)
        return reference.advance(queue, self._step_entries, max(most, 1), ENOUGH_PASSES)

    def accept(self, expected: Expected, outcome: Outcome) -> None:
        if problem := self._misreading(expected.steps, outcome):
            self.run.mismatch = Mismatch(self.run.steps + expected.steps, problem)
        else:
            super().accept(expected, outcome)
            self.position = self._interpreter.position
            self._advise_if_slow()

    def _advise_if_slow(self) -> None:
        seconds = self.run.passes / _BOARD_PASSES_A_SECOND
        if seconds > _LONG_SECONDS:
            self.run.advice = (
                "This run takes long on a board, where at 100 MHz it makes about "
                f"{float(f'{self.run.steps / seconds:.2g}'):,g} of your machine's steps a second. "
                "The model turing-direct takes one pass a step, and makes millions."
            )

    def _misreading(self, steps: int, outcome: Outcome) -> str | None:
        """Takes the interpreter through the same steps, and says how the queue differs from it."""
        interpreter = self._interpreter
        if interpreter.run(steps) < steps or (outcome.halted and not interpreter.halted):
            return f"the interpreter {'halts' if interpreter.halted else 'goes on'} here"
        got, wanted = self._ring.decode(outcome.tokens), interpreter.configuration
        differing = [name for name in got._fields if getattr(got, name) != getattr(wanted, name)]
        return f"the {differing[0]} is not the interpreter's" if differing else None

    def read(self, queue: Tokens, *, halted: bool) -> tuple[str, str, int]:
        state, tape, head = self._ring.decode(queue)
        return self._program.verdict(state) if halted else state, tape, head

    def cells(self, tape: str) -> list[str]:
        return list(tape)

    def spell(self, tokens: Tokens) -> str:
        return " ".join(map(t.describe, tokens.tolist()))

    def kind_of(self, token: int) -> tuple[str, bool]:
        return t.kind_of(token).name.lower(), bool(token & t.MARK)

    def find_head(self, ring: Tokens) -> int:
        return int((ring >> t.STATE_SHIFT != 0).argmax())
