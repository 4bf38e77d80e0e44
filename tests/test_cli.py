"""The `tinygrad-lite` command."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tinygrad_lite.cli import SAMPLE, main

ROOT = str(Path(__file__).parents[1])


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def explain(capsys, *arguments):
    assert main(["explain", str(SAMPLE), *arguments]) == 0
    return capsys.readouterr().out


def as_a_process(*arguments, stdout=subprocess.PIPE, **environment):
    command = [sys.executable, "-m", "tinygrad_lite", *arguments]
    environment = {**os.environ, "PYTHONPATH": ROOT, **environment}
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=environment)


def test_apple_prints_the_example_and_draws_it(capsys):
    assert main(["apple"]) == 0
    assert "0.0008251" in capsys.readouterr().out
    assert b"<svg" in Path("apple.svg").read_bytes()


def test_explain_prints_the_paths_and_writes_each_output(capsys):
    printed = explain(capsys, "--wrt", "x", "-o", "x.svg", "-o", "x.tex")
    assert "2 paths from x to L" in printed and "0.000825" in printed
    assert b"<svg" in Path("x.svg").read_bytes()
    assert b"\\begin{document}" in Path("x.tex").read_bytes()


def test_options_reach_the_explanation(capsys):
    assert "0.00834978195" in explain(capsys, "--wrt", "w1", "--digits", "9")
    assert "0.000825" not in explain(capsys, "--wrt", "x", "--blank")
    assert explain(capsys, "--latex").startswith("\\begin{align*}")
    assert len(explain(capsys, "--wrt", "x", "--expand")) > len(explain(capsys, "--wrt", "x"))
    several = explain(capsys, "--wrt", "x,b3", "--wrt", "a1")
    assert all(f"from {name} to L" in several for name in ("x", "b₃", "a₁"))
    explain(capsys, "--blank", "--direction", "TB", "-o", "sheet.dot")
    sheet = Path("sheet.dot").read_text(encoding="utf-8")
    assert "TB" in sheet and "0.449" not in sheet


def test_a_dash_reads_standard_input(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("x=3\ny=x²".encode()), "ascii"))
    assert main(["explain", "-"]) == 0
    assert "∂y/∂x = 6" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["explain", "absent.txt"], "absent.txt: No such file"),
        (["explain", "bad.txt"], "bad.txt: line 2: "),
        (["explain", "mine.txt", "--wrt", "q"], "q is not defined"),
        (["explain", "mine.txt", "--digits", "0"], "digits"),
        (["explain", "mine.txt", "-o", "a.jpg"], "end the name with .svg"),
        (["explain", "mine.txt", "-o", "absent/a.dot"], "No such file"),
        (["explain", "mine.txt", "-o", "./mine.txt"], "would overwrite"),
        (["apple", "-o", "a.jpg"], "end the name with .svg"),
    ],
)
def test_bad_input_gets_its_cause_and_loses_nothing(arguments, cause, capsys):
    Path("mine.txt").write_text("x = 1\ny = 2 * x")
    Path("bad.txt").write_text("x = 1\ny = 2x")
    assert main(arguments) == 1
    printed = capsys.readouterr()
    assert cause in printed.err and not printed.out
    assert Path("mine.txt").read_text() == "x = 1\ny = 2 * x"


def test_a_console_without_unicode_gets_the_signs_spelled_out():
    done = as_a_process("explain", str(SAMPLE), PYTHONIOENCODING="ascii")
    assert done.returncode == 0 and b"dL/dyhat = 2(yhat - y)" in done.stdout


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX pipe")
def test_a_closed_pipe_costs_no_traceback_and_no_picture():
    reading, writing = os.pipe()
    os.close(reading)
    done = as_a_process("apple", "-o", "a.dot", stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"") and Path("a.dot").exists()


def test_a_file_on_standard_input_is_not_overwritten(tmp_path):
    path = tmp_path / "n.txt"
    path.write_text("x = 2\ny = x * x\n")
    command = [sys.executable, "-m", "tinygrad_lite", "explain", "-", "-o", path]
    with path.open() as stdin:
        run = subprocess.run(command, stdin=stdin, capture_output=True, text=True)
    assert run.returncode and "Traceback" not in run.stderr
    assert path.read_text() == "x = 2\ny = x * x\n"
