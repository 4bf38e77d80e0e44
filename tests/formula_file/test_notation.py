"""Each spelling means what it means on paper, and one with two meanings is refused."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tinygrad_lite.formula_file import FormulaError, Formulas

SCALARS = "x = 3; w = 2; b = -5\ny = "
TENSORS = "x = [1, 2]; w = [3, 4]; b = [5, 7]ᵀ; W = [[1, 2], [3, 5]]; s = 2\ny = "
x, w, b, W = np.array([1, 2]), np.array([3, 4]), np.array([5, 7]), np.array([[1, 2], [3, 5]])


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("2x", 6),
        ("2(x − 1)", 4),
        ("½(x − w)²", 0.5),
        ("(x+1)(x−1)", 8),
        ("w x + b", 1),
        ("wx + b", 1),
        ("wx²", 18),
        ("x(1 - x)", -6),
        ("xσ(x)", 3 / (1 + math.exp(-3))),
        ("2πx/3", 2 * math.pi),
        ("x^2 w", 18),
        ("2e^x", 2 * math.exp(3)),
        (r"\sigma(w \cdot x)", 1 / (1 + math.exp(-6))),
        (r"$\frac{1}{1+e^{-x}}$", 1 / (1 + math.exp(-3))),
        (r"\log_2 x + \log_{10}(w)", math.log2(3) + math.log10(2)),
        (r"\max\{0, b\} + \operatorname{ReLU}(x)", 3),
        ("|w − x|", 1),
        ("|b||w|", 10),
        ("|b| - 2|x|", -1),
        ("||b| - |x||", 2),
        ("ln x + 1", math.log(3) + 1),
        ("ln x²", math.log(9)),
        ("ln|b|", math.log(5)),
        ("sin x cos x", math.sin(3) * math.cos(3)),
        ("ln x / ln 2", math.log2(3)),
        ("tanh²(x)", math.tanh(3) ** 2),
        ("sin^2 x", math.sin(3) ** 2),
        ("max(b, x, w) + min(x, w, 7)", 5),
        ("sign(b)", -1),
        ("leaky_relu(b) + LeakyReLU(b, 0.1)", -0.55),
        ("np.exp(x)", math.exp(3)),
    ],
)
def test_scalars(typed, value):
    assert Formulas(SCALARS + typed).output.item() == pytest.approx(value, rel=1e-14)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("Wx + b", W @ x + b),
        (r"\mathbf{W}^\top \mathbf{x}", W.T @ x),
        ("xW", x @ W),
        ("WWᵀ", W @ W.T),
        *[(dot, 11) for dot in ("wᵀx", "w^Tx", "w^{T} x", "w.T @ x", "w·x", "dot(w, x)")],
        ("xᵀWb", x @ W @ b),
        ("bᵀx w", (b @ x) * w),
        ("b ⊙ Wx", b * (W @ x)),
        ("outer(x, w)", np.outer(x, w)),
        ("W + bᵀ", W + b),
        ("[[1, 2], [3, 4], [5, 6]] + b", np.array([[1, 2], [3, 4], [5, 6]]) + b),
        ("x[1] + W[1, 0] + W[0][-1]", 7),
        ("[s, 2s, 1]", [2, 4, 1]),
        ("(s, 1)", [2, 1]),
        ("[x + w]s", 2 * (x + w)),
        ("[[1, 2]]x", [5]),
        ("s[[1], [2]]", [[2], [4]]),
        ("[xᵀ, wᵀ]", [x, w]),
        ("sum(W) + mean(x²) + max(w)", 11 + 2.5 + 4),
        ("max(x, 1.5)/w", [0.5, 0.5]),
        ("‖w‖ + norm(w)", 10),
        ("softmax(x)", np.exp(x) / np.exp(x).sum()),
        ("softmax(1, s)[0]", 1 / (1 + np.e)),
    ],
)
def test_vectors_and_matrices(typed, value):
    output = Formulas(TENSORS + typed).output
    assert output.shape == np.shape(value)
    assert output.numpy() == pytest.approx(np.array(value), rel=1e-14)


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        (SCALARS + "1/2x", "(1/2)x", "1/(2x)"),
        (SCALARS + "b/wx", "(b/w)x", "b/(wx)"),
        (SCALARS + "1/2 (x − w)²", "(1/2)(x − w)²", "1/(2 (x − w)²)"),
        (SCALARS + "e^2x", "(e^2)x", "e^(2x)"),
        (SCALARS + "e^-w x", "(e^-w)x", "e^(-w x)"),
        (SCALARS + "e^-x²w", "(e^-x²)w", "e^(-x²w)"),
        (SCALARS + "e^-x^2 w", "(e^-x^2)w", "e^(-x^2 w)"),
        (SCALARS + "e^½x", "(e^½)x", "e^(½x)"),
        (SCALARS + "ln 2x", "(ln 2)x", "ln(2x)"),
        (SCALARS + "ln x/2", "(ln x)/2", "ln(x/2)"),
        (SCALARS + "√2x", "(√2)x", "√(2x)"),
        (SCALARS + "ln sin x cos x", "(ln sin x)cos x", "ln(sin x cos x)"),
        (SCALARS + r"\sin{x}^2", r"(\sin{x})^2", r"\sin({x}^2)"),
        (SCALARS + "sin⁻¹(x)", "1/sin(x)", "arcsin"),
        (SCALARS + "|x|w|b|", "abs(x) w abs(b)", "abs(x abs(w) b)"),
        (SCALARS + "w(x)", "w·(x)", "w at x"),
        (SCALARS + "x + w   (1)", "*(1)", "# (1)"),
        (SCALARS + "(x - 0,5)²", "0.5", "0, 5"),
        (SCALARS + "max(x, 0,5)", "0.5", "0, 5"),
        *[
            (SCALARS + rest, "a comment", "arithmetic")
            for rest in ("5% rate", "½% rate", "x % w", "x // 2", "x // wb", "x % pi", "x // ln w")
        ],
        ("a = 1; b = 2; c = 3; ab = 4; bc = 5\ny = abc", "ab c", "a bc"),
        ("w = 1; x = 2; w_x = 3\ny = wx", "w_x", "w x"),
        ("σ = 2; x = 1\ny = σ(x + 1)", "the function", "σ*("),
        ("const x = 1, w = 2\ny = wx", "const w = 2", "; w = 2"),
        ("T = 2; w = [1, 2]\ny = wᵀw", "w.T", "power(w, T)"),
        (TENSORS + "wx", "w · x", "w ⊙ x"),
        (TENSORS + "W*x", "W · x", "W ⊙ x"),
        (TENSORS + "xwᵀ", "dot(x, w)", "outer(x, w)"),
        (TENSORS + "|x − w|", "abs(x − w)", "norm(x − w)"),
        (TENSORS + "W²", "power(W", "W · W"),
        (TENSORS + "W/W", "W ⊙ (1/W)", "inverse"),
        (TENSORS + "W + b", "each row", "each column"),
        (TENSORS + "[x, w]", "the rows", "the columns"),
        (TENSORS + "x[s]", "x · [s]", "an element"),
        (TENSORS + "x(1)", "x·(1)", "x[0]"),
        (TENSORS + "w·x·b", "(w·x) · b", "the last two"),
        (TENSORS + "W·x ⊙ b", "(W·x) ⊙ b", "the last two"),
        (TENSORS + "sum (x − w)²", "(sum (x − w))²", "sum((x − w)²)"),
    ],
    ids=lambda text: text[-20:],
)
def test_two_readings_are_both_shown(text, first, second):
    with pytest.raises(FormulaError, match=r"^line \d: ") as caught:
        Formulas(text)
    cause = str(caught.value).splitlines()[0]
    assert first in cause and second in cause


# A tree is a name, a number, or a tuple of an operation and its operands.
NUMBERS = {"x": 0.7, "w1": -1.3, "yhat": 0.4, "alpha": 1.9}
OPERATIONS = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "max": np.maximum, "neg": np.negative, "abs": np.abs, "sqrt": np.sqrt, "ln": np.log,
    "exp": np.exp, "tanh": np.tanh, "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
}  # fmt: skip
TREES = st.recursive(
    st.sampled_from([*NUMBERS, *NUMBERS, 2, 3, 0.5]),
    lambda trees: (
        st.tuples(st.sampled_from([*"+-***/^", "max"]), trees, trees)
        | st.tuples(st.sampled_from(list(OPERATIONS)[6:]), trees)
    ),
    max_leaves=10,
)
SUM, TERM, PRODUCT, POWER, ATOM = range(5)

# For each operation: its pattern, how tightly that binds, and how tightly each operand must.
CODE = {
    "+": ("{} + {}", SUM, SUM, TERM),
    "-": ("{} - {}", SUM, SUM, TERM),
    "*": ("{}*{}", TERM, TERM, PRODUCT),
    "/": ("{}/{}", TERM, TERM, POWER),
    "^": ("{}^{}", POWER, ATOM, POWER),
    "neg": ("-{}", TERM, POWER),
    "max": ("max({}, {})", ATOM, SUM, SUM),
    **{name: (name + "({})", ATOM, SUM) for name in list(OPERATIONS)[7:]},
    "group": "({})",
}
NUMPY = CODE | {name: (f"np.{name}({{}})", ATOM, SUM) for name in ("abs", "sqrt", "exp", "tanh")}
NUMPY |= {"^": ("{} ** {}", POWER, ATOM, POWER), "max": ("np.maximum({},{})", ATOM, SUM, SUM)}
PAPER = CODE | {
    "w1": "w₁", "yhat": "ŷ", "alpha": "α", "group": "[{}]",
    "-": ("{} − {}", SUM, SUM, TERM),
    "*": ("{}·{}", TERM, TERM, PRODUCT),
    "beside": ("{}{}", PRODUCT, PRODUCT, POWER),
    "^": ("{}^({})", POWER, ATOM, SUM),
    "square": ("{}²", POWER, ATOM),
    "abs": ("(|{}|)", ATOM, ATOM),
    "sqrt": ("√({})", ATOM, SUM),
    "ln": ("ln {}", SUM, ATOM),
    "sigmoid": ("σ({})", ATOM, SUM),
}  # fmt: skip
LATEX = CODE | {
    "w1": "w_{1}", "yhat": r"\hat y", "alpha": r"\alpha ", "group": r"\left({}\right)",
    "*": (r"{} \times {}", TERM, TERM, PRODUCT),
    "beside": (r"{}\,{}", PRODUCT, PRODUCT, POWER),
    "/": (r"\frac{{{}}}{{{}}}", POWER, SUM, SUM),
    "^": ("{}^{{{}}}", POWER, ATOM, SUM),
    "sqrt": (r"\sqrt{{{}}}", ATOM, SUM),
    "exp": (r"\mathrm{{e}}^{{{}}}", POWER, SUM),
    "tanh": (r"\tanh\left({}\right)", ATOM, SUM),
    "sigmoid": (r"\sigma({})", ATOM, SUM),
}  # fmt: skip
SPELLINGS = {
    "code": (CODE, str),
    "numpy": (NUMPY, str),
    "paper": (PAPER, str),
    "spaced": (PAPER | {"beside": ("{} {}", PRODUCT, PRODUCT, POWER), "group": "({})"}, str),
    "latex": (LATEX, "${}$".format),
    "chinese": (
        CODE,
        lambda line: line.translate(str.maketrans("=+-*/^(),.", "＝＋－×÷＾（），。")),
    ),
}


def printed(tree, spelling, tightness=SUM):
    """The tree with no more brackets than custom asks for."""
    if not isinstance(tree, tuple):
        return spelling.get(tree, str(tree))
    operation, *operands = tree
    if operation == "*" and "beside" in spelling and starts_with_a_name(operands[1]):
        operation = "beside"
    if operation == "^" and "square" in spelling and operands[1] == 2:
        operation, operands = "square", operands[:1]
    pattern, own, *wanted = spelling[operation]
    text = pattern.format(*map(printed, operands, [spelling] * 2, wanted))
    return text if own >= tightness else spelling["group"].format(text)


def starts_with_a_name(tree):
    return starts_with_a_name(tree[1]) if isinstance(tree, tuple) else tree in NUMBERS


def evaluated(tree, numbers):
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]](*(evaluated(operand, numbers) for operand in tree[1:]))
    return np.float64(numbers.get(tree, tree))


@pytest.mark.parametrize("name", SPELLINGS)
@settings(max_examples=100, derandomize=True, deadline=None)
@given(tree=TREES, order=st.permutations(range(5)))
def test_a_printed_expression_reads_back(name, tree, order):
    spelling, finish = SPELLINGS[name]
    tree, moved = ("+", tree, "x"), {name: 1.1 * number for name, number in NUMBERS.items()}
    try:
        with np.errstate(all="raise"):
            expected = evaluated(tree, NUMBERS), evaluated(tree, moved)
    except FloatingPointError:
        assume(False)
    lines = [f"{printed(name, spelling)} = {number}" for name, number in NUMBERS.items()]
    lines.append(f"L = {printed(tree, spelling)}")
    formulas = Formulas("\n".join(finish(lines[at]) for at in order))
    for leaf in formulas.leaves.values():
        leaf.data = 1.1 * leaf.data
    assert (formulas.output.item(), formulas.compute().item()) == pytest.approx(expected, rel=1e-9)
