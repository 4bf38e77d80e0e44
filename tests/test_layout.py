"""Imports point one way, and importing the package stays cheap."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_lite as tg

PACKAGE = Path(tg.__file__).parent

# Each part may import itself and the parts before it.
LAYERS = "trees spellings core journal ops transforms nn optim compiler training chain render check"
ORDER = [*LAYERS.split(), "examples", "formula_file", "cli", "__init__", "__main__"]


def imported_parts(path):
    pending = [ast.parse(path.read_text(encoding="utf-8"))]
    for node in pending:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            continue
        pending += ast.iter_child_nodes(node)
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            assert not getattr(node, "level", 0), "write imports in full"
            for alias in node.names:
                package, *rest = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if package == PACKAGE.name:
                    yield rest[0] if rest and rest[0] in ORDER else "__init__"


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


def test_importing_loads_numpy_and_no_other_dependency():
    code = (
        "import sys; before = set(sys.modules); import tinygrad_lite;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent, text=True)
    assert set(loaded.split()) - sys.stdlib_module_names == {"numpy", "tinygrad_lite"}
