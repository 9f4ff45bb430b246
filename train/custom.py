"""Training a user's own machine, on single steps of the states that it samples."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from loopwire.machines.custom import Custom
from loopwire.machines.errors import LoopwireError
from loopwire.model.progress import Progress, silent
from loopwire.train.decisions import columns_of, decision_loss
from loopwire.train.encoder import Encoder, EncoderShape
from loopwire.train.noise import Noise
from loopwire.train.report import Report, conclude_checkpoint
from loopwire.train.trainer import Settings, Task, fit

_BATCH = 128


class CustomTask(Task):
    def __init__(self, machine: Custom, shape: EncoderShape) -> None:
        super().__init__()
        self.machine, bits = machine, machine.vocabulary.bit_length() - 1
        self.network = Encoder(shape, positions=machine.positions, token_bits=bits)

    def matrices(self) -> list[nn.Parameter]:
        return self.network.matrices()

    def losses(self, rng: np.random.Generator, done: float) -> Iterator[Tensor]:
        fields, places = self.network.fields, torch.arange(self.machine.positions).to(self.device)
        while True:
            states = self.machine.sample(rng, _BATCH)
            logits, _ = self.network(torch.from_numpy(states).to(self.device), places, Noise())
            wanted = columns_of(fields, self.machine.step(states), self.device)
            yield decision_loss(fields, logits, wanted).mean()


def train_custom(
    machine: Custom,
    output: str | Path,
    *,
    width: int = 32,
    depth: int = 2,
    heads: int = 2,
    hidden: int = 64,
    steps: int = 5000,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
) -> Report:
    """Write a checkpoint to quantize. The same call resumes a run that was cut off."""
    if machine.vocabulary.bit_count() != 1 or machine.vocabulary < 4:
        raise LoopwireError(
            "tokens are learned bit by bit, so the vocabulary must be 4 or a higher power of two, "
            f"not {machine.vocabulary}"
        )
    shape = EncoderShape(width=width, heads=(heads,) * depth, hidden=(hidden,) * depth)

    def finish(task: CustomTask, path: Path) -> None:
        checkpoint = task.network.checkpoint()
        checkpoint["config"]["machine"] = machine.name
        torch.save(checkpoint, path)

    task, history = fit(
        lambda: CustomTask(machine, shape),
        Settings(steps=steps, seed=seed),
        Path(output),
        finish,
        identity=f"{machine}, {shape}",
        device=device,
        progress=progress,
    )
    return conclude_checkpoint(task.network, machine, history, Path(output))
