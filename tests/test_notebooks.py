"""Every notebook runs from top to bottom, and is committed with small, clean outputs."""

import os
from pathlib import Path

import nbclient
import nbformat
import pytest

import tinygrad_lite

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def count_pictures(notebook):
    return sum(any(k.startswith("image/") for k in o.get("data", {})) for o in outputs(notebook))


@each_notebook
def test_it_runs_without_warnings_and_draws_its_pictures(path, tmp_path, monkeypatch):
    # The kernel is a process of its own, and must import the package that is under test.
    monkeypatch.setenv("PYTHONPATH", str(Path(tinygrad_lite.__file__).parents[1]), os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    committed = count_pictures(notebook)
    nbclient.execute(notebook, cwd=tmp_path, timeout=120, kernel_name="python3")
    assert count_pictures(notebook) == committed > 0
    assert not [output for output in outputs(notebook) if "Warning" in output.get("text", "")]


@each_notebook
def test_it_is_committed_executed_and_small(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert path.stat().st_size < 400_000
