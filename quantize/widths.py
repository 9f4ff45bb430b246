"""The number widths of an integer graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopwire.machines.errors import LoopwireError
from loopwire.model.arithmetic import MAX_TABLE_BITS, MAX_VALUE_BITS

WEIGHT_BITS = range(2, 13)
ACTIVATION_BITS = range(4, MAX_VALUE_BITS + 1)
RESIDUAL_EXTRA_BITS = 4

_LEAST_PRECISION = 10


def with_article(bits: int) -> str:
    """A width for use in a sentence, such as "a 7-bit" or "an 8-bit"."""
    return f"{'an' if bits in (8, 11, 18) else 'a'} {bits}-bit"


def _require_among(bits: int, allowed: range, what: str) -> None:
    if bits not in allowed:
        raise LoopwireError(f"{what} have {allowed[0]} to {allowed[-1]} bits, not {bits}")


@dataclass(frozen=True, kw_only=True)
class Widths:
    """Signed widths. `residual` is for values that no matrix reads: sums, scores and logits."""

    weight: int
    activation: int
    residual: int
    cache: int
    """The width of attention's keys and values."""
    fine: bool
    """Whether hardware is spent so that only the widths lose precision: tables interpolate, sums
    saturate instead of being cut for the worst case, and a residual's step grows with it."""

    def __post_init__(self) -> None:
        _require_among(self.weight, WEIGHT_BITS, "weights")
        _require_among(self.activation, ACTIVATION_BITS, "activations")
        _require_among(self.residual, range(self.activation, MAX_VALUE_BITS + 1), "residuals")
        _require_among(self.cache, ACTIVATION_BITS, "keys and values")

    @property
    def inner(self) -> int:
        """The width of attention weights, and of the inputs of tables, gates and rotations."""
        return self.residual if self.fine else self.activation

    @property
    def precision(self) -> int:
        """The bits to which softmaxes and norms are accurate. Tables that were much more precise
        than the weights would only cost block RAM."""
        needed = max(self.weight + 2, _LEAST_PRECISION) if self.fine else self.activation
        return min(needed, self.inner, MAX_TABLE_BITS)

    def covers(self, other: "Widths") -> bool:
        """Whether these widths cost at least as much as `other` in every respect."""
        return all(value >= vars(other)[name] for name, value in vars(self).items())

    @classmethod
    def of(
        cls, weight: int, activation: int, cache: int | None = None, *, fine: bool = False
    ) -> "Widths":
        """Widths with the usual residual. Activations of over 12 bits always get fine
        arithmetic."""
        return cls(
            weight=weight,
            activation=activation,
            residual=min(activation + RESIDUAL_EXTRA_BITS, MAX_VALUE_BITS),
            cache=activation if cache is None else cache,
            fine=fine or activation > MAX_TABLE_BITS,
        )

    def __str__(self) -> str:
        cache = "" if self.cache == self.activation else f", {with_article(self.cache)} cache"
        return (
            f"{self.weight}-bit weights, {self.activation}-bit activations{cache} "
            f"and {with_article(self.residual)} residual"
        )


def choices_of(weight: int | None, activation: int | None) -> tuple[Sequence[int], Sequence[int]]:
    """The weight widths and activation widths to search: all, or only the one that is given."""
    weights = WEIGHT_BITS if weight is None else [weight]
    activations = ACTIVATION_BITS if activation is None else [activation]
    Widths.of(weights[-1], activations[-1])
    return weights, activations
