import shutil
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, nn
from tinygrad_lite.examples import apple as example

AWKWARD_NAMES = [
    "<w> and <b>", "</script><!--", "say \"hi\" it's", r"a\N\G\\b\n\l", "W_{ij}", "50% & $x #1",
    "layer:0:w", "∂L/∂θ", "权重", "&amp;lt;", "a^b~c|d", "${svg}", "]]>", "x₁⁽²⁾₃", "{0}",
]  # fmt: skip


@pytest.fixture
def apple():
    """The loss of the apple network on its first sample, and its input."""
    x, y = example.first_sample()
    return example.squared_error(example.initial_parameters(), x, y), x


@pytest.fixture
def classifier():
    """The loss of a network with two hidden layers, and the network."""
    tg.seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 3))
    rng = np.random.default_rng(0)
    return nn.CrossEntropyLoss()(model(rng.normal(size=(32, 4))), rng.integers(3, size=32)), model


@pytest.fixture
def awkward():
    """An output, and leaves whose names mean something in DOT, XML, HTML or LaTeX."""
    leaves = [Value(1.0 + at, name) for at, name in enumerate(AWKWARD_NAMES)]
    return sum(leaf**2 for leaf in leaves[1:]).named("s") * leaves[0], leaves


@pytest.fixture
def svg_text():
    """The pieces of text that a picture's SVG shows."""

    def read(svg):
        root = ElementTree.fromstring(svg if isinstance(svg, str) else svg._repr_svg_())
        return [text.text.replace("\xa0", " ").strip() for text in root.findall(".//{*}text")]

    return read


@pytest.fixture
def two_two_two():
    """The squared error of a 2-2-2 sigmoid network of scalars, and its first weight."""
    x1, x2 = Value(0.05, "x₁", requires_grad=False), Value(0.1, "x₂", requires_grad=False)
    starts = [0.15, 0.2, 0.25, 0.3, 0.4, 0.45, 0.5, 0.55]
    w = [Value(start, f"w{digit}") for start, digit in zip(starts, "₁₂₃₄₅₆₇₈", strict=True)]
    b1, b2 = Value(0.35, "b₁"), Value(0.6, "b₂")
    h1 = (w[0] * x1 + w[1] * x2 + b1).sigmoid().named("h₁")
    h2 = (w[2] * x1 + w[3] * x2 + b1).sigmoid().named("h₂")
    o1 = (w[4] * h1 + w[5] * h2 + b2).sigmoid().named("o₁")
    o2 = (w[6] * h1 + w[7] * h2 + b2).sigmoid().named("o₂")
    return (0.5 * (o1 - 0.01) ** 2 + 0.5 * (o2 - 0.99) ** 2).named("L"), w[0]


@pytest.fixture
def xor():
    """A function that gives the loss of a trained XOR network on all four points, and the model."""
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1))
    numbers = [[0.78, 0.78], [0.42, 0.48]], [-0.78, 0.52], [[-1.03, 0.51]], [0.23]
    for parameter, start in zip(model.parameters(), numbers, strict=True):
        parameter.data = np.array(start)
    points, targets = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]]), np.array([[0], [1], [1], [0.0]])
    return lambda: nn.MSELoss()(model(points), targets), model


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Open a picture's page. The test fails if its script does, or if it asks for any file."""
    context = browser.new_context(offline=True, has_touch=True)
    page, path, trouble = context.new_page(), tmp_path / "page.html", []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))

    def open_page(picture, size=(1280, 720)):
        picture.save(path)
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert trouble == []
