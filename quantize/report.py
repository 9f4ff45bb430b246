"""What quantization found."""

from dataclasses import dataclass

from loopwire.machines.errors import CheckFailed


@dataclass(frozen=True, kw_only=True)
class Report:
    """Counts are of fresh states that neither calibration nor the search saw."""

    parameters: int
    """Weights and biases, after factoring."""
    checked: int
    wrong: int
    """The integer model against the interpreter."""
    changed: int
    """The integer model against the float model."""
    float_wrong: int
    float_tied: int
    """States that the float model gets right by next to nothing."""
    weight_bits: int
    activation_bits: int
    residual_bits: int
    worst_margin: float | None
    """The least lead in logits of the integer model's right answers, if it has any."""
    notes: tuple[str, ...]
    counted: str = "states"
    """Or, for MicroPy, steps."""


@dataclass(frozen=True, kw_only=True)
class TextReport:
    """Counts are of held-out next-token choices. The float model is the only judge of text, so
    `wrong` and `changed` are the same."""

    parameters: int
    checked: int
    wrong: int
    changed: int
    agreement: float
    logit_error: float
    weight_bits: int
    activation_bits: int
    residual_bits: int
    notes: tuple[str, ...]


class NoWidthsSuffice(CheckFailed):
    """Even the widest integers change decisions that the float model clearly gets right."""

    def __init__(self, message: str, layer: str) -> None:
        super().__init__(message)
        self.layer = layer
