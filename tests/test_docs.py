"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import inspect
import re
import shlex
from pathlib import Path

import pytest

import tinygrad_lite as tg
from tinygrad_lite.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples_of(page):
    """Each Python block, with the text block straight after it, if there is one."""
    example = r"^```python\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?"
    return re.findall(example, text_of(page), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "manual"}
    tg.seed(0)
    for number, (example, shown) in enumerate(examples_of(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or printed == shown


def test_the_formula_files_and_commands_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = text_of(ROOT / "docs/formulas.md")
    neuron, *others, error = re.findall(r"^```text\n(.*?)^```$", page, re.DOTALL | re.MULTILINE)
    commands = re.findall(r"^tinygrad-lite (explain .*)", page, re.MULTILINE)
    assert others and commands

    def run(formulas, command="explain neuron.txt"):
        Path("neuron.txt").write_text(formulas, encoding="utf-8")
        return main(shlex.split(command, comments=True))

    for command in commands:
        assert run(neuron, command) == 0
    for formulas in others:
        assert run(formulas) == 0
    capsys.readouterr()
    assert run(neuron.replace("½", "1/2")) == 1
    assert capsys.readouterr().err == error


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_architecture_page_quotes_the_real_code():
    """A quote is a `py` block that opens with its file's name. `...` stands for lines left out."""
    quotes = re.findall(
        r"^```py\n# (\S+)\n(.*?)^```$",
        text_of(ROOT / "docs/architecture.md"),
        re.DOTALL | re.MULTILINE,
    )
    assert len(quotes) >= 6
    for file, quote in quotes:
        lines = (line.strip() for line in text_of(ROOT / "tinygrad_lite" / file).splitlines())
        for line in filter(None, map(str.strip, quote.splitlines())):
            assert line == "..." or line in lines, f"{file} lacks, or has moved: {line}"


@pytest.mark.parametrize("package", [tg, tg.nn, tg.optim], ids=lambda package: package.__name__)
def test_the_reference_lists_every_public_name(package):
    listed = set(re.findall(r"\w+", " ".join(re.findall("`.*?`", text_of(ROOT / "docs/api.md")))))
    assert set(package.__all__) - listed == set()


def test_the_reference_gives_the_real_signatures():
    """It may leave out a parameter that the prose covers, but not misstate one."""
    public = {n: getattr(p, n) for p in (tg, tg.nn, tg.optim) for n in p.__all__}
    calls = re.findall(r"`(\w+)\(([^`]+)\)`", text_of(ROOT / "docs/api.md"))
    calls = [(name, arguments) for name, arguments in calls if name in public]
    assert len(calls) > 50
    for name, arguments in calls:
        real = inspect.signature(public[name]).parameters
        listed = inspect.signature(eval(f"lambda {arguments}: None")).parameters
        for position, parameter in enumerate(listed.values()):
            assert parameter.kind == real[parameter.name].kind, (name, parameter)
            if parameter.kind != parameter.KEYWORD_ONLY:
                assert list(real)[position] == parameter.name, (name, parameter)
            if parameter.default is not parameter.empty:
                assert parameter.default == real[parameter.name].default, (name, parameter)
