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
