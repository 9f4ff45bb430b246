"""The reports that quantization returns: the widths that it chose, and how exact the result is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from loopwire.machines.errors import CheckFailed


@dataclass(frozen=True, kw_only=True)
class Tradeoff:
    """One choice of widths on a board. Its rate is estimated, and None if it does not fit."""

    widths: dict[str, int]
    quality: str
    streamed: bool
    passes_per_second: int | None
    chosen: bool = False


@dataclass(frozen=True, kw_only=True)
class Summary(ABC):
    """What every report has. Its counts are of fresh cases, which neither calibration nor the
    search saw."""

    passes: ClassVar[str] = "passes"
    """What a user calls the network's forward passes."""

    parameters: int
    """The number of weights and biases, after factoring."""
    checked: int
    wrong: int
    """Cases where the integer model differs from the interpreter or, with none, the float model."""
    changed: int
    """Cases where the integer model differs from the float model."""
    weight_bits: int
    activation_bits: int
    residual_bits: int
    notes: tuple[str, ...]
    tradeoffs: tuple[Tradeoff, ...] = ()
    """If the widths were chosen for a board, all the choices that were compared."""

    @property
    def widths(self) -> dict[str, int]:
        return {"weights": self.weight_bits, "activations": self.activation_bits}

    @property
    def quality(self) -> str:
        """The result of the check, in a few words."""
        return f"{self.wrong:,} of {self.checked:,} wrong"

    @property
    @abstractmethod
    def verdict(self) -> str:
        """The result of the check, in a sentence or two."""


@dataclass(frozen=True, kw_only=True)
class Report(Summary):
    """The report for a machine that must be exact."""

    float_wrong: int
    float_tied: int
    """Cases that the float model gets right, but with almost no margin."""
    worst_margin: float | None
    """The smallest margin, in float logits, among the integer model's right answers."""
    counted: str = "states"
    """What the cases are called: states or, for MicroPy, steps."""

    @property
    def verdict(self) -> str:
        return (
            f"It is wrong on {self.wrong:,} of {self.checked:,} fresh {self.counted}, and differs "
            f"from the float model on {self.changed:,}."
        )


@dataclass(frozen=True, kw_only=True)
class TextReport(Summary):
    """The report for a text model. Its counts are of next-token predictions on held-out text."""

    passes = "tokens"

    kl: float
    """The mean KL divergence of the integer model's probabilities from the float model's."""
    perplexity_ratio: float
    agreement: float
    """The share of predictions in which both models have the same likeliest token."""
    logit_error: float
    cache_bits: int

    @property
    def widths(self) -> dict[str, int]:
        return super().widths | {"cache": self.cache_bits}

    @property
    def quality(self) -> str:
        return f"KL {self.kl:.2g}"

    @property
    def verdict(self) -> str:
        return (
            f"On {self.checked:,} held-out tokens, the KL divergence from the float model is "
            f"{self.kl:.2g}, the perplexity is {self.perplexity_ratio:.4f} times the float "
            f"model's, and {self.agreement:.2%} of top tokens are the same."
        )


class NoWidthsSuffice(CheckFailed):
    """Even the widest integers change decisions that the float model clearly gets right."""

    def __init__(self, message: str, layer: str) -> None:
        super().__init__(message)
        self.layer = layer
