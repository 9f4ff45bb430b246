"""A generated text, with the tokens that the network weighed at each place."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.text.probabilities import log_softmax
from loopwire.machines.text.referee import TextRun, padded
from loopwire.machines.text.tokenizer import Tokenizer
from loopwire.model.graph import Graph
from loopwire.model.model import Model
from loopwire.model.op import Array
from loopwire.report.packing import Palette, clipped

_ALTERNATIVES = 8
_LONGEST_TOKEN = 32
"""So that the longest context fits a page, whatever its tokens spell."""


def _token_speller(model: Model) -> Callable[[int], str] | None:
    """None if the model has no tokenizer that works here: its tokens are then shown as ids."""
    try:
        tokenizer = Tokenizer(model.decoding.tokenizer if model.decoding else None)
    except LoopwireError:
        return None
    return lambda token: clipped(tokenizer.decode([token]), _LONGEST_TOKEN)


def text_view(model: Model, graph: Graph, run: TextRun, seen: object) -> dict[str, Any]:
    assert model.decoding is not None
    prompt = run.prompt
    words, context = Palette[int](), [*prompt, *run.tokens]
    # Only a wrong token can lie outside the vocabulary, and nothing follows it.
    inputs = padded(np.array(context).clip(0, graph.vocabulary - 1), graph.positions)
    places = slice(len(prompt) - 1, len(context) - 1)
    floats = logits = model.float_graph.batch_logits(inputs[None])[0, places]
    if graph is model.integer_graph:
        logits = graph.batch_logits(inputs[None])[0, places] * np.float32(model.decoding.logit_step)
    differences = {each.step: str(each) for each in run.differences}

    def describe(step: int, token: int, own: Array, exact: Array) -> dict[str, Any]:
        shown = np.argsort(-own, kind="stable")[:_ALTERNATIVES].tolist()
        shown += [token] if token not in shown and 0 <= token < len(own) else []
        chances = np.exp(log_softmax(np.stack([own, exact]))).T[shown].astype(float).round(4)
        choices = zip(words.numbers(shown), *chances.T.tolist(), strict=True)
        return {
            "step": step,
            "token": words[token],
            "choices": [*choices],
            "difference": differences.get(step),
        }

    steps = range(1, run.steps + 1)
    frames = [{"step": 0, "choices": []}, *map(describe, steps, run.tokens, logits, floats)]
    spell, start = _token_speller(model), words.numbers(prompt)
    return {
        "prompt": start,
        "frames": frames,
        "words": [[n, spell(n) if spell and 0 <= n < graph.vocabulary else None] for n in words],
    }
