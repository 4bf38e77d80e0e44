"""The apple-yield example, against figures worked out independently in 30-digit arithmetic."""

import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, optim
from tinygrad_lite.examples import apple

# For each parameter: its gradient and its value after a step, each exact and then as lectured.
STEP = {
    "w₁": (0.00834978194958, 0.01, 0.751650, 0.75),
    "b₁": (-0.0151814217265, -0.01, -0.214819, -0.22),
    "w₂": (-0.00819232421788, -0.01, 0.838192, 0.84),
    "b₂": (0.0148951349416, 0.01, 0.905105, 0.91),
    "w₃": (0.154151236531, 0.15, -0.304151, -0.30),
    "w₄": (0.27552041342, 0.26, -0.135520, -0.12),
    "b₃": (0.448844248146, 0.43, -0.788844, -0.77),
}
EDGES = {
    ("ŷ", "L"): 0.448844, ("b₃", "ŷ"): 1, ("w₃", "ŷ"): 0.343440, ("w₄", "ŷ"): 0.613844,
    ("a₁", "ŷ"): -0.15, ("a₂", "ŷ"): 0.14,
    ("w₁", "a₁"): -0.124019, ("b₁", "a₁"): 0.225489, ("x", "a₁"): 0.171372,
    ("w₂", "a₂"): -0.130372, ("b₂", "a₂"): 0.237040, ("x", "a₂"): 0.196743,
}  # fmt: skip


def first_loss(parameters):
    return apple.squared_error(parameters, *apple.first_sample())


def test_the_table_is_standardised_with_the_sample_deviation():
    assert apple.standardised(apple.RAINFALL).round(2).tolist() == [-0.55, 0.07, 1.42, -1.25, 0.31]
    assert apple.standardised(apple.YIELD).round(2).tolist() == [-0.53, 0.12, 1.11, -1.41, 0.70]


def test_the_forward_pass():
    text = str(tg.explain(first_loss(apple.initial_parameters()), digits=12))
    for number in ("0.343440374178", "0.613844144284", "−0.305577875927", "0.0503652897735"):
        assert f" = {number}\n" in text


def test_one_step_of_gradient_descent():
    parameters = apple.initial_parameters()
    first_loss(parameters).backward()
    optim.SGD(parameters, lr=apple.STEP_RATE).step()
    for parameter in parameters:
        gradient, printed_gradient, after, printed_after = STEP[parameter.name]
        assert float(f"{parameter.grad:.12g}") == gradient
        assert round(parameter.item(), 6) == after
        assert parameter.grad == pytest.approx(printed_gradient, abs=0.02)
        assert parameter.item() == pytest.approx(printed_after, abs=0.02)
    assert round(first_loss(parameters).item(), 3) == 0.200


def test_the_edges_and_the_two_paths_from_x():
    story = tg.explain(first_loss(apple.initial_parameters()))
    edges = {
        path.names[at : at + 2]: round(factor, 6)
        for path in story.paths
        for at, factor in enumerate(path.factors)
    }
    assert edges == EDGES
    assert [story[name].path_count for name in STEP] == [1] * 7
    products = [f"{path.contribution:.12g}" for path in story["x"].paths]
    assert products == ["0.0123629620015", "-0.0115378805122"]
    assert f"{story['x'].total:.11g}" == "0.00082508148938"


def test_the_lectures_trained_parameters_fit():
    trained = [Value(p) for p in (2.46, -0.05, -1.82, -1.53, 1.30, -1.98, -0.10)]
    x, y = apple.standardised(apple.RAINFALL), apple.standardised(apple.YIELD)
    assert round(apple.squared_error(trained, x, y).mean().item(), 6) == 0.009259


def test_the_command_prints_each_stage_and_draws_the_readmes_picture(tmp_path, capsys):
    apple.main(tmp_path / "apple.svg")
    printed = capsys.readouterr().out
    assert printed.startswith("A network with two hidden units")
    assert "x = (rainfall − 85.6) / 33.97" in printed
    assert "∂L/∂w₁ = ∂L/∂ŷ · ∂ŷ/∂a₁ · ∂a₁/∂w₁ = 0.4488 × (−0.15) × (−0.124) ≈ 0.00835" in printed
    assert "∂L/∂x = 0.012363 − 0.0115379 = 0.0008251" in printed
    assert re.search(r"w₁ +0.00834978 +0.00834978", printed)
    assert "gradcheck ok" in printed
    assert re.search(r"b₃ +−0.34 +0.4488 +−0.7888", printed)
    assert float(re.search(r"squared error goes from \S+ to (\S+)\.\n", printed)[1]) < 0.009259

    def text_of(path):  # positions depend on the fonts installed
        return sorted(text.text for text in ElementTree.parse(path).findall(".//{*}text"))

    drawn = text_of(tmp_path / "apple.svg")
    assert "∂L/∂w₁ = 0.00835" in drawn
    stale = "docs/apple.svg is out of date: run `python docs/pictures.py`"
    assert text_of(Path(__file__).parents[2] / "docs" / "apple.svg") == drawn, stale
