"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
from pathlib import Path

import pytest

import tinygrad_lite as tg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples_of(page):
    return re.findall(r"^```python\n(.*?)^```$", text_of(page), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "manual"}
    tg.seed(0)
    for number, example in enumerate(examples_of(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)


def test_the_readme_shows_what_its_example_prints(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(examples_of(PAGES[0])[0], {})
    assert f"```text\n{capsys.readouterr().out}```" in text_of(PAGES[0])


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
