"""What a referee needs of a model, as protocols, because `machines` cannot import `model`."""

from typing import Any, Protocol

from numpy.typing import NDArray

from loopwire.machines.loop import Tokens


class Network(Protocol):
    @property
    def vocabulary(self) -> int: ...

    def step(self, tokens: Tokens) -> Tokens:
        """One forward pass of each sequence in a batch."""

    def logits(self, tokens: Tokens) -> NDArray[Any]: ...


class SeededNoise(Protocol):
    """The seeded noise with which a decoder samples."""

    @property
    def temperature(self) -> int: ...

    @property
    def seed(self) -> int: ...

    def noise(self, positions: Tokens, columns: int) -> NDArray[Any]: ...


class TextRecord(Protocol):
    """What a text model records of its logits and its tokens."""

    @property
    def logit_step(self) -> float: ...

    @property
    def logit_error(self) -> float: ...

    @property
    def tokenizer(self) -> str | None: ...

    @property
    def kl(self) -> float | None: ...

    @property
    def start_token(self) -> int | None: ...

    @property
    def end_token(self) -> int | None: ...

    def sampling(self, temperature: float, seed: int) -> SeededNoise: ...


class Networks(Protocol):
    """A `Model`. Its float graph is the reference for a machine that has no interpreter."""

    @property
    def float_graph(self) -> Network: ...

    @property
    def integer_graph(self) -> Network: ...

    @property
    def decoding(self) -> TextRecord | None: ...
