"""Times each command and its Python function, at a usual size and at ten times that.

Seconds are CPU time, with that of the tools that a command starts. A function is timed inside its
command's process, and its memory is what it adds to that process's peak.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from bench.figures import ROOT, Figures
from bench.tool_jobs import MACHINES, SIZES, all_jobs

MOST_GROWTH = 12.5
"""For ten times the job. The rest is room for noise, and for sizes that are not quite tenfold."""
_NOISE = {"function_seconds": 0.1, "function_megabytes": 20}
"""Growth is taken from at least this."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    function_seconds: float
    function_megabytes: float


def _output(words):
    return words[words.index("-o") + 1] if "-o" in words else None


class Workshop:
    """A folder in which commands run. A file that one needs is made by the job that writes it."""

    def __init__(self, folder, jobs):
        self.folder, self.cache = folder, folder / "cache"
        self._makers = {_output(shlex.split(line)): line for job in jobs for line in job.lines}
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        self._environment = os.environ | {"LOOPWIRE_CACHE": str(self.cache), "PYTHONPATH": paths}

    def python(self, *arguments, statuses=(0,)):
        """The CPU seconds. This process stays small, as a child's peak memory starts from its."""
        before = sum(os.times()[2:4])
        done = subprocess.run(
            [sys.executable, "-m", *arguments],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode not in statuses:
            raise ChildProcessError(f"{shlex.join(arguments)}:\n{done.stdout}{done.stderr}")
        return sum(os.times()[2:4]) - before

    def measure(self, line, functions=()):
        words = shlex.split(line)
        for word in words:
            if word in self._makers and word != _output(words) and not self.has(word):
                self.measure(self._makers[word])
        # `verify` does all its work even if it finds a fault, where a run would end early.
        statuses = (0, 1) if words[0] == "verify" else (0,)
        result = self.folder / "cost.json"
        result.unlink(missing_ok=True)
        seconds = self.python(
            "bench.probe", result.name, ",".join(functions), *words, statuses=statuses
        )
        if not result.exists():
            raise ChildProcessError(f"`{line}` crashed")
        found = json.loads(result.read_text())
        if uncalled := found.pop("uncalled"):
            raise ChildProcessError(f"`{line}` did not call {', '.join(uncalled)}")
        return Cost(seconds, **found)

    def has(self, name):
        return (self.folder / name).exists()


def add_costs(figures, job, costs):
    """Prints a row of the table, and then what it misses."""
    title = f"{job.machine} {job.name}"
    cells = [
        f"{c.seconds:7.2f}{c.megabytes:6.0f}{c.function_seconds:10.2f}{c.function_megabytes:6.0f}"
        for c in costs
    ]
    print(f"{title:28}{job.size:14}", *cells, sep="  | ", flush=True)
    for size, cost, targets in zip(SIZES, costs, (job.most, job.most_tenfold), strict=False):
        for field, value in cost._asdict().items():
            most = targets.get(field)
            figures.add(f"{title}, {size}: {field}", round(value, 2), at_most=most, quiet=True)
    for field, noise in _NOISE.items() if len(costs) > 1 else ():
        usual, tenfold = (getattr(cost, field) for cost in costs)
        growth = round(tenfold / max(usual, noise), 1)
        figures.add(f"{title}: growth of {field}", growth, at_most=MOST_GROWTH, quiet=True)


def main():
    commands = list(dict.fromkeys(job.command for job in all_jobs()))
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--machines", nargs="+", choices=[*MACHINES, "any"])
    arguments.add_argument("--commands", nargs="+", choices=commands)
    arguments.add_argument("--long", action="store_true", help="add builds, a search and a proof")
    arguments.add_argument("--usual-only", action="store_true", help="leave out the tenfold size")
    arguments.add_argument("--micropy", type=Path, help="a model file, for the bundled model")
    arguments.add_argument("--folder", type=Path, help="keep the files here, and reuse them")
    options = arguments.parse_args()
    jobs = all_jobs(str(options.micropy.absolute())) if options.micropy else all_jobs()
    chosen = [
        job
        for job in jobs
        if job.machine in (options.machines or [job.machine])
        and job.command in (options.commands or commands)
        and job.long <= options.long
    ]
    if not chosen:
        arguments.error("no job is of that machine and command; some need --long")
    with Figures() as figures, tempfile.TemporaryDirectory(prefix="loopwire-") as scratch:
        workshop = Workshop(Path(options.folder or scratch).absolute(), jobs)
        workshop.folder.mkdir(parents=True, exist_ok=True)
        if not workshop.has("program.sq"):
            workshop.python("bench.tool_inputs")
        # Numba compiles its loops once after installing, which is no part of any one job.
        workshop.measure("run turing bb2")
        print(
            f"{'':28}{'Usual size':14}",
            *(f"{size:>7}    MB  function    MB" for size in SIZES),
            sep="  | ",
        )
        for job in chosen:
            if job.cold:
                shutil.rmtree(workshop.cache, ignore_errors=True)
            lines = job.lines[:1] if options.usual_only else job.lines
            try:
                add_costs(figures, job, [workshop.measure(line, job.functions) for line in lines])
            except ChildProcessError as error:
                print(error, file=sys.stderr)
                figures.add(f"{job.machine} {job.name}: failures", 1, at_most=0)


if __name__ == "__main__":
    main()
