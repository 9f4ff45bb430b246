"""A model with its methods, and the ways to come by one: train, convert and load."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from loopwire._options import ConvertOptions, RunOptions, TrainOptions, VerifyOptions, without_nones
from loopwire._run import On, checked_run
from loopwire.boards import DEFAULT_BOARD
from loopwire.machines.machine import Machine
from loopwire.model import model as stored

if TYPE_CHECKING:
    from torch import nn

    from loopwire._design import Design
    from loopwire.boards.board import Board
    from loopwire.quantize.report import Summary
    from loopwire.sim.verify.result import Verification
    from loopwire.train.report import TrainingReport


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model(stored.Model):
    """A network in integers, with the machine that it computes."""

    report: "Summary | None" = None
    """The widths that `convert` chose, and how exact they were. A model file does not keep it."""

    _file: Path | None = None
    """Where `load` read it, which a run's page must not replace."""

    def __repr__(self) -> str:
        return f"<loopwire.Model of {self.machine.name} with {self.parameters:,} parameters>"

    def run(self, program: Any, *, on: On = "int", **options: Unpack[RunOptions]) -> Any:
        """Run a program, and compare each step with the machine's interpreter or the float model.

        A wrong step raises `CheckFailed`; with `check=False`, it is the result's `mismatch`.
        Hardware is sized for the default board.

        It returns a `Run`. An encoder's program is an array of inputs, and it returns the array of
        their outputs, unless `check=False`.
        """
        return checked_run(
            self,
            program,
            on=on,
            core=lambda: self.compile().core,
            board=DEFAULT_BOARD,
            model_file=self._file,
            **without_nones(options),
        )

    def verify(self, **options: Unpack[VerifyOptions]) -> "Verification":
        """Measure how exact the integer network is, as `loopwire verify` does."""
        from loopwire.sim.verify import verify

        return verify(self, **without_nones(options))

    def save(self, path: str | Path) -> None:
        stored.save_model(self, path)

    def compile(
        self,
        board: "str | Board" = DEFAULT_BOARD,
        *,
        multipliers: int | None = None,
        engine: str = "auto",
    ) -> "Design":
        """The fastest design that fits the board, with at most `multipliers` DSP blocks."""
        from loopwire._design import Design
        from loopwire.boards.board import find_board

        return Design(
            self, find_board(board), multipliers=multipliers, engine=engine, model_file=self._file
        )


def _with_methods(model: stored.Model, report: "Summary | None" = None) -> Model:
    return Model(**{each.name: getattr(model, each.name) for each in fields(model)}, report=report)


def load(source: str | Path, machine: Machine | str | None = None) -> Model:
    """Read a model file, or a bundled model by its name.

    A file holds no code, so give a `machine` of your own again to check runs against it.
    """
    return replace(_with_methods(stored.load_model(source, machine)), _file=Path(source).absolute())


def convert(
    source: "nn.Module | str | Path",
    machine: Machine | str | None = None,
    **options: Unpack[ConvertOptions],
) -> Model:
    """Quantize a PyTorch module, a checkpoint or a Hugging Face folder, and check the result."""
    from loopwire.quantize.api import quantize_source

    given = without_nones(options)
    if "board" in given:
        from loopwire.boards.fit.tradeoffs import fastest_on

        given["choose"] = fastest_on(given.pop("board"))
    return _with_methods(*quantize_source(source, machine=machine, **given))


def train_network(
    machine: Machine | str, checkpoint: str | Path, **options: Unpack[TrainOptions]
) -> "TrainingReport":
    """Train a network for a machine, and write a checkpoint for `convert`.

    The same call resumes a run that was cut off.
    """
    from loopwire.train.api import train

    return train(machine, checkpoint, **options)
