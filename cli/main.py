"""The `loopwire` command. Each command imports what it needs, so that help is quick."""

import json
import sys
from contextlib import suppress
from typing import Annotated

import typer

from loopwire.cli import compiling, listing, quantizing, reporting, running, training
from loopwire.cli.console import echo, note, standard_streams
from loopwire.cli.options import CheckedCommand
from loopwire.cli.signals import exit_on_signals
from loopwire.machines.errors import CheckFailed, LoopwireError

_BROKEN_PIPE = 141
"""What a shell reports for any program whose reader has left."""

app = typer.Typer(
    help="Compile a trained transformer into a computer on an FPGA.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    training.train,
    quantizing.quantize,
    training.tune,
    training.verify,
    compiling.generate,
    running.sim,
    running.run,
    compiling.build,
    compiling.flash,
    reporting.report,
):
    app.command(cls=CheckedCommand)(_command)
app.command("list")(listing.list_all)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        echo(f"loopwire {version('loopwire')}\n")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _cause(error: Exception) -> str:
    match error:
        case typer.TyperException():
            return error.format_message()
        case MemoryError():
            return f"out of memory. {error}".strip()
        case OSError(filename=name, strerror=reason) if name and reason:
            return f"{name}: {reason}"
    return str(error)


def _report(error: Exception, arguments: list[str]) -> None:
    if context := getattr(error, "ctx", None):  # A usage error knows its command.
        note(f"{context.get_usage()}\nTry '{context.command_path} --help' for help.\n")
    note(f"Error: {_cause(error)}")
    if "--json" in arguments:
        with suppress(OSError):
            echo(json.dumps({"error": _cause(error)}) + "\n")


def _run(arguments: list[str]) -> int:
    # Typer's own entry point would give a broken pipe status 1, and a usage error no JSON.
    command = typer.main.get_command(app)
    try:
        with exit_on_signals(), command.make_context("loopwire", [*arguments]) as context:
            from loopwire.sim.rtl.cache import writable_user_cache

            with writable_user_cache():
                command.invoke(context)
    except typer.Exit as ending:
        return ending.exit_code
    except BrokenPipeError:
        return _BROKEN_PIPE
    except (LoopwireError, CheckFailed, typer.TyperException, OSError, MemoryError) as error:
        if arguments:
            _report(error, arguments)
        else:
            note(_cause(error))  # This is the help text.
        return 1 if isinstance(error, CheckFailed) else 2
    return 0


def main(arguments: list[str] | None = None) -> None:
    with standard_streams():
        sys.exit(_run(sys.argv[1:] if arguments is None else arguments))
