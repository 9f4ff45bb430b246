"""How a model fits each board, and how fast it runs there."""

from dataclasses import dataclass

from loopwire.boards.board import Board
from loopwire.boards.fit import design_for, shortfall, target_of
from loopwire.hdl.core import Core
from loopwire.hdl.generate import CoreReport, describe_core
from loopwire.hdl.target import Target
from loopwire.machines.errors import LoopwireError
from loopwire.model.model import Model

_PACED_STEPS = 4096


@dataclass(frozen=True, kw_only=True)
class Pace:
    """How many passes make one of the machine's steps, which a report calls `steps`.

    If that depends on the program, it is counted on the example `program`, during which the loop
    holds about so many `tokens`.
    """

    steps: str
    passes_per_step: float = 1
    program: str | None = None
    tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class BoardFit:
    """All estimated. Where the model does not fit, there is a `problem` and no speed."""

    board: str
    clock_mhz: float
    room: dict[str, int]
    """The multipliers, block RAMs and logic cells that a core may take."""
    core: CoreReport | None
    tightest: str | None
    """The resource in `room` of which the core takes the largest share."""
    passes_per_second: float | None
    steps_per_second: float | None
    problem: str | None


def pace_of(model: Model) -> Pace:
    machine = model.machine
    if not (program := machine.usual_program):
        return Pace(steps=machine.steps_are)
    try:
        run = machine.referee(program, model).expect(_PACED_STEPS)
    except LoopwireError:  # The program does not fit this model's context.
        return Pace(steps="passes")
    assert run is not None
    return Pace(
        steps=machine.steps_are,
        passes_per_step=run.outcome.passes / run.steps,
        program=program,
        tokens=(len(run.start) + len(run.outcome.tokens)) // 2,
    )


def fit_on(
    model: Model, board: Board, pace: Pace, sized: dict[Target, Core]
) -> tuple[BoardFit, Core | None]:
    """Sizing takes seconds, so boards with the same room share a design through `sized`."""
    target = target_of(board)
    try:
        design = sized[target] = sized.get(target) or design_for(model, board)
        problem = shortfall(design, board) if design.resources.excess(design.target) else None
    except LoopwireError as error:
        design, problem = None, str(error)
    core = describe_core(design) if design else None
    room = {name: getattr(target, name) for name in ("multipliers", "block_rams", "luts")}
    passes = steps = tightest = None
    if design and not problem:
        tightest = max(room, key=lambda name: getattr(core, name) / max(1, room[name]))
        passes = board.clock_mhz * 1e6 / design.cycles_per_pass
        # A queue that is too short to fill the pipeline leaves it idle for part of the time.
        filled = min(1, pace.tokens / design.full_speed_length) if pace.tokens else 1
        steps = passes * filled / pace.passes_per_step
    fit = BoardFit(
        board=board.name,
        clock_mhz=board.clock_mhz,
        room=room,
        core=core,
        tightest=tightest,
        passes_per_second=passes,
        steps_per_second=steps,
        problem=problem,
    )
    return fit, design
