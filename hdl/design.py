# amaranth: UnusedElaboratable=no
"""The folded engine in the state loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.lib import wiring
from numpy.typing import NDArray

from loopwire.hdl.core import Core
from loopwire.hdl.folded.engine import FoldedEngine
from loopwire.hdl.folded.schedule import Schedule
from loopwire.hdl.plan.jobs import Job
from loopwire.hdl.plan.parameters import Parameters
from loopwire.hdl.plan.plan import Plan
from loopwire.hdl.ports import STATE_PORTS
from loopwire.hdl.resources import Resources, estimate
from loopwire.hdl.state_loop import StateLoop
from loopwire.machines.machine import Guard


@dataclass(frozen=True, kw_only=True, eq=False)
class Design(Core):
    port_meanings = STATE_PORTS

    guards: Sequence[Guard]
    plan: Plan

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.plan)

    @cached_property
    def resources(self) -> Resources:
        return estimate(self.plan)

    @property
    def streamed(self) -> bool:
        return self.plan.work.streamed

    @property
    def cycles_per_pass(self) -> int:
        """With the stop test after it."""
        return self.schedule.cycles + StateLoop.test_clocks(self.guards)

    @property
    def start_cycles(self) -> int:
        """How long a run is busy besides its passes: the stop test before the first."""
        return StateLoop.test_clocks(self.guards) - 1

    @property
    def multiply_adds(self) -> int:
        """The array's useful work in a pass."""
        return sum(self.useful_work(job) for job in self.plan.jobs if job.product is not None)

    @staticmethod
    def useful_work(job: Job) -> int:
        assert job.product is not None
        return job.rows * sum(map(len, job.segments)) * sum(map(len, job.product.depth))

    @cached_property
    def weight_stream(self) -> NDArray[np.uint16]:
        return Parameters(self.plan).stream() if self.streamed else np.zeros(0, np.uint16)

    @property
    def choices(self) -> tuple[object, ...]:
        plan = self.plan
        in_logic, order = (plan.in_logic, plan.logic_columns), (self.streamed, plan.work.overlap)
        return self.guards, plan.shape, plan.family, in_logic, order

    def create(self) -> wiring.Component:
        return StateLoop(FoldedEngine(self.schedule), self.guards)
