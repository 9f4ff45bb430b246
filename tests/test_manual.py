"""The manual's commands, examples and links, as they stand on its pages."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from loopwire.cli.main import app, main
from loopwire.machines.micropy import loader as micropy
from loopwire.machines.subleq import program as subleq
from loopwire.machines.turing import loader as turing
from loopwire.model.model import BUNDLED

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(text):
    lines = re.findall(r"^loopwire (.*)", text, re.MULTILINE)
    return [shlex.join(shlex.split(line, comments=True)) for line in lines]


_, TOUR, STORY, OWN_MACHINE, PIPELINE = map(commands, blocks(PAGES[ROOT / "README.md"], "sh"))
SHORTER = {
    "sieve": "--max-steps 100",
    "^sim": "--multipliers 14 --max-steps 2",
    "virtual": "--board icebreaker --max-steps 2",
}
NEEDS_A_BOARD_OR_A_LARGE_BUILD = "^build|^flash|/dev/"
ONLY_IMPORTED = {"link.md", "netlist.md"}
"""Their examples need those too."""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def status_of(line):
    more = [options for pattern, options in SHORTER.items() if re.search(pattern, line)]
    with pytest.raises(SystemExit) as ending:
        main(shlex.split(" ".join([line, *more])))
    return ending.value.code


@pytest.mark.parametrize("line", TOUR)
def test_the_readmes_tour(line):
    assert status_of(line) == 0


def test_the_readmes_pipeline(verilator):
    for line in PIPELINE:
        if line.startswith("train"):
            # It takes half a minute, and gives the bundled checkpoint.
            _, machine, _, checkpoint = line.split()
            shutil.copy(BUNDLED / f"{machine}.pt", checkpoint)
        elif not re.search(NEEDS_A_BOARD_OR_A_LARGE_BUILD, line):
            if line.startswith("sim"):
                # Other tests simulate the same designs of `subleq`, so each is compiled once.
                shutil.copy(BUNDLED / "subleq.safetensors", line.split()[1])
            assert status_of(line) == 0, line


def test_the_readmes_own_machine(capfd):
    source = next(each for each in blocks(PAGES[ROOT / "README.md"], "python") if "class" in each)
    Path("collatz.py").write_text(source)
    Path("start.txt").write_text("7\n")
    assert [status_of(line) for line in OWN_MACHINE] == [0, 0, 0]
    assert "in agreement with the interpreter.\nstate 1\n" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("model", "programs"), [("subleq", subleq), ("turing", turing), ("micropy", micropy)]
)
def test_every_bundled_program_runs_on_its_network(model, programs):
    for name in set(programs.bundled_programs()) - {"bb5"}:  # It would take hours.
        assert status_of(f"run {model} {name}") == 0, name


def parse(line):
    name, *arguments = shlex.split(line)
    typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_every_command_in_the_manual_parses():
    lines = commands("\n".join(PAGES.values()))
    assert len(lines) > len(TOUR) + len(STORY) + len(PIPELINE)
    for line in lines:
        parse(line)
    with pytest.raises(Exception, match="No such option"):
        parse("run subleq hello --at rtl")


def run_examples(page, only_imports=False):
    for block in blocks(next(text for path, text in PAGES.items() if path.name == page), "python"):
        if "\nprogram = " in block:
            micropy.parse_program(block)
            continue
        code = ast.parse(block)
        if only_imports:
            code.body = [each for each in code.body if isinstance(each, ast.ImportFrom)]
        exec(compile(code, page, "exec"), {"__name__": "example"})


@pytest.mark.parametrize("page", sorted(p.name for p in PAGES if blocks(PAGES[p], "python")))
def test_python_examples(page, request, monkeypatch):
    monkeypatch.setattr("loopwire.quantize.cases.text._CHOICE_COUNTS", (512, 512))
    if page == "api.md":
        request.getfixturevalue("verilator")
    if page == "text.md":
        run_examples("importing.md")
    run_examples(page, only_imports=page in ONLY_IMPORTED)


def test_the_readmes_figures_are_those_of_the_figures_page():
    def numbers(text):
        return re.findall(r"\d+(?:,\d{3})+|\d+(?:\.\d+)?", text)

    readme = PAGES[ROOT / "README.md"]
    rows = re.findall(r"^\|.*\|((?: [\d,]+ \|){3}.*)", readme, re.MULTILINE)
    assert len(rows) >= 7
    for *figures, ratio in map(numbers, rows):
        assert set(figures) <= set(numbers(PAGES[ROOT / "docs/figures.md"]))
        _, fpga, c = (int(each.replace(",", "")) for each in figures)
        assert float(ratio) == pytest.approx(fpga / c, rel=0.06)


def broken_links(path, text):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = (path.parent / file).resolve() if file else path
        headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings]
        return target.exists() and anchor in ["", *anchors]

    return [link for link in re.findall(r"\]\((?!http)(\S+?)\)", text) if not leads_somewhere(link)]


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    assert [link for path, text in PAGES.items() for link in broken_links(path, text)] == []
    readme = ROOT / "README.md"
    assert len(broken_links(readme, "[a](lost.md) [b](#lost) [c](#limits)")) == 2
    assert [p.name for p in PAGES if p != readme and f"(docs/{p.name})" not in PAGES[readme]] == []
