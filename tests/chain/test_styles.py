"""The styles of picture, slides and frames, measured on what Graphviz draws."""

import itertools
import json
import re
import struct
import tracemalloc

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, nn
from tinygrad_lite.render.layout import render


def widths(picture):
    lines = re.findall(r"^\t(\w+) -> (\w+) .*?penwidth=([\d.]+)", picture.source, re.M | re.S)
    return {(start, end): float(width) for start, end, width in lines}


def smallest_text(picture):
    """In points, on the page."""
    svg = picture._repr_svg_()
    scale = float(re.search(r"scale\((\S+)", svg)[1])
    return scale * min(map(float, re.findall(r'font-size="([\d.]+)"', svg)))


def crossings(picture):
    """The texts that a line runs through. A weight's own line passes behind it."""
    drawing, found = json.loads(render(picture.source, "json")), []
    texts = [
        (shape.get("id", ""), step)
        for shape in [*drawing["objects"], *drawing["edges"]]
        for step in shape.get("_ldraw_", [])
        if step["op"] == "T" and step["text"].strip()
    ]
    t = np.linspace(0, 1, 200)[:, None]
    for edge in drawing["edges"]:
        for points in (np.array(step["points"]) for step in edge["_draw_"] if step["op"] == "b"):
            pieces = zip(points[::3], points[1::3], points[2::3], points[3::3], strict=False)
            curves = [
                (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d
                for a, b, c, d in pieces
            ]
            x, y = np.concatenate(curves).T
            for owner, text in texts:
                (left, base), margin = text["pt"], float(edge["penwidth"]) / 2
                left -= text["width"] * "lcr".index(text["align"]) / 2
                is_inside = (x > left) & (x < left + text["width"])
                is_inside &= (y > base - 3 - margin) & (y < base + 12 + margin)
                found += [text["text"]] * bool(is_inside.any() and owner != edge["id"] + "w")
    return found


def sigmoids(depth, width=16):
    tg.seed(0)
    model = nn.MLP([width] * depth + [1], nn.Sigmoid)
    return model(np.ones((4, width))).sum(), model


@pytest.mark.parametrize("style", ["paths", "neurons"])
def test_a_first_weights_paths_fit_a_slide(two_two_two, style, tmp_path):
    picture = tg.draw(*two_two_two, style=style, slide=True, lr=0.5)
    picture.save(tmp_path / "slide.png", dpi=144)
    size = struct.unpack(">II", (tmp_path / "slide.png").read_bytes()[16:24])
    assert size == pytest.approx((1920, 1080), abs=2)
    assert smallest_text(picture) >= 14
    assert crossings(picture) == []


def test_the_search_for_crossings_finds_some(classifier):
    assert crossings(tg.draw(classifier[0], "0.weight[1, 1]", names=classifier[1], style="neurons"))


def test_a_slide_that_cannot_be_read_says_so(classifier):
    with pytest.warns(UserWarning, match=r"text of \d+ pt.*style='paths'"):
        tg.draw(
            classifier[0],
            names=classifier[1],
            expand=True,
            elements=False,
            slide=True,
            max_paths=6,
            wrt=classifier[1],
        )


def test_the_style_paths_leaves_all_else_out(two_two_two, svg_text):
    picture = tg.draw(*two_two_two, style="paths")
    assert len(widths(picture)) == 5
    assert {"w₁", "h₁", "o₁", "o₂", "L"} <= set(svg_text(picture))
    assert not {"w₂", "h₂"} & set(svg_text(picture))
    with pytest.raises(ValueError, match="wrt="):
        tg.draw(two_two_two[0], style="paths")


@pytest.mark.parametrize("style", ["graph", "neurons"])
@pytest.mark.parametrize("slide", [False, True])
def test_frames_reveal_each_step_on_one_layout(apple, style, slide, tmp_path):
    tg.draw(*apple, style=style, slide=slide).save(tmp_path / "step.svg", steps=True)
    frames = [path.read_text("utf-8") for path in sorted(tmp_path.glob("step-??.svg"))]
    assert len(frames) == {"graph": 17, "neurons": 10}[style]
    outlines = r'viewBox=".*?"|class="node">\s*<title>.*?</title>\s*<\w+ .*? ((?:d|cx)=.*?)/>'
    assert len({(*re.findall(outlines, x), re.search('viewBox=".*?"', x)[0]) for x in frames}) == 1
    hidden = [frame.count('fill-opacity="0.0') + frame.count('fill="none">') for frame in frames]
    assert hidden == sorted(hidden, reverse=True)
    assert hidden[0] > hidden[-1] == 0


def test_xor_as_neurons(xor, svg_text):
    picture = tg.draw(xor[0](), "0.weight[1, 0]", names=xor[1], style="neurons", sample=3)
    text = svg_text(picture)
    assert {"0.78", "0.48", "−1.03", "0.51", "W₁[1,0] = 0.42", "b = −0.78"} <= set(text)
    unit = text.index("H₁[3,1]")
    assert text[unit + 1 : unit + 3] == ["1.42", f"{2 * 0.1508 / 4 * 0.51:.3g}"]
    assert len(re.findall(r'-> .*color="#0072b2"', picture.source)) == 3
    with pytest.raises(ValueError, match="from 0 to 3"):
        tg.draw(xor[0](), style="neurons", sample=4)


@pytest.mark.parametrize("last", [nn.Sigmoid(), nn.Softmax(-1)])
@pytest.mark.parametrize("wrt", ["0.weight", "0.weight[1, 0]"])
def test_neurons_list_the_paths_of_explain_when_a_model_ends_in_an_activation(last, wrt, svg_text):
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2), last)
    output = model(np.array([[0.5, -1.0]]))
    loss = ((output - np.array([0.0, 1.0])) ** 2).sum()
    text = svg_text(tg.draw(loss, wrt, names=model, style="neurons"))
    explained = str(tg.explain(loss, wrt, names=model)).splitlines()
    routes = [line.strip() for line in explained if line.endswith("→ L")]
    assert [line for line in text if line.endswith("→ L")] == routes != []
    assert text[text.index("H₂[0,1]") + 1] == f"{output[0, 1].item():.3g}"


def test_columns_of_samples_and_scalars_are_neurons_too(two_two_two, svg_text):
    assert len(widths(tg.draw(two_two_two[0], style="neurons"))) == 4 + 4 + 2
    first, second = Value(np.arange(6.0).reshape(3, 2), "A"), Value(np.ones((1, 3)), "B")
    hidden = (first @ np.array([[1.0, 2.0], [0.5, -1.0]])).relu().named("h")
    text = svg_text(tg.draw((second @ hidden).sum(), style="neurons", sample=1))
    assert text[text.index("h[2,1]") + 1] == "3"
    with pytest.raises(ValueError, match="needs sums of inputs times weights"):
        tg.draw(Value(1.0).exp(), style="neurons")


def test_a_threshold_is_a_bias_and_a_frozen_matrix_is_still_the_weights(svg_text):
    matrix, x = Value([[1.0, 2.0], [3.0, 4.0]], "W", requires_grad=False), Value([0.5, -0.25], "x")
    hidden = (matrix @ x - Value([0.1, 0.2], "b")).tanh().named("h")
    text = svg_text(tg.draw((hidden**2).sum(), style="neurons"))
    unit = text.index("h[1]")
    assert (text[unit + 1], text[unit + 3]) == (f"{np.tanh(0.5 - 0.2):.3g}", "b = −0.2")
    assert text[text.index("x[1]") + 1] == "−0.25"


@pytest.mark.parametrize(
    "second",
    [
        lambda h, U, x: U @ h[::-1],
        lambda h, U, x: h + U @ h.tanh(),
        lambda h, U, x: U @ ((U @ h).tanh() + x),
        lambda h, U, x: (h - U @ x).tanh(),
        lambda h, U, x: (U @ x + (U @ h) * 2).tanh(),
    ],
)
def test_a_network_that_neurons_would_misrepresent_is_refused(second):
    first, x = Value(np.eye(2), "W"), Value([0.5, -0.25], "x")
    with pytest.raises(ValueError, match="style='modules'"):
        tg.draw(second(first @ x, Value(np.ones((2, 2)), "U"), x).sum(), style="neurons")


def test_frames_that_are_left_from_a_longer_picture_get_a_warning(apple, tmp_path):
    tg.draw(*apple).save(tmp_path / "step.dot", steps=True)
    with pytest.warns(UserWarning, match=r"step-05\.dot and any later"):
        tg.draw(Value(1.0) * 2).save(tmp_path / "step.dot", steps=True)


def test_wide_layers_are_elided_but_for_the_chosen_weight(svg_text):
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    loss = model(np.ones((2, 784))).sum()
    text = svg_text(tg.draw(loss, "0.weight[70, 300]", names=model, style="neurons"))
    assert {"X[0,300]", "H₁[0,70]", "⋮ 482 more units"} <= set(text)


@pytest.mark.parametrize("copied", [lambda W: W.copy(), lambda W: W.astype(np.float32).T.T])
def test_neurons_find_a_weight_behind_a_copy(copied, svg_text):
    W, v = Value([[0.5, 0.25], [0.75, 1.0]], "W"), Value([1.0, 2.0], "v")
    loss = ((np.tanh(np.ones((3, 2)) @ copied(W)) @ v) ** 2).sum()
    assert "W[1,0] = 0.75" in svg_text(tg.draw(loss, wrt="W[1,0]", style="neurons"))


def test_modules_show_a_vanishing_gradient(svg_text):
    loss, model = sigmoids(8)
    picture = tg.draw(loss, names=model, style="modules")
    loss.backward()
    first = np.hypot(*(np.linalg.norm(p.grad) for p in list(model.parameters())[:2]))
    assert f"{first:.3g}".replace("e-0", "e−") in svg_text(picture)
    along = list(widths(picture).values())
    assert along == sorted(along)
    assert along[-1] > 4 * along[0]


def test_a_deep_model_shows_its_blocks(svg_text):
    block = lambda: nn.Sequential(*[nn.Linear(2, 2) for _ in range(8)])  # noqa: E731
    model = nn.Sequential(*[block() for _ in range(10)])
    text = svg_text(tg.draw(model(np.ones((1, 2))).sum(), names=model, style="modules"))
    assert [x for x in text if "Sequential" in x] == [f"{at}: Sequential" for at in range(10)]


def test_image_layers_go_by_their_names():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.MaxPool2d(2), nn.LayerNorm(3))
    text = str(tg.explain((model(np.ones((2, 1, 8, 8))) ** 2).sum(), names=model))
    for call in ("Z₁ = Conv2d(X, W₁, b₁)", "H₁ = MaxPool2d(Z₁)", "Z₂ = LayerNorm(H₁, W₂, b₂)"):
        assert call in text


def test_line_weights_show_a_fading_recurrence_and_a_dominant_skip():
    x = h = Value(0.5, "x")
    for turn in range(6):
        h = (0.5 * h).tanh().named(f"h{turn}")
    along = list(widths(tg.draw(h * 1)).values())
    assert all(a < b for a, b in itertools.pairwise(along))
    lines = widths(tg.draw(x + (0.01 * x).tanh().named("f") * 0.1))
    assert lines["n0", "n2"] > 3 * lines["n0", "n1"]
    assert len(set(widths(tg.draw(h * 1, blank=True)).values())) == 1


def test_explaining_a_model_takes_little_more_memory_than_its_backward_pass():
    loss, model = sigmoids(6, width=600)

    def peak(job):
        tracemalloc.start()
        job()
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(lambda: str(tg.explain(loss, names=model))) < 2 * peak(loss.backward)
