"""Printing how a run went."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from typer import Exit

from loopwire.cli.console import counted, note, show

if TYPE_CHECKING:
    from loopwire.model.model import Model
    from loopwire.sim.append_lockstep import TextRun
    from loopwire.sim.lag_lockstep import LagRun
    from loopwire.sim.lockstep import Run
    from loopwire.sim.micropy_lockstep import MicroPyRun

_CELLS_PER_LINE = 16


def summary(
    run: "Run | LagRun | MicroPyRun", details: str = "", judge: str = "the interpreter"
) -> str:
    ending = "Halted" if run.halted else "In an endless loop" if run.endless else "Stopped"
    cycles = f", {run.cycles:,} cycles" if run.cycles else ""
    verdict = "" if run.mismatch else f", in agreement with {judge}"
    steps, passes = counted(run.steps, "step"), counted(run.passes, "pass", "passes")
    return f"{ending} after {steps} ({passes}{details}{cycles}){verdict}."


def conclude(
    run: "Run | LagRun | TextRun | MicroPyRun",
    own: Mapping[str, object],
    lines: Sequence[str],
    remark: str | None,
    *,
    as_json: bool,
) -> None:
    fields = {
        "halted": run.halted,
        "steps": run.steps,
        "passes": run.passes,
        "mismatches": int(run.mismatch is not None),
        "mismatch": run.mismatch and vars(run.mismatch),
        **({} if run.cycles is None else {"cycles": run.cycles}),
        **own,
    }
    show(fields, lines, as_json=as_json)
    if remark:
        note(f"Note: {remark}")
    if run.mismatch:
        note(f"Mismatch at step {run.mismatch.step}: {run.mismatch.description}")
        raise Exit(1)


def memory_lines(memory: Sequence[int], pc: int, *, narrow: bool = False) -> list[str]:
    lines, count = [f"pc {pc}"], _CELLS_PER_LINE >> narrow
    for start in range(0, len(memory), count):
        cells = "".join(f"{cell:5}" for cell in memory[start : start + count])
        lines.append(f"{start:3}:{cells}")
    return lines


def report_subleq(model: "Model", run: "Run", *, as_json: bool) -> None:
    from loopwire.sim.run import subleq_of

    memory, pc = subleq_of(model).decode(run.state)
    output = run.output.decode(errors="replace")
    fields = {"memory": memory, "pc": pc, "output": output, "saturated": run.saturated}
    lines = [""] if run.output and not run.output.endswith(b"\n") else []
    lines += [summary(run), *memory_lines(memory, pc)]
    remark = None
    if run.saturated:
        remark = (
            f"{run.saturated:,} of the steps saturated, first step {run.first_saturated:,}. "
            "Most other SUBLEQ machines wrap around instead."
        )
    conclude(run, fields, lines, remark, as_json=as_json)


def report_turing(model: "Model", run: "LagRun", *, as_json: bool) -> None:
    fields = {"evaluated": run.evaluated, "full": run.full, "state": run.state, "tape": run.tape}
    judge = "the interpreter" if model.machine.name == "turing" else "the float model"
    details = f", {run.evaluated:,} evaluated" if run.cycles is None else ""
    lines = [summary(run, details, judge), f"state {run.state}", f"tape  {run.tape}"]
    remark = f"the queue is full at {len(run.queue):,} tokens, so the tape cannot grow."
    conclude(run, fields, lines, remark if run.full else None, as_json=as_json)
