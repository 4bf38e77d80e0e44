"""The `tinygrad-lite` command."""

import io
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_lite as tg
from tinygrad_lite.cli import SAMPLE, main

ROOT = str(Path(__file__).parents[1])
XOR = str(SAMPLE.with_name("xor.txt"))


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def explain(capsys, *arguments, file=SAMPLE):
    assert main(["explain", str(file), *arguments]) == 0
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


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["--decimals", "6"], "0.448844"),
        (["--lr", "1"], "−0.789"),  # b₃ after the step
        (["--language", "zh"], "前向传播"),
    ],
)
def test_an_option_changes_the_text(arguments, shown, capsys):
    assert shown in explain(capsys, *arguments) and shown not in explain(capsys)


def test_elements_explains_each_element_of_a_matrix(capsys):
    assert "from W[0,1] to L" in explain(capsys, "--elements", file=XOR)


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        (["--decimals", "0"], {"decimals": 0}),
        (["--lr", "0.5"], {"lr": 0.5}),
        (["--language", "zh"], {"language": "zh"}),
        (["--elements"], {"elements": True}),
        (["--style", "paths"], {"style": "paths"}),
        (["--style", "neurons", "--sample", "2"], {"style": "neurons", "sample": 2}),
        (["--slide"], {"slide": True}),
    ],
)
def test_an_option_reaches_the_picture(arguments, keywords, capsys, monkeypatch):
    calls, draw = [], tg.draw
    monkeypatch.setattr(tg, "draw", lambda *given, **named: calls.append(named) or draw(*given))
    explain(capsys, "-o", "a.dot", *arguments)
    assert keywords.items() <= calls[0].items()


def test_steps_writes_numbered_pictures_and_one_page(capsys):
    explain(capsys, "--wrt", "x", "--steps", "-o", "a.dot", "-o", "a.html")
    assert Path("a-01.dot").read_bytes() != Path("a-02.dot").read_bytes()
    assert Path("a.html").exists() and not Path("a.dot").exists()


@pytest.mark.parametrize("wrt", ["W[1,0],c", "W[1, 0] c", "c, W[-1,0]"])
def test_wrt_takes_an_element_among_other_names(wrt, capsys):
    printed = explain(capsys, "--wrt", wrt, "-o", "a.dot", file=XOR)
    assert "from W[1,0] to L" in printed and "from c to L" in printed
    assert "= −0.0356" in printed  # 0.51 × (0.7094 − 1 + 0.1508) / 2


def test_wrt_takes_any_spelling_of_a_name(capsys):
    Path("n.txt").write_text("W^[1] = [1, 2]; w_{1,2} = 3; L = w_{1,2} sum(W^[1])")
    printed = explain(capsys, "--wrt", "W^[1][0],w_{1,2}", file="n.txt")
    assert "from W⁽¹⁾[0] to L" in printed and "from w_{1,2} to L" in printed
    assert "from W⁽¹⁾ to L" in explain(capsys, "--wrt", "W^[1]", file="n.txt")


def test_encoding_reads_a_file_or_standard_input(capsys, monkeypatch):
    content = "x = 3\n损失 = x^2".encode("gbk")
    Path("n.txt").write_bytes(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert main(["explain", "n.txt"]) == 1 and "--encoding" in capsys.readouterr().err
    for file in ("n.txt", "-"):
        assert "∂损失/∂x = 6" in explain(capsys, "--encoding", "gbk", file=file)


@pytest.mark.parametrize("sample", sorted(SAMPLE.parent.glob("*.txt")), ids=lambda path: path.name)
def test_the_command_in_each_sample_runs(sample, capsys):
    command = shlex.split(sample.read_text("utf-8").split("# Try: ")[1].splitlines()[0])
    assert command[:3] == ["tinygrad-lite", "explain", sample.name]
    assert "to L" in explain(capsys, *command[3:], file=sample)
    assert b"<svg" in Path(command[-1]).read_bytes()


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
        (["explain", "mine.txt", "--wrt", "x[0]"], "there is no x[0]"),
        (["explain", "mine.txt", "--encoding", "utf-9"], "utf-9 is not an encoding"),
        (["explain", "vector.txt"], "Add a line: total = sum(y)"),
        (["explain", XOR, "--wrt", "X[0,0]"], "X is const"),
        (["explain", XOR, "--wrt", "W[2,0]"], "Indices start at 0"),
        (["explain", XOR, "--wrt", "W[i]"], "W[i]"),
        (["explain", "mine.txt", "--style", "paths", "-o", "a.dot"], "wrt"),
        (["explain", "mine.txt", "--steps"], "--steps needs a picture"),
        (["explain", "mine.txt", "--digits", "0"], "digits"),
        (["explain", "mine.txt", "-o", "a.jpg"], "end the name with .svg"),
        (["explain", "mine.txt", "-o", "absent/a.dot"], "No such file"),
        (["explain", "mine.txt", "-o", "./mine.txt"], "would overwrite"),
        (["apple", "-o", "a.jpg"], "end the name with .svg"),
    ],
)
def test_bad_input_gets_its_cause_and_loses_nothing(arguments, cause, capsys):
    Path("mine.txt").write_text("x = 1\ny = 2 * x")
    Path("bad.txt").write_text("x = 1\ny = 1/2x")
    Path("vector.txt").write_text("x = [1, 2]\ny = 2x")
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


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"tinygrad-lite {tg.__version__}\n"
