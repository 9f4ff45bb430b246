"""The `loopwire` command. Each command imports what it needs, so that help is quick."""

import json
import signal
import sys

import typer

from loopwire.cli import compiling, listing, reporting, running, training
from loopwire.cli.console import note
from loopwire.machines.errors import CheckFailed, LoopwireError

app = typer.Typer(
    help="Compile a trained transformer into a computer on an FPGA.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(training.train)
app.command()(compiling.quantize)
app.command()(training.tune)
app.command()(training.verify)
app.command()(compiling.generate)
app.command()(running.sim)
app.command()(running.run)
app.command()(compiling.build)
app.command()(compiling.flash)
app.command()(reporting.report)
app.command("list")(listing.list_all)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Being terminated should clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(arguments, prog_name="loopwire")
    except (LoopwireError, CheckFailed, OSError) as error:
        note(f"Error: {error}")
        if "--json" in arguments:
            print(json.dumps({"error": str(error)}))
        sys.exit(1 if isinstance(error, CheckFailed) else 2)
