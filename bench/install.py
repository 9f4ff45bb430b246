"""Tries the committed tree as a new user would: from a clone, from a wheel and from a git URL.

In each, it runs the README's commands as they are typed there, except those that need a board. The
clone also times `make demo`, with no simulator built, once `make setup` has downloaded all.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.figures import ROOT, STORIES, STORIES_TOKENIZER, Figures
from tests.test_manual import blocks

TORCH = "torch==2.13.0"
_NEEDS_A_BOARD = r"loopwire flash|/dev/"


def readme_commands(readme):
    lines = [line for block in blocks(readme, "sh") for line in block.splitlines()]
    return [line for line in lines if not re.search(rf"^make |{_NEEDS_A_BOARD}", line)]


def from_clone(clone, folder, figures, environment):
    subprocess.run(["make", "--quiet", "setup"], cwd=clone, env=environment, check=True)
    with figures.timed("clone: CPU minutes for make demo", at_most=5):
        subprocess.run(["make", "demo"], cwd=clone, env=environment, check=True)
    return clone / ".venv/bin"


def _installed(source, folder):
    """The README leaves the simulator to the user, so this one is lent."""
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    tools = folder / "venv/bin"
    subprocess.run([tools / "pip", "install", "--quiet", TORCH, source], check=True)
    (tools / "verilator").symlink_to(shutil.which("verilator"))
    return tools


def from_wheel(clone, folder, *_):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-q", clone], check=True)
    return _installed(f"{next(clone.glob('dist/*.whl'))}[text]", folder)


def from_git(clone, folder, *_):
    # Python 3.11's own pip refuses a URL with no host.
    return _installed(f"loopwire[text] @ git+file://localhost{clone}", folder)


SOURCES = {"clone": from_clone, "wheel": from_wheel, "git": from_git}


def try_readme(name, folder, tools, figures, environment, skipped):
    readme = (ROOT / "README.md").read_text("utf-8")
    machine, example = blocks(readme, "python")
    (folder / "collatz.py").write_text(machine)
    (folder / "example.py").write_text(example)
    for path in (STORIES, STORIES_TOKENIZER):
        shutil.copy(path, folder)
    lines = [*readme_commands(readme), "python example.py"]
    lines = [line for line in lines if not (skipped and re.search(skipped, line))]
    environment = environment | {"PATH": f"{tools}{os.pathsep}{environment['PATH']}"}
    working = 0
    for line in lines:
        print(f"$ {line}", flush=True)
        working += not subprocess.run(line, shell=True, cwd=folder, env=environment).returncode
    figures.add(f"{name}: README commands that work", working, at_least=len(lines))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES)
    arguments.add_argument("--skip", metavar="PATTERN", help="leave out the commands that match")
    options = arguments.parse_args()
    # This environment's own programs must not stand in for those that an install lacks.
    ours = str(Path(sys.executable).parent)
    path = os.pathsep.join(each for each in os.get_exec_path() if each != ours)
    with Figures() as figures, tempfile.TemporaryDirectory(prefix="loopwire-") as scratch:
        clone = Path(scratch, "loopwire")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        environment = os.environ | {"PATH": path, "LOOPWIRE_CACHE": f"{scratch}/cache"}
        for name in options.sources:
            (folder := Path(scratch, name)).mkdir()
            tools = SOURCES[name](clone, folder, figures, environment)
            try_readme(name, folder, tools, figures, environment, options.skip)


if __name__ == "__main__":
    main()
