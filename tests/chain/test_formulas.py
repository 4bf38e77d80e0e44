"""The formulas on edges: what they look like, and that they evaluate to the number beside them."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_lite as tg
from tinygrad_lite import Value

OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / (2 + b * b),
    lambda a, b: -a,
    lambda a, b: 3 - 2 * a,
    lambda a, b: a / 4 * -1.5,
    lambda a, b: a**2,
    lambda a, b: a.exp() ** -0.5,
    lambda a, b: a.sigmoid() ** b,
    lambda a, b: np.log(a.sigmoid()),
    lambda a, b: a.tanh(),
    lambda a, b: np.cos(a),
    lambda a, b: (a + 0.1).relu(),
]
FUNCTIONS = {
    "σ": lambda x: 1 / (1 + math.exp(-x)), "ln": math.log, "exp": math.exp, "tanh": math.tanh,
    "cos": math.cos, "sin": math.sin, "relu": lambda x: max(x, 0),
}  # fmt: skip


def evaluate(formula, variables):
    """Read a printed formula as a person would, with juxtaposition as a product."""
    digits = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
    code = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"**({power[0].translate(digits)})", formula)
    code = code.translate(str.maketrans({"−": "-", "·": "*", "^": "**", "[": "(", "]": ")"}))
    code = re.sub(r"(?<=[\d)ABZ])(?=[(ABZ])", "*", code)
    return eval(code, {**FUNCTIONS, **variables})


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from(OPERATIONS), st.integers(1, 3)), min_size=1, max_size=4))
def test_each_formula_evaluates_to_the_number_beside_it(program):
    values = [Value(0.75, "A"), Value(-1.25, "B")]
    for operation, other in program:
        values.append(operation(values[-1], values[-min(other, len(values))]))
    variables = {"A": 0.75, "B": -1.25, "Z": values[-1].item()}
    text = str(tg.explain(values[-1].named("Z") * 1, digits=12))
    rows = [line.split(" = ") for line in text.splitlines() if re.match(r"  (∂Z/∂[AB]|Z) =", line)]
    assert len(rows) >= 2
    for _, *formula, number in rows:
        if formula and not formula[0].startswith("f("):
            expected = pytest.approx(float(number.replace("−", "-")), rel=1e-8, abs=1e-10)
            assert evaluate(" == ".join(formula), variables) == expected


cube = tg.primitive(lambda x: x**3, lambda grad, out, x: grad * 3 * x**2, name="cube")
# Its rule needs real numbers, so it can have no formula.
wave = tg.primitive(math.sin, lambda grad, out, x: grad * math.cos(x), name="wave")
impostor = tg.primitive(lambda x: 2 * x, lambda grad, out, x: grad * 2, name="add")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: (y * x).sigmoid(), "∂z/∂x = z(1 − z)·y = 0.0074"),
        (lambda x, y: x * x * x, "∂z/∂x = 3x² = 12"),
        (lambda x, y: y / x, "∂z/∂x = −z/x = −0.75"),
        (lambda x, y: y**x, "∂z/∂x = z·ln(y) = 9.89"),
        (lambda x, y: np.exp(-(x**2) / 2), "∂z/∂x = −z·x = −0.271"),
        (lambda x, y: x.relu(), "∂z/∂x = [x > 0] = 1"),
        (lambda x, y: x * x.detach(), "∂z/∂x = x′ = 2"),
        (lambda x, y: cube(x), "∂z/∂x = 3x² = 12"),
        (lambda x, y: x + np.nan, "z = x + NaN = NaN"),
        (lambda x, y: wave(x), "∂z/∂x = −0.416"),
        (lambda x, y: impostor(x), "z = add(x) = 4"),
    ],
)
def test_scalar_formulas(function, expected):
    z = function(Value(2.0, "x"), Value(3.0, "y")).named("z")
    assert f"  {expected}\n" in str(tg.explain(z * 1))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda A, v: A @ v, "∂L/∂A = (∂L/∂z)·vᵀ    (2×1)·(3×1)ᵀ → 2×3"),
        (lambda A, v: A @ v, "∂L/∂v = Aᵀ·(∂L/∂z)    (2×3)ᵀ·(2×1) → 3"),
        (lambda A, v: np.eye(3) @ A.T, "∂L/∂A = (∂L/∂z)ᵀ·X    (3×2)ᵀ·(3×3) → 2×3"),
        (lambda A, v: A * v, "∂L/∂v = sum((∂L/∂z) ⊙ A, axis=0)"),
        (lambda A, v: A.T * v[:, None], "z = Aᵀ ⊙ v[:, None] = [1  1]"),
        (lambda A, v: v @ A.T @ A @ v, "z = vᵀ·Aᵀ·A·v = 72"),
        (lambda A, v: np.stack([v, v * 2]), "∂L/∂v = (∂L/∂z)[0] + 2·(∂L/∂z)[1]"),
    ],
)
def test_tensor_formulas(function, expected):
    z = function(Value(np.ones((2, 3)), "A"), Value([1.0, 2.0, 3.0], "v")).named("z")
    assert f"  {expected}\n" in str(tg.explain(z.sum()))


def test_a_long_formula_is_left_out_and_its_number_stays():
    h = x = Value(1.0, "x")
    for _ in range(100):
        h = h * h
    assert "∂z/∂x = 1.27e30\n" in str(tg.explain(h.named("z") + 1, x))


def test_a_direct_edge_to_the_output_is_not_mistaken_for_the_gradient():
    x = Value(3.0, "x")
    text = str(tg.explain((x * x).named("a") + x, x))
    assert "∂L/∂x (direct) = 1\n" in text
    assert [line[-3:] for line in text.splitlines() if "∂L/∂x = " in line] == ["= 7"] * 2


def test_one_name_never_stands_for_two_numbers():
    w = Value(2.0, "w")
    first, second = (Value(y, "y", requires_grad=False) for y in (5.0, 7.0))
    early = (w * first + w * second).named("a")
    w.data = 3.0
    text = str(tg.explain(early + (w**2).named("b")))
    assert "w = 2    y = 5    y⁽²⁾ = 7" in text
    assert "b = (w + 1)² = 9\n" in text
    assert "∂b/∂w = 2(w + 1) = 6\n" in text


def test_a_name_that_is_a_formula_is_bracketed():
    assert "∂L/∂(a+b) = 2·(a+b) = 6" in str(tg.explain(Value(3.0, "a+b") ** 2))
