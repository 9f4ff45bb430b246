"""Each folder imports only from earlier stages of the pipeline, and uses their interfaces."""

import ast
from collections import defaultdict
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PIPELINE = [
    "machines",
    "model",
    "train",
    "quantize",
    "hdl",
    "sim",
    "boards",
    "report",
    "api",
    "cli",
]
MAY_IMPORT = {folder: set(PIPELINE[:index]) for index, folder in enumerate(PIPELINE)} | {
    "quantize": {"machines", "model"},
    "hdl": {"machines", "model"},
}
BANNED_LIBRARIES = {"machines": {"torch", "amaranth", "amaranth_boards"}}


@cache
def nodes_in(source):
    return list(ast.walk(ast.parse(source)))


def imported_names(source, package):
    for node in nodes_in(source):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def is_allowed(name, folder):
    top, *rest = name.split(".")
    if top == "loopwire":
        # The files of api/ are the top-level package's own, and their names start with "_".
        return not rest or ("api" if rest[0][0] == "_" else rest[0]) in {
            folder,
            *MAY_IMPORT[folder],
        }
    # Bare folder names resolve in a checkout, but not once installed.
    return top not in {*PIPELINE, "tests", "bench", *BANNED_LIBRARIES.get(folder, ())}


def violations(source, path):
    package = ".".join(["loopwire", *path.parent.parts])
    return [name for name in imported_names(source, package) if not is_allowed(name, path.parts[0])]


@pytest.mark.parametrize("folder", [folder for folder in PIPELINE if (ROOT / folder).is_dir()])
def test_folder_keeps_to_the_import_table(folder):
    found = {
        str(path): violations(path.read_text(encoding="utf-8"), path.relative_to(ROOT))
        for path in (ROOT / folder).rglob("*.py")
    }
    assert found
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        ("machines/a.py", "import torch.nn", ["torch.nn"]),
        ("machines/a.py", "def f():\n    from amaranth import Module", ["amaranth.Module"]),
        ("model/a.py", "from loopwire import hdl, machines", ["loopwire.hdl"]),
        ("hdl/a.py", "import loopwire.quantize.api", ["loopwire.quantize.api"]),
        ("hdl/units/a.py", "from ...sim import bench", ["loopwire.sim.bench"]),
        ("sim/a.py", "import hdl", ["hdl"]),
        ("sim/a.py", "import torch, loopwire.hdl\nfrom . import bench", []),
    ],
)
def test_checker_catches_violations(path, source, expected):
    assert violations(source, Path(path)) == expected


INTERFACES = {"Machine", "Loop", "Core", "Backend", "Referee", "Run"}
MOST_TESTS_OF_A_KIND = 15


@pytest.fixture(scope="module")
def sources():
    paths = [path for folder in PIPELINE for path in (ROOT / folder).rglob("*.py")]
    return {path.relative_to(ROOT): path.read_text("utf-8") for path in paths}


def names_in(node):
    return {getattr(each, "id", None) or getattr(each, "attr", None) for each in ast.walk(node)}


def nodes_of(sources):
    return [(path, node) for path, text in sources.items() for node in nodes_in(text)]


def asked_about(node):
    """The classes in a test of an object's class."""
    match node:
        case ast.Call(func=ast.Name("isinstance" | "issubclass"), args=[_, classes]):
            return names_in(classes)
        case ast.MatchClass():
            return names_in(node.cls)
        case ast.Compare(left=ast.Call(func=ast.Name("type"))):
            return names_in(node)
    return set()


def kind_tests(sources):
    """Where code outside `machines/` asks which implementation of an interface it holds."""
    nodes, kinds = nodes_of(sources), set(INTERFACES)
    classes = [node for _, node in nodes if isinstance(node, ast.ClassDef)]
    while more := {c.name for c in classes if any(names_in(b) & kinds for b in c.bases)} - kinds:
        kinds |= more
    outside = [(path, node) for path, node in nodes if path.parts[0] != "machines"]
    return [f"{path}:{node.lineno}" for path, node in outside if asked_about(node) & kinds]


def port_tests(sources):
    """Where code finds out about a circuit or a loop by looking for the name of a port."""
    return [
        f"{path}:{node.lineno}"
        for path, node in nodes_of(sources)
        if isinstance(node, ast.Compare)
        and isinstance(node.left, ast.Constant)
        and names_in(node.comparators[0]) & {"members", "settings", "ports"}
    ]


def mutual_imports(sources):
    def module_of(path):
        return ".".join(["loopwire", *path.with_suffix("").parts]).removesuffix(".__init__")

    modules = {module_of(path): path for path in sources}
    edges = {
        (module, name if name in modules else name.rpartition(".")[0])
        for module, path in modules.items()
        for name in imported_names(sources[path], ".".join(["loopwire", *path.parent.parts]))
    }
    return sorted((one, other) for one, other in edges if one < other and (other, one) in edges)


def test_callers_seldom_ask_which_implementation_they_hold(sources):
    assert len(found := kind_tests(sources)) <= MOST_TESTS_OF_A_KIND, found
    assert port_tests(sources) == []


def namesakes(sources):
    """Classes that share a name. An op has one name in floats and in integers, and the `Model` of
    `import loopwire` is the stored one with methods."""
    homes = defaultdict(list)
    for path, text in sources.items():
        if path.as_posix() not in ("model/float_ops.py", "api/_model.py"):
            for node in nodes_in(text)[0].body:
                if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                    homes[node.name].append(path.as_posix())
    return {name: paths for name, paths in homes.items() if len(paths) > 1}


def test_no_two_classes_share_a_name(sources):
    assert namesakes(sources) == {}
    assert namesakes({Path("a.py"): "class A: ...", Path("b.py"): "class A: ..."})


def test_no_two_files_import_each_other(sources):
    assert mutual_imports(sources) == []


def test_those_checks_catch_what_they_are_for():
    sources = {
        Path("machines/a.py"): "class A(Machine): ...\nclass B(A): ...\nisinstance(x, B)",
        Path("sim/a.py"): "from . import b\nisinstance(x, int | m.B)\ntype(x) is A",
        Path("sim/b.py"): "from loopwire.sim.a import f\n'seed' in core.signature.members",
    }
    assert kind_tests(sources) == ["sim/a.py:2", "sim/a.py:3"]
    assert port_tests(sources) == ["sim/b.py:2"]
    assert mutual_imports(sources) == [("loopwire.sim.a", "loopwire.sim.b")]
