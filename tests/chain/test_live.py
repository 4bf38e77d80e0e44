"""The live page, in a real browser, against the engine itself."""

import math
import random
import re

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.chain.test_formulas import evaluate
from tinygrad_lite import Value, formula_file, nn, optim
from tinygrad_lite.cli import SAMPLE, main
from tinygrad_lite.examples import apple

OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a - 2 * b,
    lambda a, b: a * b,
    lambda a, b: a / (2 + b * b),
    lambda a, b: a**2 / 4,
    lambda a, b: a.sigmoid() ** b.tanh(),
    lambda a, b: np.log(1 + np.exp(a.tanh())),
    lambda a, b: np.sin(a) * np.arctan(b),
    lambda a, b: np.sqrt(1 + a * a),
    lambda a, b: a.relu() + abs(b),
    lambda a, b: np.maximum(a, b - 0.1),
    lambda a, b: np.where(a > b, np.cos(a), 3 * b),
    lambda a, b: np.clip(a, -0.5, 0.5) * b.detach(),
    lambda a, b: tg.leaky_relu(a) * (b > 0),
    lambda a, b: tg.silu(a) + tg.softplus(b) + np.logaddexp(a, b),
    lambda a, b: np.where(a > 0, np.log(abs(a) * (a > 0)), 0),
]
NUMBER = r"−?\d[\d.]*(?:e−?\d+)?"


def random_function(seed):
    draw = random.Random(seed)
    leaves = [Value(draw.uniform(-2, 2), name, requires_grad=name != "c") for name in "uvwc"]
    steps = [(draw.choice(OPERATIONS), draw.randint(1, 5), draw.random()) for _ in range(7)]

    def function():
        values = leaves[::-1]
        for at, (operation, back, luck) in enumerate(steps):
            with np.errstate(all="ignore"):
                values.append(operation(values[-1], values[-min(back, len(values))]))
            if seed % 3 and luck < 0.6:
                values[-1].named(f"n{at}")
        return (values[-1] + leaves[1] * leaves[2] * leaves[3]).named("L")

    return function, leaves


def edit(page, name, number):
    page.get_by_role("spinbutton", name=name, exact=True).fill(repr(float(number)))


def numbers_of(page):
    script = "Object.fromEntries(leaves.map(leaf => [leaf.name, numbers[leaf.place]]))"
    return page.evaluate(script)


def number(text):
    return float(text.replace("−", "-").replace("∞", "inf"))


def panels(page):
    """For each name: its value, its gradient, its local derivatives, and its paths' products."""
    script = """Object.values(data.nodes).map(node => [node.name, filled(node.key),
        node.lines.map(filled), node.paths.map(path => filled(path.product.at(-1)))])"""
    return {
        name: {
            "gradient": number(re.split("[=≈] ", key)[-1]),
            **{
                line.partition(" = ")[0]: number(line.split(" = ")[-1].split(",")[0])
                for line in lines
                if "other path" not in line
            },
            "paths": sorted(number(re.split("[=≈] ", product)[-1]) for product in paths),
        }
        for name, key, lines, paths in page.evaluate(script)
    }


def assert_same(live, fresh):
    assert live.keys() == fresh.keys()
    for name in live:
        assert live[name].keys() == fresh[name].keys()
        for what, found in live[name].items():
            assert found == pytest.approx(fresh[name][what], 1e-12, 1e-12, nan_ok=True), (
                name,
                what,
            )


@pytest.mark.parametrize("seed", range(24))
def test_after_random_edits_the_page_has_pythons_numbers(show, seed):
    (function, leaves), draw = random_function(seed), random.Random(seed)
    options = {"digits": 17, "max_paths": 500}
    page = show(tg.draw(function, **options))
    for leaf in draw.sample(leaves, 3):
        leaf.data = draw.uniform(-2, 2)
        edit(page, leaf.name, leaf.item())
    live = panels(page)
    assert_same(live, panels(show(tg.draw(function(), **options))))
    for leaf, gradient in zip(leaves, tg.gradients(function(), leaves[:3]), strict=False):
        assert live[leaf.name]["gradient"] == pytest.approx(gradient.item(), rel=1e-12, abs=1e-12)


def test_a_hundred_updates_track_sgd_and_leave_constants_alone(show):
    function, leaves = random_function(4)
    page, start = show(tg.draw(function, lr=0.02)), [leaf.item() for leaf in leaves]
    optimizer = optim.SGD(leaves[:3], lr=0.02)
    for _ in range(100):
        page.dispatch_event("#update", "click")
        optimizer.zero_grad()
        function().backward()
        optimizer.step()
    assert numbers_of(page) == pytest.approx({x.name: x.item() for x in leaves}, rel=1e-12)
    assert numbers_of(page)["c"] == start[3]
    assert numbers_of(page)["v"] != start[1]
    page.click("#reset")
    assert numbers_of(page) == dict(zip("uvwc", start, strict=True))


def test_the_apple_step_overshoots_at_rate_1_and_converges_at_a_smaller_one(show):
    parameters, (x, y) = apple.initial_parameters(), apple.first_sample()
    page = show(tg.draw(lambda: apple.squared_error(parameters, x, y), x, lr=1))
    layout = "[...document.querySelectorAll('.node path')].map(x => x.getBoundingClientRect().x)"
    before = page.evaluate(layout)
    page.get_by_label("Update x").uncheck()
    page.click("#update")
    assert page.inner_text("#progress").startswith("L = 0.0504 → 0.2;")
    assert (round(numbers_of(page)["b₃"], 6), numbers_of(page)["x"]) == (-0.788844, -0.55)
    assert page.evaluate(layout) == before
    page.click("#reset")
    page.fill("#rate", "0.1")
    page.click("#run")
    page.wait_for_function("numbers[loss] < 1e-6")
    page.click("#run")
    assert page.inner_text("#run") == "Run"
    heights = [
        float(point.split(",")[1]) for point in page.get_attribute("polyline", "points").split()
    ]
    assert len(heights) > 5
    assert heights == sorted(heights)


def test_dragging_a_slider_changes_the_picture(show):
    x = Value(1.0, "x")
    page = show(tg.draw(lambda: x**3))
    page.get_by_role("slider", name="x").fill("-2")
    assert "∂L/∂x = 12" in page.text_content("main").replace("\xa0", " ")


@pytest.mark.parametrize(
    "compute",
    [
        lambda a, b: np.where(a > 0, a * a, 3 * a),
        lambda a, b: a * (1 - b),
        lambda a, b: a * (a > 0),
        lambda a, b: a.relu() * b,
        lambda a, b: tg.leaky_relu(a),
    ],
)
def test_formulas_stay_true_when_the_numbers_cross_a_corner(show, compute):
    a, b = Value(1.0, "A"), Value(0.25, "B", requires_grad=False)
    page = show(tg.draw(lambda: compute(a, b).named("Z") * b, a, digits=12))
    edit(page, "A", -2.0)
    edit(page, "B", 4.0)
    lines = [line.strip() for line in page.evaluate("data.sheet.map(row => filled(row[1]))")]
    names = {"where": np.where, "leaky_relu": lambda x, slope: max(x, slope * x)}
    for line in lines[1 : lines.index("Local derivatives")]:
        givens = re.findall(rf"(?:^|  )(\w) = ({NUMBER})(?=  |$)", line)
        names |= {name: number(x) for name, x in givens}
    rows = [line.split(" = ") for line in lines if re.match("Z =|∂Z/∂A =", line)]
    assert len(rows) == 2
    for _, *formula, result in rows:
        code = "".join(formula or [result]).replace("≤", "<=")
        assert evaluate(code, names) == pytest.approx(number(result))
    assert number(rows[0][-1]) == compute(Value(-2.0), Value(4.0)).item()


@pytest.mark.parametrize(
    "options",
    [{"elements": True}, {"style": "neurons", "wrt": "0.weight[1, 0]"}, {"wrt": "0.weight"}],
)
def test_a_small_network_trains_as_in_python(show, options):
    tg.seed(1)
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2))
    points, labels = np.array([[0, 0], [0, 1], [1, 0.5]]), np.array([0, 1, 1])
    function = lambda: nn.CrossEntropyLoss()(model(points), labels)  # noqa: E731
    page = show(tg.draw(function, names=model, lr=0.5, digits=17, **options))
    optimizer = optim.SGD(model.parameters(), lr=0.5)
    for _ in range(20):
        page.dispatch_event("#update", "click")
        optimizer.zero_grad()
        function().backward()
        optimizer.step()
    expected = np.concatenate([p.data for p in model.parameters()], axis=None)
    assert list(numbers_of(page).values()) == pytest.approx(list(expected), rel=1e-12)
    if "elements" in options:
        live = panels(page)
        assert_same(live, panels(show(tg.draw(function(), names=model, digits=17, **options))))
    else:
        gradient = tg.gradients(function(), [model[0].weight])[0].numpy()
        shown = [number(x) for x in re.findall(NUMBER, page.inner_text(".key").split("=")[-1])]
        assert any(math.isclose(x, gradient[1, 0], rel_tol=1e-12) for x in shown)


def branching(x):
    return x * 2 if x > 0 else -x


@pytest.mark.parametrize(
    ("compute", "reason"),
    [
        (branching, "`if`"),
        (tg.primitive(np.sin, lambda grad, out, x: grad * np.cos(x), name="wave"), "compute wave"),
        (lambda x: x * Value(2.0), "makes its own leaves"),
        (lambda x: x * random.random(), "`random`"),
        (lambda x: (x * np.ones(5000)).sum(), "more than 4,000 numbers"),
    ],
)
def test_a_page_that_cannot_be_live_says_why(show, compute, reason):
    x = Value(1.0, "x")
    page = show(tg.draw(lambda: compute(x)))
    assert reason in page.inner_text("#help")
    assert page.is_hidden("footer")


def test_a_value_computed_outside_the_function_makes_the_page_fixed():
    w = Value(2.0, "w")
    outside = w * 3
    for function in (lambda: outside * w, lambda: outside.detach() * w):
        assert "computed outside it" in tg.draw(function).html()


def test_an_element_that_is_made_of_constants_follows_them(show):
    v, k = Value([0.5], "v"), Value([2.0], "k", requires_grad=False)
    page = show(tg.draw(lambda: (np.concatenate([k, v.copy().named("u")]) ** 2).sum(), v[0]))
    edit(page, "k[0]", 3)
    lines = page.evaluate("data.sheet.map(row => filled(row[1]))")
    assert "L = c + u[0]² = 9.25" in "".join(lines)
    assert "c = 9" in lines[1]


def test_a_relu_that_dies_shuts_an_infinite_slope_out_of_its_path(show):
    x = Value(4.0, "x")
    page = show(tg.draw(lambda: np.sqrt(x.relu()) + 2 * x, x))
    edit(page, "x", -1)
    assert panels(page)["x"]["paths"] == [0, 2]


def test_a_path_through_two_masks_follows_its_element(show):
    v = Value([0.5, 2.0], "v")
    page = show(tg.draw(lambda: (np.where(v < 3, v.relu(), 0)[[0, 0]] ** 2).sum(), v[0]))
    edit(page, "v[0]", 1.5)
    assert panels(page)["v[0]"]["gradient"] == sum(panels(page)["v[0]"]["paths"]) == 6


def test_a_slope_that_starts_at_0_keeps_its_path(show):
    v = Value([1.0, 2.0], "v")
    page = show(tg.draw(lambda: v.max() * 3, v[0]))
    edit(page, "v[0]", 5)
    assert page.inner_text(".path").endswith("= 3 × 1 ≈ 3")


def test_every_element_of_a_larger_network_gets_a_fixed_page():
    model = nn.MLP([20, 30, 2])
    picture = tg.draw(lambda: model(np.ones((8, 20))).sum(), names=model, elements=True)
    assert "more than 4,000 edges" in picture.html()


@pytest.mark.parametrize("inputs", [2, 20])
def test_one_weights_page_follows_the_weights_that_are_off_its_paths(show, inputs):
    tg.seed(0)
    model = nn.Sequential(nn.Linear(inputs, 6), nn.ReLU(), nn.Linear(6, 2))
    points = np.random.default_rng(0).normal(size=(3, inputs))
    function = lambda: nn.CrossEntropyLoss()(model(points), np.array([0, 1, 1]))  # noqa: E731
    options = {"wrt": "0.weight[1, 0]", "names": model, "digits": 17}
    page = show(tg.draw(function, **options))
    for name, layer, index in (("W₁[1,1]", 0, (1, 1)), ("W₂[0,4]", 2, (0, 4))):
        model[layer].weight.data[index] = -1.5
        edit(page, name, -1.5)
    assert_same(panels(page), panels(show(tg.draw(function(), **options))))


@pytest.mark.parametrize("sample", ["apple.txt", "xor.txt", "softmax.txt"])
def test_a_formula_file_gives_a_live_page(browser, tmp_path, sample):
    assert main(["explain", str(SAMPLE.with_name(sample)), "-o", str(tmp_path / "page.html")]) == 0
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    page.click("#update")
    with SAMPLE.with_name(sample).open("rb") as file:
        formulas = formula_file.read(file)
    formulas.output.backward()
    optim.SGD([leaf for leaf in formulas.leaves.values() if leaf.requires_grad], lr=0.1).step()
    expected = [formulas.output.item(), formulas.compute().item()]
    assert page.evaluate("losses") == pytest.approx(expected, rel=1e-12)


def test_a_finished_graph_says_how_to_make_it_live(show, two_two_two):
    assert "give tg.draw a function" in show(tg.draw(*two_two_two)).inner_text("#help")


def test_a_worksheet_holds_no_program_and_no_answers():
    x = Value(0.3, "x")
    html = tg.draw(lambda: np.sin(x) * 7, x, blank=True, digits=6).html()
    assert "Math.cos" in tg.draw(lambda: np.sin(x) * 7, x).html()
    assert not any(text in html for text in ("Math.cos", "cos(", "6.687", '"live"'))


def test_wrt_may_be_a_generator():
    model = nn.Linear(1, 1)
    assert '"live"' in tg.draw(lambda: model(np.ones((1, 1))).sum(), model.parameters()).html()


def test_drawing_a_function_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    before = {name: np.array(numbers) for name, numbers in model.state_dict().items()}
    html = tg.draw(lambda: (model(np.eye(2)) ** 2).sum(), names=model).html()
    assert '"live"' in html
    np.testing.assert_equal(dict(model.state_dict()), before)


def test_names_stay_text_on_a_live_page(show, awkward):
    leaves = [*awkward[1], Value(1.0, "\u20600000001")]
    page = show(tg.draw(lambda: sum(leaf**2 for leaf in leaves).named("</script>")))
    shown = page.locator(".leaf span").all_text_contents()
    assert shown == [leaf.name for leaf in leaves[:-1]] + [r"\u20600000001"]
    assert page.locator("b").count() == 0


def test_the_page_rounds_no_digit_before_the_point(show):
    x = Value(2.0, "x")
    page = show(tg.draw(lambda: x**10))
    assert page.evaluate("[1024.4, -12345.6, 0.12345].map(x => spelled(x))") == [
        "1024", "−12346", "0.123",
    ]  # fmt: skip


def test_the_formula_of_a_maximum_holds_when_another_element_wins(show):
    x = Value([1.0, 2.0], "x")
    page = show(tg.draw(lambda: x.max().named("m") ** 2, elements=True))
    edit(page, "x[0]", 3)
    lines = page.evaluate("Object.values(data.nodes).flatMap(node => node.lines.map(filled))")
    assert "∂m/∂x[0] = [x[0] = m]/([x[0] = m] + [x[1] = m]) = 1" in lines


def test_a_live_scalar_does_not_take_the_symbol_of_a_constant_tensor():
    x, y = Value([1.0, 2.0], "x"), Value([3.0, 4.0], "y")
    shift = np.array([5.0, 6.0])
    page = tg.draw(lambda: ((x + shift).max() * (y[0] * y[1])).named("a") ** 2, "x[1]").html()
    assert "a = max(x + c)·c₁ = " in page


def test_any_of_one_number_is_0_or_1(show):
    x = Value([3.0], "x")
    page = show(tg.draw(lambda: (x * x.any() + x.all()).sum()))
    assert page.evaluate("numbers[loss]") == 3 + 1
