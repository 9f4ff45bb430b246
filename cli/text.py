"""What `run` and `sim` take and print for a text model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from loopwire.cli.console import Display, counted
from loopwire.cli.results import conclude
from loopwire.cli.watching import Audience
from loopwire.machines.errors import LoopwireError
from loopwire.model.progress import Progress

if TYPE_CHECKING:
    from loopwire.model.model import Model
    from loopwire.sim.append_lockstep import TextRun
    from loopwire.sim.observer import Observer
    from loopwire.sim.run import AnyBackend

    Opener = Callable[[Model, Progress], AbstractContextManager[AnyBackend]]

Prompt = Annotated[str | None, Option(metavar="N,N...", help="Text: the prompt, as token ids.")]
Words = Annotated[
    str | None, Option("--text", metavar="WORDS", help="Text: the prompt, for the tokenizer.")
]
Stop = Annotated[int | None, Option(metavar="TOKEN", help="Text: end after this token id.")]
Temperature = Annotated[float, Option(metavar="T", help="Text: 0 takes the likeliest token.")]
Seed = Annotated[
    int, Option(metavar="N", help="Text: equal seeds give equal samples. MicroPy: shuffle names.")
]


@dataclass(frozen=True)
class Request:
    prompt: str | None = None
    words: str | None = None
    stop: int | None = None
    temperature: float = 0.0
    seed: int = 0


def continue_text(
    model: "Model", request: Request, opener: "Opener", audience: Audience, max_steps: int | None
) -> None:
    from loopwire.model.tokenizer import Tokenizer
    from loopwire.quantize.state_file import parse_tokens
    from loopwire.sim.run import run_text

    if (request.prompt is None) == (request.words is None):
        raise LoopwireError("a text model starts from either --prompt 0,5,2 or --text WORDS")
    tokenizer = None if request.words is None else Tokenizer(model)
    if tokenizer:
        prompt = tokenizer.encode(request.words or "")
    else:
        prompt = parse_tokens(request.prompt or "", model.machine.vocabulary, "--prompt")

    def go(progress: Display, observer: "Observer | None") -> "TextRun":
        return run_text(
            model,
            prompt,
            opener(model, progress),
            max_steps=max_steps,
            stop=request.stop,
            temperature=request.temperature,
            seed=request.seed,
            observer=observer,
        )

    run = audience.watch(model, go)
    differences = [asdict(each) for each in run.differences]
    fields = {"tokens": run.tokens, "full": run.full, "differences": differences}
    lines = [_summary(run), f"tokens {','.join(map(str, run.tokens))}"]
    if tokenizer:
        fields |= {"prompt": prompt, "text": tokenizer.decode(run.tokens)}
        lines.append(tokenizer.decode(prompt + run.tokens))
    lines += [f"Step {each.step}: {each}." for each in run.differences]
    conclude(run, fields, lines, None, as_json=audience.as_json)


def _summary(run: "TextRun") -> str:
    ending = "Halted" if run.halted else "Filled the context" if run.full else "Stopped"
    cycles = f", {run.cycles:,} cycles" if run.cycles else ""
    ties = f" but for {counted(len(run.differences), 'near tie')}" if run.differences else ""
    verdict = "" if run.mismatch else f", in agreement with the float model{ties}"
    passes = counted(run.passes, "pass", "passes")
    return f"{ending} after {counted(run.steps, 'token')} ({passes}{cycles}){verdict}."
