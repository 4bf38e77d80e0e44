"""A file that version 0.1.0 reads keeps its meaning, though newer notation looks like it."""

import math

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tinygrad_lite.formula_file import Formulas

# Each value is what that version gives.
RELEASED = [
    ("w = 2\nx = 3\nwx = 7\ny = wx", 7),
    ("x = [2]\ny = [[x]] * [3]", 6),
    ("x = 2\ny = (x + 1] * [x)", 6),
    ("x = 2\ny = max[x, 5] + abs[-1]", 6),
    ("x = 2\ny = max(0,5) + min(x,1,) + abs(x,)", 8),
    ("x = 2\nT = 3\ny = xᵀ + x^T + x^(T)", 24),
    ("x = 3\ny = x⁽²⁾ + x^(1) + x^[2] + x⁽¹⁾⁺¹", 30),
    ("x = 2\ny = x^10 + x^1/2", 1025),
    ("x = 2\ny = x²^3", 256),
    ("x = 2\ny = x²\u200b¹", 2**21),
    ("x = 3\ny = x××2 + x··2 + x……2", 27),
    ("w1 = 2\nw_1 = 3\ny = w₁ - w_1", -1),
    ("e1 = 5\ny = 2e1 + 2e-1*e1", 21),
    ("const = 2\nsum = 3\nnp = 4\nsign = 5\ny = const*sum*np*sign", 120),
    ("max = 2\ny = Max(max, 3)", 3),
    ("x = 2\ny = ln (x)^2", math.log(2) ** 2),
    ("x = 2\ny = √½*x", math.sqrt(0.5) * 2),
    ("x = 2\ny = 1/2*x + 4/x/2", 2),
    ("x = 2\ny = x^-x^2*3", 3 / 16),
    ("x = 2;;\n;\nunused = 3*x\ny = x # 5% // \\ $", 2),
    ("x = 2.\ny = 2.*x + ٣", 7),
]


@pytest.mark.parametrize(("text", "value"), RELEASED, ids=range(len(RELEASED)))
def test_what_looks_like_newer_notation_keeps_its_value(text, value):
    output = Formulas(text).output
    assert (output.name, output.item()) == ("y", pytest.approx(value, rel=1e-15))


def test_numbers_alone_still_make_a_leaf_and_a_copy_does_not():
    formulas = Formulas("a = 1/3\nb = σ(2)*e\nc = -pi\nd = a\ny = +d")
    assert list(formulas.leaves) == ["a", "b", "c"]


OPERANDS = st.sampled_from(["x", "w", "2", ".5", "1e-1"])
EXPRESSIONS = st.recursive(
    OPERANDS,
    lambda inner: (
        st.tuples(inner, st.sampled_from(["+", " - ", "*", "/", "**", " ** "]), inner)
        | st.tuples(st.sampled_from("-+"), inner)
        | st.tuples(st.sampled_from(["(", "tanh(", "abs (", "max(x,"]), inner, st.just(")"))
    ).map("".join),
    max_leaves=8,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(EXPRESSIONS, st.sampled_from(["**", "^"]), st.sampled_from(["()", "[]"]))
def test_signs_still_bind_as_in_python(expression, power, brackets):
    """That version handed its signs to Python's parser."""
    try:
        names = {"x": 1.5, "w": 0.3, "tanh": math.tanh, "abs": math.fabs}
        expected = float(eval(expression.replace("2", "2."), names))
    except (ArithmeticError, TypeError):  # too large, or complex
        assume(False)
    typed = expression.replace("**", power).translate(str.maketrans("()", brackets))
    output = Formulas(f"x = 1.5\nw = 0.3\ny = {typed} + 0*x").output
    assert output.item() == pytest.approx(expected, rel=1e-12)
