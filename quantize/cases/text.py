"""Cases for a text model.

Text has many near ties, so the test compares probabilities, by their KL divergence, and not chosen
tokens.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.machine import Machine
from loopwire.machines.run import FLOATS
from loopwire.machines.token_file import read_sequences
from loopwire.model.arithmetic import MAX_TABLE_BITS
from loopwire.model.decoding import Decoding, require_decoder
from loopwire.model.graph import Graph
from loopwire.model.model import Model
from loopwire.model.progress import Progress, silent
from loopwire.quantize.balance import balance
from loopwire.quantize.blame import tracer_of, worst_layer
from loopwire.quantize.calibrate import Calibration, calibrate
from loopwire.quantize.cases.base import Quantized, Sample, multiply_adds
from loopwire.quantize.cases.search import ADVICE, SearchedCases
from loopwire.quantize.cases.states import TRACED_ROWS, sample_sizes
from loopwire.quantize.convert import Conversion
from loopwire.quantize.corpus import complete, own_samples, three_sets
from loopwire.quantize.divergence import TextComparison, Yardstick
from loopwire.quantize.keys import center_for_text
from loopwire.quantize.prepare import prepare
from loopwire.quantize.report import NoWidthsSuffice, TextReport
from loopwire.quantize.widths import ACTIVATION_BITS, Widths

MAX_KL = 0.001
"""The default limit, in nats. llama2.c's 8-bit format loses as much."""

_SEARCH_SHARE = 0.9
"""The search keeps to this share of the limit, so that the result holds on other text too."""
_CLEAR_FACTOR = 1.5
"""A test stops early once the mean divergence is above or below the limit by this factor."""
_LEAST_TRIED = 1024
_MULTIPLY_ADDS = 1e10
_KEPT_LOGITS = 1 << 26
_CHOICE_COUNTS = 2048, 16384
_WEIGHT_WIDTHS = 3
"""How many weight widths are offered, counting up from the narrowest that passes."""
_RANDOM_SHARE = 8
"""A prompt can be anything, so the ranges and the logit error are also measured on random tokens:
one context of them for this many of text."""
_BLAMED_TOKENS, _BLAMED_CONTEXTS = 64, 16


def calibrate_text(graph: Graph, contexts: Tokens, progress: Progress = silent) -> Calibration:
    centered = center_for_text(balance(prepare(graph)), contexts)
    return replace(calibrate(centered, contexts, progress, text=True), shared_angles=True)


class TextCases(SearchedCases[Machine]):
    """A case is one next-token prediction, in the user's text or in text that the model sampled."""

    options = (
        *SearchedCases.options,
        *("cache_bits", "max_kl", "calibration", "tokenizer_json", "start_token", "end_token"),
    )

    @cached_property
    def limit(self) -> float:
        if (limit := self.request.get("max_kl")) is None:
            return MAX_KL
        if not 0 < limit < np.inf:
            raise LoopwireError(f"--max-kl is a positive number, not {limit}")
        return limit

    @property
    def widest(self) -> Widths:
        weights, activations = self.choices
        return Widths.of(weights[-1], activations[-1], self.request.get("cache_bits"), fine=True)

    def calibrate(self) -> Calibration:
        graph, given, rng = self.graph, self.request.get("calibration"), self.rng
        require_decoder(graph)
        self.limit, self.widest  # noqa: B018 (bad options are refused before any work)
        if isinstance(given, str | Path):
            given = read_sequences(Path(given), graph.vocabulary)
        affordable = min(_MULTIPLY_ADDS / multiply_adds(graph), _KEPT_LOGITS / graph.vocabulary)
        choices = self.request.get("states") or int(np.clip(affordable, *_CHOICE_COUNTS))
        counts = min(choices, _CHOICE_COUNTS[0]), choices
        sets, self.notes = three_sets(graph, [] if given is None else list(given), counts, rng)
        # With both widths given there is no search, so its set is not sampled.
        sets = sets[::2] if self.given == 2 else sets
        start = self.request.get("start_token")
        whole = complete(graph, sets.reshape(-1, graph.positions), rng, self.progress, start)
        seen, *others = whole.reshape(sets.shape)
        self.searched = Yardstick(graph, others[0], kept=True)
        self.held_out = Yardstick(graph, others[-1])
        size = -(-len(seen) // _RANDOM_SHARE), graph.positions
        self.random = Yardstick(graph, rng.integers(graph.vocabulary, size=size))
        seen = np.vstack([rng.integers(graph.vocabulary, size=size), seen])
        return calibrate_text(graph, seen, self.progress)

    def _narrowest(self, choices: Sequence[int], make: Callable[[int], Widths]) -> Widths | None:
        """The first of the choices that passes, by a binary search, or None if the last fails."""
        if not (choices and self.promising(make(choices[-1]))):
            return None
        return make(
            choices[bisect_left(choices[:-1], True, key=lambda bits: self.promising(make(bits)))]
        )

    def widths(self) -> Iterator[Widths]:
        """Memory is what runs out first on a board. So for each weight width, this finds the
        narrowest cache, and then the narrowest activations. It also offers plain arithmetic if that
        passes, because its pipeline is shorter."""
        (weights, activations), widest = self.choices, self.widest
        of = partial(Widths.of, fine=True)
        if self.given == 2:
            return
        if not (first := self._narrowest(weights, lambda bits: replace(widest, weight=bits))):
            return
        cache = self.request.get("cache_bits")
        caches = [cache] if cache else range(ACTIVATION_BITS[0], widest.cache + 1)
        plain = [bits for bits in activations if bits <= MAX_TABLE_BITS and not cache]
        for weight in weights[weights.index(first.weight) :][:_WEIGHT_WIDTHS]:
            if cached := self._narrowest(caches, partial(of, weight, widest.activation)):
                yield (
                    self._narrowest(activations, partial(of, weight, cache=cached.cache)) or cached
                )
            if simple := self._narrowest(plain, partial(Widths.of, weight)):
                yield simple

    def passes(self, conversion: Conversion) -> bool:
        total, count, share = 0.0, 0, 0.0
        for part in self.searched.parts(conversion.logits):
            total, count = total + part.divergences.sum(), count + part.divergences.size
            share = total / count / (_SEARCH_SHARE * self.limit)
            if count >= _LEAST_TRIED and not 1 / _CLEAR_FACTOR < share < _CLEAR_FACTOR:
                break
        return bool(share <= 1)

    def check(self, conversion: Conversion) -> Quantized | None:
        found = self.held_out.compare(conversion.logits)
        return self._conclude(conversion, found) if found.kl <= self.limit else None

    def fallback(self) -> Quantized:
        conversion = self.convert(self.widest)
        found = self.held_out.compare(conversion.logits)
        if found.kl <= self.limit:
            return self._conclude(conversion, found)
        shortfall = (
            f"With {conversion.widths}, the KL divergence is {found.kl:.2g}, above {self.limit:g}"
        )
        if self.given or self.request.get("cache_bits"):
            return self._conclude(conversion, found, f"{shortfall}.")
        self.progress("Finding the layer that loses most", 0, None)
        count = min(-(-_BLAMED_TOKENS // self.graph.positions), _BLAMED_CONTEXTS)
        worst = self.held_out.contexts[np.argsort(-found.divergences.sum(1))[:count]]
        layer = worst_layer(self.calibration.graph, conversion, tracer_of(worst))
        message = f"no widths suffice. {shortfall}; layer {layer} loses most. {ADVICE}"
        raise NoWidthsSuffice(f"{message}, or raise --max-kl", layer)

    def _conclude(self, conversion: Conversion, found: TextComparison, *remarks: str) -> Quantized:
        error = float(max(found.errors.max(), self.random.compare(conversion.logits).errors.max()))
        decoding = Decoding(
            logit_step=float(conversion.logit_step),
            logit_error=error,
            kl=found.kl,
            tokenizer=self.request.get("tokenizer_json"),
            start_token=self.request.get("start_token"),
            end_token=self.request.get("end_token"),
        )
        graphs = {"float_graph": self.graph, "integer_graph": conversion.graph}
        model = Model(machine=self.machine, **graphs, decoding=decoding)
        changed, widths = int(found.changed.sum()), conversion.widths
        report = TextReport(
            parameters=model.parameters,
            checked=found.changed.size,
            wrong=changed,
            changed=changed,
            kl=found.kl,
            perplexity_ratio=found.perplexity_ratio,
            agreement=1 - changed / found.changed.size,
            logit_error=error,
            weight_bits=widths.weight,
            activation_bits=widths.activation,
            residual_bits=widths.residual,
            cache_bits=widths.cache,
            notes=(*self.notes, *remarks),
        )
        return Quantized(model, report)

    def sample(self, integers: Graph, rng: np.random.Generator) -> Sample:
        count, traced = sample_sizes(self.graph, integers)
        contexts = own_samples(self.graph, min(count, -(-TRACED_ROWS // integers.positions)), rng)
        margins = integers.head.verdicts(integers.logits(contexts), self.graph.step(contexts))
        return Sample(
            what="tokens of the float model's own text",
            judge=FLOATS,
            margins=margins.ravel(),
            tracer=tracer_of(contexts[:traced]),
        )
