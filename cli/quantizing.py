"""The quantize command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from loopwire.cli import options
from loopwire.cli.console import show, show_progress

if TYPE_CHECKING:
    from loopwire.quantize.report import Summary

Bits = Annotated[int | None, Option(metavar="N", help="Use this width instead of searching.")]


def quantize(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="A trained network.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    machine: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE.py:FACTORY",
            help="What the network computes, if the checkpoint does not say.",
        ),
    ] = None,
    heads: Annotated[
        int | None, Option(metavar="N", help="Attention heads, if the checkpoint does not say.")
    ] = None,
    module: Annotated[
        str | None,
        Option(metavar="FILE.py:FACTORY", help="Text, encoder: FACTORY() returns the module."),
    ] = None,
    context: Annotated[
        int | None,
        Option(metavar="N", help="Text and MicroPy: the most tokens that the model reads."),
    ] = None,
    weight_bits: Bits = None,
    activation_bits: Bits = None,
    cache_bits: Annotated[
        int | None, Option(metavar="N", help="Text: the width of keys and values.")
    ] = None,
    max_kl: Annotated[
        float | None,
        Option(metavar="X", help="Text: the most KL divergence from float. [default: 0.001]"),
    ] = None,
    tokenizer: Annotated[
        Path | None,
        Option(metavar="FILE", help="Text: a tokenizer.json, SentencePiece or llama2.c file."),
    ] = None,
    board: Annotated[
        str | None,
        Option(metavar="NAME|FILE.toml", help="Choose the widths that run fastest on this board."),
    ] = None,
    calibration: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Token ids to calibrate on, a state or a sequence per line; or an encoder's "
            "inputs, as .npy, .npz or CSV.",
        ),
    ] = None,
    labels: options.Labels = None,
    max_error: Annotated[
        float | None,
        Option(metavar="X", help="Encoder: the most relative error. [default: 0.02]"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Turn a checkpoint, a llama2.c file or a Hugging Face folder into an integer model."""
    from loopwire.boards.fit.tradeoffs import fastest_on
    from loopwire.quantize.api import quantize_file
    from loopwire.quantize.widths import with_article

    with show_progress() as progress:
        report = quantize_file(
            checkpoint,
            output,
            machine=machine,
            heads=heads,
            module=module,
            context=context,
            weight_bits=weight_bits,
            activation_bits=activation_bits,
            cache_bits=cache_bits,
            max_kl=max_kl,
            tokenizer=tokenizer,
            calibration=calibration,
            choose=None if board is None else fastest_on(board),
            labels=labels,
            max_error=max_error,
            progress=progress,
        )
    widths = ", ".join(f"{bits}-bit {name}" for name, bits in report.widths.items())
    lines = [
        f"Wrote {output}: {report.parameters:,} parameters; {widths}, "
        f"{with_article(report.residual_bits)} residual.",
        report.verdict,
        *_tradeoff_lines(report),
        *report.notes,
    ]
    show({"model": str(output), **asdict(report)}, lines, as_json=as_json)


def _tradeoff_lines(report: "Summary") -> list[str]:
    rows = [["", *report.widths, "quality", "weights are", f"{report.passes} a second (estimated)"]]
    for each in report.tradeoffs:
        rate = "does not fit" if each.passes_per_second is None else f"{each.passes_per_second:,}"
        place = "streamed" if each.streamed else "on chip"
        rows.append(["*" * each.chosen, *map(str, each.widths.values()), each.quality, place, rate])
    sizes = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, sizes)) for row in rows if report.tradeoffs]
