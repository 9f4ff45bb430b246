"""A model compiled for a board, and the bitstream that is built from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from loopwire._options import BuildOptions, FlashOptions, RunOptions, WriteOptions, without_nones
from loopwire._run import On, checked_run
from loopwire.boards.board import Board
from loopwire.boards.build import BuildReport, build
from loopwire.boards.fit import design_for
from loopwire.boards.flash import Flashed, flash
from loopwire.boards.vendor import vendor_files
from loopwire.hdl.core import Core
from loopwire.hdl.generate import CoreReport, describe_core, generate
from loopwire.model.model import Model
from loopwire.sim.vectors import vectors


@dataclass(frozen=True)
class Build:
    """A folder with a bitstream. `report` has the routed clock and resources."""

    folder: Path
    report: BuildReport

    def flash(self, **options: Unpack[FlashOptions]) -> Flashed:
        """Configure the board until it loses power or, with `persist`, write its flash."""
        return flash(self.folder, **without_nones(options))


class Design:
    """The fastest core for a model that fits a board. `Model.compile` makes one."""

    def __init__(
        self,
        model: Model,
        board: Board,
        *,
        multipliers: int | None = None,
        engine: str = "auto",
        model_file: Path | None = None,
    ) -> None:
        self._model_file = model_file
        self.model, self.board = model, board
        self._choices: dict[str, Any] = {"multipliers": multipliers, "engine": engine}
        self.core: Core = design_for(model, board, **self._choices)
        """What the functions of `loopwire.sim` and `loopwire.hdl` take as a design."""

    def __repr__(self) -> str:
        return f"<loopwire.Design of {self.model.machine.name} for {self.board.name}>"

    @property
    def report(self) -> CoreReport:
        """Its cycles per pass and its estimated resources, and whether it `fits`."""
        return describe_core(self.core)

    def run(self, program: Any, *, on: On = "rtl", **options: Unpack[RunOptions]) -> Any:
        """Like `Model.run`, but on this design, and by default on its simulated Verilog."""
        return checked_run(
            self.model,
            program,
            on=on,
            core=lambda: self.core,
            board=self.board,
            model_file=self._model_file,
            **without_nones(options),
        )

    def write(
        self, folder: str | Path, *, primitives: bool = False, **options: Unpack[WriteOptions]
    ) -> CoreReport:
        """Write the Verilog and its testbench, as `loopwire generate` does.

        With `primitives`, the multipliers are the DSP blocks of the board's FPGA.
        """
        device, given = self.board.part.device if primitives else None, without_nones(options)
        runs = vectors(self.model, self.core)
        extra = vendor_files(self.model, self.core, self.board, given.get("name"))
        return generate(self.core, folder, device=device, vectors=runs, extra=extra, **given)

    def build(self, folder: str | Path, **options: Unpack[BuildOptions]) -> Build:
        """Check, synthesize and route it, as `loopwire build` does."""
        report = build(self.model, folder, self.board, **self._choices, **without_nones(options))
        return Build(Path(folder).absolute(), report)
