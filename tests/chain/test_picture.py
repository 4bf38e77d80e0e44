"""`draw`: what the picture shows, its formats, and its limits."""

import os
import re
import struct
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, nn


def edges_of(picture):
    return re.findall(r"^\t(\w+) -> (\w+)", picture.source, re.MULTILINE)


def test_a_fresh_graph_shows_its_true_gradients(apple, svg_text):
    text = svg_text(tg.draw(*apple))
    assert "∂L/∂w₁ = 0.00835" in text
    assert "∂a₁/∂w₁ = a₁(1 − a₁)·x = −0.124" in text
    assert "∂L/∂x = 0.012363 − 0.011538 = 0.000825" in text


def test_each_path_has_its_own_colour_and_a_shared_edge_has_both(apple):
    colours = re.findall(r'-> .* color="([^"]+)" id=', tg.draw(*apple).source)
    assert sorted(colours) == ["#0072b2"] * 2 + ["#0072b2;0.499:#d55e00"] + ["#d55e00"] * 2


def test_drawing_changes_nothing(classifier):
    loss, model = classifier
    model[0].bias.grad = np.ones(16)
    tg.draw(loss, model[0].bias, names=model).html()
    assert model.training
    assert model[0].bias.grad.tolist() == [1] * 16
    assert model[0].weight.grad is None
    assert model[0].weight.name is loss.name is loss.grad is None


def test_a_picture_shows_forward_time_values_after_a_leaf_changed():
    w, v, c = Value(2.0, "w"), Value([3.0, 4.0], "v"), Value(5.0, "c", requires_grad=False)
    output = (w * w * c).named("square") + (v * v).sum()
    before = tg.draw(output, w).source, str(tg.explain(output))
    w.data, c.data = 100.0, 7.0
    v.data[0] = -50
    assert (tg.draw(output, w).source, str(tg.explain(output))) == before
    assert "w = 2" in before[1]


def test_a_worksheet_has_no_derivative_in_any_form(apple):
    picture = tg.draw(*apple, blank=True)
    for form in (picture.source, picture.html()):
        assert "0.343" in form
        assert not any(text in form for text in ("= 0.449", "0.00835", "0.0115", "(1 − a₁)"))
    assert edges_of(picture) == edges_of(tg.draw(*apple))


def test_a_model_is_grouped_into_layers(classifier, svg_text):
    picture = tg.draw(classifier[0], names=classifier[1])
    assert picture.source.count("subgraph cluster") == 3
    text = svg_text(picture)
    assert {"2: Linear", "2.weight", "shape 8×16", "∂L/∂W₂ = (∂L/∂Z₂)ᵀ·H₁"} <= set(text)
    classifier[0].backward()
    assert f"‖∂L/∂W₂‖ = {np.linalg.norm(classifier[1][2].weight.grad):.3g}" in text


def test_names_are_shown_literally(awkward, svg_text):
    output, leaves = awkward
    text = svg_text(tg.draw(output, leaves[0], names={"<i>": output}))
    assert {leaf.name for leaf in leaves} | {"<i>"} <= set(text)


@pytest.mark.parametrize(
    ("name", "shown"),
    [("a\nb\0", r"a\nb\x00"), ("\ud800", r"\ud800"), ("x" * 20_000, "x" * 30 + "…" + "x" * 29)],
    ids=["control", "surrogate", "long"],
)
def test_names_that_cannot_be_shown_are_spelled_out(name, shown, svg_text):
    assert shown in svg_text(tg.draw(Value(1.0, name) * 2))


def test_a_value_used_twice_is_one_node_with_two_edges():
    x = Value(4.0, "x")
    assert edges_of(tg.draw(x * x)) == [("n0", "n1")] * 2
    assert edges_of(tg.draw(nn.Sequential()(x))) == []


def test_a_partial_name_map_leaves_the_rest_with_default_names(svg_text):
    a, b, c = Value(5.0), Value(5.0), Value(5.0)
    assert {"x₁", "b", "x₂"} <= set(svg_text(tg.draw(a * b + c, names={"b": b})))


def test_a_deep_graph_is_cut_to_a_budget_with_a_note(svg_text):
    w, h = Value(0.9, "w"), Value([0.5])[:1].reshape(())
    for _ in range(2500):
        h = w * h + 0.1
    picture = tg.draw(h, w)
    text = svg_text(picture)
    assert "4,992 values and 7,487 edges omitted" in text
    assert "2,500 paths from w to L, the largest 6" in text
    assert len(picture.source) < 20_000
    assert "4,964 values" in tg.draw(h, max_nodes=40).source


def test_a_wide_graph_is_cut_too():
    x = Value(1.0)
    assert len(edges_of(tg.draw(np.stack([x] * 2000).sum(), x))) < 40
    assert len(edges_of(tg.draw(np.stack([Value(1.0) for _ in range(2000)]).sum()))) < 40


def test_a_30_layer_model_is_whole_and_fits_a_notebook():
    model = nn.Sequential(*[layer for _ in range(30) for layer in (nn.Linear(2, 2), nn.Tanh())])
    svg = tg.draw(model(np.ones((1, 2))).sum(), names=model)._repr_svg_()
    assert svg.count('class="node"') == 120
    assert "omitted" not in svg
    assert "max-width: 100%" in svg
    width, height = map(float, re.search(r'viewBox="\S+ \S+ (\S+) (\S+)"', svg).groups())
    assert re.search(r"scale\(1 1\)", svg)
    assert width < 1000 < height


def test_every_format_is_written_with_no_dot_on_the_path(tmp_path, monkeypatch, apple):
    pytest.importorskip("pygraphviz")
    monkeypatch.setenv("PATH", "")
    picture = tg.draw(*apple, dpi=50)
    starts = {"svg": b"<?xml", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph", "html": b"<!"}
    for suffix, start in starts.items():
        picture.save(tmp_path / f"图.{suffix}")
        assert (tmp_path / f"图.{suffix}").read_bytes().startswith(start)
    assert (tmp_path / "图.dot").read_text(encoding="utf-8") == picture.source
    picture.save(tmp_path / "sharp.png", dpi=100)
    coarse, sharp = (
        struct.unpack(">I", (tmp_path / name).read_bytes()[16:20])[0]
        for name in ("图.PNG", "sharp.png")
    )
    assert sharp == pytest.approx(2 * coarse, abs=2)


def test_with_no_renderer_the_error_says_what_to_install(tmp_path, monkeypatch, apple):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    picture, path = tg.draw(*apple), tmp_path / "apple.svg"
    path.write_text("earlier")
    with pytest.raises(RuntimeError, match="pip install pygraphviz"):
        picture.save(path)
    assert path.read_text() == "earlier"
    picture.save(tmp_path / "apple.dot")


def test_bad_options_are_refused(apple, tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf, \.dot, \.html"):
        tg.draw(*apple).save(tmp_path / "apple.jpeg")
    for option in ({"dpi": 0}, {"max_nodes": 0}, {"direction": "up"}):
        with pytest.raises(ValueError, match=next(iter(option))):
            tg.draw(*apple, **option)


def test_output_is_the_same_from_run_to_run(tmp_path):
    script = """
import numpy as np, tinygrad_lite as tg
tg.seed(0)
model, x = tg.nn.Sequential(tg.nn.Linear(2, 2), tg.nn.Tanh()), tg.Value([[1.0, 2.0]], "θ")
loss = (model(model(x)) + x).sum()
for suffix in ("svg", "png", "pdf", "dot", "html"):
    tg.draw(loss, x, names=model, dpi=30).save("graph." + suffix)
tg.explain(loss, names=model).save("story.tex")
"""
    runs = []
    for seed in "12":
        (tmp_path / seed).mkdir()
        # An ASCII locale, as files are opened on Windows unless they ask for UTF-8.
        locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
        env = {**os.environ, **locale, "PYTHONHASHSEED": seed, "TZ": f"UTC-{seed}"}
        env["PYTHONPATH"] = os.path.dirname(tg.__path__[0])
        command = [sys.executable, "-"]
        subprocess.run(command, input=script.encode(), cwd=tmp_path / seed, env=env, check=True)
        runs.append({path.name: path.read_bytes() for path in (tmp_path / seed).iterdir()})
    assert len(runs[0]) == 6
    assert [name for name in runs[0] if runs[0][name] != runs[1][name]] == []


def test_a_tangle_that_would_take_minutes_to_route_is_cut_or_drawn_straight():
    h = w = Value(0.9)
    for _ in range(140):
        h = h * w
    assert "omitted" in tg.draw(h).source
    whole = tg.draw(h, max_nodes=141).source
    assert "omitted" not in whole
    assert "splines=line" in whole


def run_python(code, folder, **env):
    env = {**os.environ, "PYTHONPATH": os.path.dirname(tg.__path__[0]), **env}
    command = [sys.executable, "-c", f"import tinygrad_lite as tg\n{code}"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_the_first_picture_is_drawn_in_silence(tmp_path):
    run = run_python("tg.draw(tg.Value(1.0) * 2).save('a.png')", tmp_path)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="it hides the fonts from Fontconfig")
def test_with_no_fonts_a_png_is_refused(tmp_path):
    (tmp_path / "fonts.conf").write_text(
        f"<fontconfig><cachedir>{tmp_path}</cachedir></fontconfig>"
    )
    code = "picture = tg.draw(tg.Value(1.0) * 2); picture.save('a.svg'); picture.save('a.png')"
    run = run_python(code, tmp_path, FONTCONFIG_FILE=str(tmp_path / "fonts.conf"))
    assert "no font is installed" in run.stderr
    assert [path.name for path in tmp_path.glob("a.*")] == ["a.svg"]


def test_a_library_that_pygraphviz_lacks_is_named_after_the_lesson(tmp_path):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libXrender.so.1: cannot open')")
    run = run_python("from tinygrad_lite.cli import main; main(['apple'])", tmp_path, PATH="")
    assert "The mean squared error goes from" in run.stdout
    assert "libXrender.so.1" in run.stderr
    assert "pip install" not in run.stderr


def test_where_no_process_can_start_dot_is_still_written(tmp_path, monkeypatch, apple):
    def refuse(*args, **kwargs):
        raise OSError(138, "emscripten does not support processes.")

    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setattr(subprocess, "Popen", refuse)
    tg.draw(*apple).save(tmp_path / "apple.dot")
    with pytest.raises(RuntimeError, match=r"Saving \.dot, and tg\.explain, work"):
        tg.draw(*apple).save(tmp_path / "apple.svg")
