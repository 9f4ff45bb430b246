"""Runs one `loopwire` command, and times the Python functions behind it as it calls them.

python -m bench.probe RESULT.json MODULE.FUNCTION,... ARGUMENTS...
"""

import json
import sys
from importlib import import_module
from pathlib import Path

from bench.figures import cpu_seconds, usages
from loopwire.cli.main import main as loopwire

_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


def peak_megabytes():
    """Of the largest process."""
    return max(usage.ru_maxrss for usage in usages()) / _PER_MEGABYTE


def time_calls(name, totals):
    """Commands import their functions when they call them, and so find the timed one."""
    path, _, attribute = name.rpartition(".")
    module = import_module(f"loopwire.{path}")
    function = getattr(module, attribute)

    def timed(*arguments, **options):
        seconds, megabytes = cpu_seconds(), peak_megabytes()
        try:
            return function(*arguments, **options)
        finally:
            totals["function_seconds"] += cpu_seconds() - seconds
            totals["function_megabytes"] += peak_megabytes() - megabytes
            totals["uncalled"] = [each for each in totals["uncalled"] if each != name]

    setattr(module, attribute, timed)


def main():
    result, functions, *arguments = sys.argv[1:]
    names = [name for name in functions.split(",") if name]
    totals = {"function_seconds": 0.0, "function_megabytes": 0.0, "uncalled": names}
    for name in names:
        time_calls(name, totals)
    try:
        loopwire(arguments)
    except SystemExit:
        Path(result).write_text(json.dumps(totals | {"megabytes": peak_megabytes()}))
        raise


if __name__ == "__main__":
    main()
