"""Imports point one way, the core keeps its insides to itself, and importing stays cheap."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_lite as tg
from tinygrad_lite.core import Node

PACKAGE = Path(tg.__file__).parent

# Each part may import itself and the parts before it.
ORDER = [
    "trees", "spellings", "core", "recording", "journal", "ops", "transforms", "nn", "optim",
    "compiler", "training", "chain", "render", "check", "examples", "formula_file", "cli",
    "__init__", "__main__",
]  # fmt: skip


SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}
CORE = {path for path in SOURCES if path.parent.name == "core"}


def imported_names(path):
    """The dotted names that a file imports from the package when it runs."""
    pending = [SOURCES[path]]
    for node in pending:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            continue
        pending += ast.iter_child_nodes(node)
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            assert not getattr(node, "level", 0), "write imports in full"
            for alias in node.names:
                package, *rest = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if package == PACKAGE.name:
                    yield rest


def imported_parts(path):
    return {rest[0] if rest and rest[0] in ORDER else "__init__" for rest in imported_names(path)}


def file_of(parts):
    stem = PACKAGE.joinpath(*parts)
    found = SOURCES.keys() & {stem.with_suffix(".py"), stem / "__init__.py"}
    return found.pop() if found else file_of(parts[:-1])


def nodes_in(paths, kind):
    return [
        (path, node) for path in paths for node in ast.walk(SOURCES[path]) if isinstance(node, kind)
    ]


def places(found):
    return [f"{path.relative_to(PACKAGE)}:{node.lineno}" for path, node in found]


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_toward_the_core(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    allowed = set(ORDER[: ORDER.index(part) + 1])
    if part in ("examples", "formula_file", "cli"):
        allowed.add("__init__")  # these use the library as a user would
    assert files
    assert {name for path in files for name in imported_parts(path)} <= allowed


def test_every_part_has_a_place_in_the_order():
    parts = {
        path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")
    }
    assert parts == set(ORDER)


def test_no_files_import_each_other_in_a_circle():
    imports = {path: set(map(file_of, imported_names(path))) for path in SOURCES}
    assert imports[PACKAGE / "core" / "primitive.py"] > {PACKAGE / "core" / "value.py"}
    graphlib.TopologicalSorter(imports).prepare()  # which raises at a cycle


def test_no_private_name_of_the_core_is_used_outside_it():
    names = {node.attr for _, node in nodes_in(CORE, ast.Attribute)} - {"_getframe"}  # of sys
    names |= {node.name for _, node in nodes_in(CORE, ast.FunctionDef)}
    names |= {node.id for _, node in nodes_in(CORE, ast.Name)}
    private = re.compile(
        rf"""(\.|["']|import .*)\b({"|".join(filter(re.compile("_[a-zA-Z]").match, names))})\b"""
    )
    assert private.search("v._shown_grad") and private.search('getattr(v, "_conformed")')
    outside = SOURCES.keys() - CORE
    assert [
        (path.name, hit[0]) for path in outside if (hit := private.search(path.read_text("utf-8")))
    ] == []


def test_only_the_core_makes_or_rewires_a_node():
    outside = SOURCES.keys() - CORE
    made = [
        (p, call)
        for p, call in nodes_in(outside, ast.Call)
        if ast.unparse(call.func) in ("Node", "record")
    ]
    fields = set(Node.__slots__) - set(dir(tg.Value)) - {"call"}  # a label, as `name` is
    written = [
        (path, node)
        for path, node in nodes_in(outside, ast.Attribute)
        if isinstance(node.ctx, ast.Store)
        and node.attr in fields
        and ast.unparse(node.value) != "self"
    ]
    assert places(made + written) == []


def test_nothing_branches_on_the_name_of_an_operation():
    comparisons = nodes_in(SOURCES, ast.Compare)
    assert places(pair for pair in comparisons if "op.name" in ast.unparse(pair[1].left)) == []


def test_a_forward_and_a_backward_pass_stay_in_four_files_of_the_core():
    w, x, files = tg.Value(2.0), tg.Value(0.5), set()
    _ = (w * x).sigmoid()  # the first use of a type looks it up

    def note(frame, event, argument):
        if event == "call" and frame.f_code.co_name != "<lambda>":
            files.add(Path(frame.f_code.co_filename))

    sys.setprofile(note)
    try:
        (w * x).sigmoid().backward()
    finally:
        sys.setprofile(None)
    assert {path.stem for path in files & CORE} == {"operand", "primitive", "value", "graph"}


def test_importing_loads_numpy_and_no_other_dependency():
    code = (
        "import sys; before = set(sys.modules); import tinygrad_lite;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent, text=True)
    assert set(loaded.split()) - sys.stdlib_module_names == {"numpy", "tinygrad_lite"}
