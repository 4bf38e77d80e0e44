"""`explain` as text and LaTeX, its names, and its arguments."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, nn


def test_the_text_works_each_path_and_their_sum(apple):
    text = str(tg.explain(*apple))
    assert "a₁ = σ(w₁·x + b₁) = 0.343" in text
    assert "∂L/∂ŷ = 2(ŷ − y) = 0.449" in text
    assert "∂L/∂ŷ · ∂ŷ/∂a₁ · ∂a₁/∂x = 0.449 × (−0.15) × 0.171 = −0.0115" in text
    assert text.endswith("∂L/∂x = 0.012363 − 0.011538 = 0.000825")
    assert str(tg.explain(*apple, digits=6)).endswith("= 0.000825081")


def test_without_wrt_every_leaf_is_explained(apple):
    loss, x = apple
    story = tg.explain(loss)
    assert {part.name for part in story} == {"x", "w₁", "b₁", "w₂", "b₂", "w₃", "w₄", "b₃"}
    assert story.path_count == len(story.paths) == 9
    assert story[x].total == story["x"].total == pytest.approx(0.00082508148938)
    with pytest.raises(ValueError, match=r"story\[x\].total"):
        _ = story.total
    with pytest.raises(KeyError, match="matches 0"):
        story["a₁"]


def test_many_leaves_all_appear():
    leaves = [Value(float(at), f"p{at}") for at in range(200)]
    text = str(tg.explain(sum(at * leaf for at, leaf in enumerate(leaves)).named("s") + 0))
    assert all(f"∂L/∂p{at} = " in text for at in range(200))
    assert "∂L/∂p199 = 199, by 1 path" in text


def test_expand_shows_every_operation(apple):
    assert tg.explain(*apple).paths[0].names == ("x", "a₂", "ŷ", "L")
    assert len(tg.explain(*apple, expand=True).paths[0].names) == 9


def test_a_worksheet_has_the_forward_pass_and_no_derivative(apple):
    story = tg.explain(*apple, blank=True)
    for text in (str(story), story.latex()):
        assert "0.343" in text
        assert not any(number in text for number in ("0.449", "0.171", "0.0115", "0.000825"))
    assert "∂a₁/∂x = ______\n" in str(story)


def test_names_come_from_a_dict_and_the_rest_are_generated():
    a, x1, weights, data = Value(1.0), Value(2.0, "x1"), [Value(3.0)], np.array([1.0, 2.0])
    output = (a * x1 * weights[0] * Value(4.0) * data).sum()
    story = tg.explain(output, names=locals())
    assert [part.name for part in story] == ["a", "x1", "weights[0]", "x₂"]
    assert story.paths[0].names[-1] == "output"
    assert "data = [1, 2]" in str(story)
    assert a.name is None


def test_a_name_used_twice_is_told_apart():
    h = x = Value(1.0, "x")
    for _ in range(2):
        h = (2 * h).named("h")
    story = tg.explain(h + 1, x)
    assert story.paths[0].names == ("x", "h", "h", "L")
    assert "∂h⁽²⁾/∂h⁽¹⁾ = 2" in str(story)


def test_a_model_gives_names_and_matrix_rules(classifier):
    loss, model = classifier
    story = tg.explain(loss, model, names=model)
    assert story["0.weight"].paths[0].names == ("0.weight", "Z₁", "H₁", "Z₂", "H₂", "Z₃", "L")
    text = str(story)
    assert "Z₂ = H₁·W₂ᵀ + b₂, shape 32×8" in text
    assert "q = softmax(Z₃), shape 32×3" in text
    assert "∂L/∂Z₃ = (q − Y)/32" in text
    assert "∂L/∂Z₂ = (∂L/∂H₂) ⊙ [Z₂ > 0]" in text
    assert "∂L/∂W₂ = (∂L/∂Z₂)ᵀ·H₁    (32×8)ᵀ·(32×16) → 8×16" in text


def test_a_value_with_several_names_is_found_by_each():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = model[0].weight
    model[0].weight.data = np.array([[3.0]])
    loss = model(np.array([[2.0]])).sum()  # 2w², whose slope is 12
    assert tg.explain(loss, "1.weight", names=model).total == [[12]]
    assert tg.explain(loss, "1.weight[0, 0]", names=model).total == 12
    assert tg.explain(loss, names=model)["1.weight"].name == "0.weight"
    assert "Z₂ = Z₁·W₁ᵀ = [18]" in str(tg.explain(loss, names=model))
    x = Value(5.0, "own")
    for name in ("own", "first", "second", "third[0]"):
        assert tg.explain(x * x, name, names={"first": x, "second": x, "third": [x]}).total == 10


def test_a_layer_is_found_however_many_operations_it_takes():
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1, bias=False))
    story = tg.explain(model(np.ones((5, 4, 2))).sum(), "0.weight", names=model)
    assert story.paths[0].names == ("0.weight", "Z₁", "H₁", "Z₂", "L")


def test_a_convolution_starts_and_ends_as_an_image():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Conv2d(2, 3, 2))
    text = str(tg.explain(model(np.ones((5, 1, 8, 8))).sum(), names=model))
    assert "Z₁ = Conv2d(X, W₁, b₁), shape 5×2×6×6" in text
    assert "H₁ = relu(Z₁), shape 5×2×6×6" in text
    assert "Z₂ = Conv2d(H₁, W₂, b₂), shape 5×3×5×5" in text


def test_an_output_with_several_elements_takes_grad():
    v = Value([1.0, 2.0], "v")
    square = v * v
    with tg.no_grad():
        assert tg.explain(square, v, grad=[1.0, 10.0]).total.tolist() == [2, 40]
    with pytest.raises(ValueError, match=r"explain: the output has shape \(2,\)"):
        tg.explain(v * v)


def test_a_value_that_is_not_used_has_no_path():
    x, unused = Value(1.0, "x"), Value(1.0, "u")
    story = tg.explain(x * 2, unused)
    assert (story.path_count, story.paths, story.total) == (0, [], 0)
    assert "0 paths from u to L" in str(story)
    assert tg.explain(x).total == 1


def test_a_tiny_gradient_has_a_norm():
    v = Value(np.ones(400))
    assert "‖∂L/∂x₁‖ = 2e−199" in str(tg.explain((v * 1e-200).sum()))


@pytest.mark.parametrize("tool", [tg.explain, tg.draw])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"wrt": 3.0}, TypeError, "tracked Value or its name, but got a float"),
        ({"wrt": Value(1.0, requires_grad=False)}, TypeError, "constant Value"),
        ({"wrt": "q"}, ValueError, "no Values behind the output are named 'q'"),
        ({"wrt": []}, ValueError, "wrt is empty"),
        ({"names": ["x"]}, TypeError, "dict such as locals"),
        ({"names": {Value(1.0): "x"}}, TypeError, "maps each name to its Value"),
        ({"digits": 0}, ValueError, "digits"),
        ({"max_paths": -1}, ValueError, "max_paths"),
    ],
)
def test_bad_arguments_are_refused(apple, tool, arguments, error, message):
    with pytest.raises(error, match=message):
        tool(apple[0], **arguments)


@pytest.mark.parametrize("tool", [tg.explain, tg.draw])
def test_an_untracked_output_is_refused(tool):
    with pytest.raises(ValueError, match="not a tracked Value"):
        tool(Value(1.0).detach() * 2)


def test_latex_has_fractions_and_literal_names(apple, awkward):
    story = tg.explain(*apple)
    assert (
        r"\frac{\partial {L}}{\partial {\hat{y}}} = 2\left({\hat{y}} - {y}\right)" in story.latex()
    )
    assert story._repr_latex_().startswith(r"$$\begin{aligned}")
    latex = tg.explain(awkward[0]).latex()
    assert r"\mathrm{W\_\{ij\}}" in latex
    assert r"\mathrm{50\%\ \&\ \$x\ \#1}" in latex
    assert r"\text{权}\text{重}" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize("blank", [False, True])
def test_latex_compiles(tmp_path, apple, awkward, classifier, blank):
    v, h = Value([1e-9, 2.0], "x̂'"), Value(0.0, "α_1\n")
    for _ in range(12):
        h = (h + h).named("h²")
    corners = np.sqrt(h) + (v[[0, 1]] ** -2).max() + v[1:].sum() / (v[0] + 3)
    output = apple[0] + awkward[0] + classifier[0] + corners
    tg.explain(output, names=classifier[1], blank=blank).save(tmp_path / "story.tex")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "story.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout.decode(errors="replace")[-1500:]
    assert b"Missing character" not in (tmp_path / "story.log").read_bytes()


def test_text_is_saved_as_utf8(tmp_path, apple):
    story = tg.explain(*apple)
    story.save(tmp_path / "story.txt")
    assert (tmp_path / "story.txt").read_text(encoding="utf-8") == f"{story}\n"
    with pytest.raises(ValueError, match=r"\.txt or \.tex"):
        story.save(tmp_path / "story.svg")


def test_the_manual_shows_what_its_first_example_prints(capsys):
    manual = (Path(__file__).parents[2] / "docs" / "explaining.md").read_text(encoding="utf-8")
    code, printed = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", manual, re.S).groups()
    exec(code, {})
    assert capsys.readouterr().out == printed


def test_swapped_arguments_and_a_model_in_place_of_its_loss_are_refused(apple):
    loss, x = apple
    with pytest.raises(ValueError, match="swapped"):
        tg.explain(x, loss)
    with pytest.raises(TypeError, match="run the model first"):
        tg.draw(nn.Linear(2, 2))


def test_a_value_that_was_made_again_after_the_output_gets_a_note():
    loss = Value(1.0, "x") * 2
    assert "another Value of this name" in str(tg.explain(loss, Value(3.0, "x")))
    assert "another Value" not in str(tg.explain(loss, Value(3.0, "u")))


def test_linear_layers_on_sequences_read_as_they_do_on_rows():
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3, bias=False))
    x = np.linspace(-1, 1, 48).reshape(2, 6, 4)
    loss = (model(x) ** 2).sum()
    story = tg.explain(loss, "0.weight", names=model)
    assert "reshape" not in str(story)
    assert "H₁ = tanh(Z₁), shape 2×6×5" in str(story)
    assert "Z₂ = H₁·W₂ᵀ, shape 2×6×3" in str(story)
    assert "∂L/∂H₁ = (∂L/∂Z₂)·W₂" in str(story)
    assert "∂L/∂b₁ = sum(∂L/∂Z₁, axis=(0, 1))" in str(tg.explain(loss, names=model))
    loss.backward()
    np.testing.assert_allclose(story.paths[0].contribution, model[0].weight.grad)
    assert "reshape" in str(tg.explain(loss, "0.weight", names=model, expand=True))
