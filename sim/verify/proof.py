"""A proof that a memory machine's network takes the right step from every state."""

from dataclasses import dataclass, field
from pathlib import Path

from loopwire.machines.machine import Witness
from loopwire.machines.memory import MemoryMachine
from loopwire.model.files import scratch_folder
from loopwire.model.model import Model
from loopwire.sim.run import run
from loopwire.sim.verify.result import Effort, Verification, save_witness

_WITNESS_STEPS = 20_000
"""Enough to walk to either end of a tape."""


@dataclass(kw_only=True)
class Proof(Verification):
    """No state is sampled. If the proof fails, `worst_state` is the one that refutes `claim`: its
    registers, and the words that the machine reads."""

    claim: str | None = None
    worst_state: list[int] = field(default_factory=list)
    unused: tuple[str, ...] = ("states", "search_states")

    def lines(self) -> list[str]:
        if self.proved:
            return ["Proved: from any registers and any memory, a pass takes the machine's step."]
        return [f"The proof fails: in the state {self.worst_state}, it is false that {self.claim}."]


def _shows_a_fault(model: Model, witness: Witness) -> bool:
    """Whether the witness really fails. The proof also covers states that no program reaches."""
    with scratch_folder() as folder:
        path = save_witness(witness, Path(folder, f"witness.{witness.suffix}"))
        return bool(run(model, path, max_steps=_WITNESS_STEPS, **witness.options).mismatch)


def verify_by_proof(model: Model, machine: MemoryMachine, effort: Effort) -> Proof:
    from loopwire.model.symbolic.proof import prove  # Only this needs the solver.

    effort.progress("Proving", 0, None)
    if not (found := prove(model.integer_graph, machine)):
        return Proof(parameters=model.parameters, proved=True)
    witness = machine.reaching(found.registers, found.cells)
    return Proof(
        parameters=model.parameters,
        checked=1,
        wrong=1,
        claim=found.claim,
        worst_state=found.state.tolist(),
        witness=witness if _shows_a_fault(model, witness) else None,
    )
