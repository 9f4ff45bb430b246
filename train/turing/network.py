"""The network of the universal machine, whose weights end up sparse and on a coarse grid."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from loopwire.machines.turing.tokens import VOCABULARY
from loopwire.model.fields import column_count, features
from loopwire.model.importers.lag_transformer import POSITIONS, TURING_INPUTS, TURING_OUTPUTS
from loopwire.train.limits import require_within

HEADS = 2
GRID = 0.25
MAX_WEIGHT = 15 * GRID
MAX_WIDTH = 256

_KEY_WIDTH = 2
_VALUE_WIDTH = 12
_AT_EVERY_POSITION = "E", "Wk", "Wv"


@dataclass(frozen=True, kw_only=True)
class LagShape:
    width: int
    hidden: int

    def __post_init__(self) -> None:
        require_within("the width", [self.width], 1, MAX_WIDTH)
        require_within("the MLP width", [self.hidden], 1, MAX_WIDTH)

    @property
    def matrices(self) -> dict[str, tuple[int, int]]:
        width, keys, values = self.width, HEADS * _KEY_WIDTH, HEADS * _VALUE_WIDTH
        return {
            "E": (column_count(TURING_INPUTS), width),
            "P": (POSITIONS, width),
            "Wq": (keys, width),
            "Wk": (keys, width),
            "Wv": (values, width),
            "Wo": (width, values),
            "W1": (self.hidden, width),
            "W2": (width, self.hidden),
            "U": (column_count(TURING_OUTPUTS), width),
        }


class Pass(NamedTuple):
    logits: Tensor
    shares: Tensor
    """The attention, as `[batch, position, head]`."""
    values: Tensor
    """The activations that can grow largest. Training bounds them, so that they need few bits."""


class SparseNetwork(nn.Module):
    """All matrices are parts of one vector, so that a step makes few calls.

    A weight that has *settled* stays at its `level`, a multiple of `GRID`.
    """

    columns: Tensor
    copies: Tensor
    settled: Tensor
    levels: Tensor

    def __init__(self, shape: LagShape) -> None:
        super().__init__()
        self.shapes = shape.matrices
        starts, copies = [], []
        for name, size in self.shapes.items():
            starts.append(
                torch.randn(size).ravel() * (0.35 if name in ("E", "P") else 0.7 / size[1] ** 0.5)
            )
            copies.append(
                torch.full_like(starts[-1], POSITIONS if name in _AT_EVERY_POSITION else 1)
            )
        self.weights = nn.Parameter(torch.cat(starts))
        self.biases = nn.ParameterDict(
            {name: torch.zeros(self.shapes[name][0]) for name in ("W1", "W2", "U")}
        )
        columns = torch.from_numpy(features(TURING_INPUTS, np.arange(VOCABULARY)))
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("copies", torch.cat(copies), persistent=False)
        self.register_buffer("settled", torch.zeros_like(self.weights, dtype=torch.bool))
        self.register_buffer("levels", torch.zeros_like(self.weights))

    def _matrices(self) -> dict[str, Tensor]:
        weights = torch.where(self.settled, self.levels, self.weights)
        parts = torch.split(weights, [math.prod(size) for size in self.shapes.values()])
        return {
            n: part.view(size) for (n, size), part in zip(self.shapes.items(), parts, strict=True)
        }

    def cost(self) -> Tensor:
        """An L1 loss, in which each weight counts as often as the unrolled circuit has a copy of
        it."""
        return self.weights.abs() @ self.copies

    @torch.no_grad()
    def settle(self, free: int) -> None:
        """Fix the weights nearest to the grid, until at most `free` are left to train."""
        self.weights.clamp_(-MAX_WEIGHT, MAX_WEIGHT)
        nearest = (self.weights / GRID).round() * GRID
        # Zeros go first: the others still have to take over their work.
        distance = (self.weights - nearest).abs() + GRID / 4 * (nearest != 0)
        order = torch.where(self.settled, -1, distance).argsort(stable=True)
        self.levels.copy_(torch.where(self.settled, self.levels, nearest))
        self.settled[order[: max(len(order) - free, 0)]] = True

    def forward(self, windows: Tensor, noise: float = 0.0) -> Pass:
        """`noise` is the width of an error added to each value, as rounding will add one."""
        matrices, count = self._matrices(), len(windows)

        def rough(values: Tensor) -> Tensor:
            return values + torch.empty_like(values).uniform_(-noise / 2, noise / 2)

        def linear(name: str, rows: Tensor) -> Tensor:
            return rough(F.linear(rows, matrices[name], self.biases.get(name)))

        rows = self.columns[windows] @ matrices["E"] + matrices["P"]
        stream = rows[:, -1]
        products = linear("Wk", rows) * linear("Wq", stream)[:, None]
        scores = products.view(count, POSITIONS, HEADS, -1).sum(-1) * _KEY_WIDTH**-0.5
        shares = scores.softmax(1)
        values = linear("Wv", rows)
        mixed = shares[..., None] * values.view(count, POSITIONS, HEADS, -1)
        attended = stream + linear("Wo", mixed.sum(1).flatten(1))
        hidden = linear("W1", attended).relu()
        stream = attended + linear("W2", hidden)
        return Pass(
            linear("U", stream),
            shares,
            torch.cat([rows.flatten(1), values[:, 0], attended, hidden, stream], 1),
        )

    def tensors(self) -> dict[str, Tensor]:
        """The checkpoint's tensors, without the hidden units and stream columns that nothing
        reads."""
        matrices = {name: matrix.detach() for name, matrix in self._matrices().items()}
        biases = {name: bias.detach() for name, bias in self.biases.items()}

        def read(*readers: Tensor) -> Tensor:
            used = torch.cat(readers).any(0)
            return used if used.any() else ~used

        units = read(matrices["W2"][read(matrices["U"])])
        matrices["W1"], biases["W1"] = matrices["W1"][units], biases["W1"][units]
        matrices["W2"] = matrices["W2"][:, units]
        kept = read(*(matrices[name] for name in ("Wq", "Wk", "Wv", "W1", "U")))
        biases["W2"] = biases["W2"][kept]
        return {
            "P": matrices.pop("P")[:, kept],
            **{
                f"{name}.weight": matrix[kept] if name in ("Wo", "W2") else matrix[:, kept]
                for name, matrix in matrices.items()
            },
            **{f"{name}.bias": bias[None].clone() for name, bias in biases.items()},
        }
