"""Files of formulas, as people type and save them."""

import io
import math
import unicodedata

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite.cli import SAMPLE
from tinygrad_lite.formula_file import FormulaError, read

APPLE = SAMPLE.read_text(encoding="utf-8")
FULL_WIDTH = str.maketrans("=+-()#^.0123456789 ", "＝＋－（）＃＾。０１２３４５６７８９\u3000")


def formulas(content):
    return read(io.BytesIO(content.encode() if isinstance(content, str) else content))


@pytest.mark.parametrize(
    "content",
    [
        APPLE,
        APPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        APPLE.replace("\n", "\r").rstrip(),
        APPLE.replace("\n", " \t\n\n    "),
        APPLE.replace(" ", "\xa0").replace("·", "\u200b×"),
        APPLE.replace("^2", "²").replace("-", "–"),
        APPLE.replace("^", "……").replace("(", "【").replace(")", "】"),
        APPLE.replace("σ", "Sigmoid").replace("^", "**").replace("\n", ";\n"),
        APPLE.replace("w₁·", "w1*"),
        APPLE.replace("ŷ = ", unicodedata.normalize("NFD", "ŷ = ")),
        APPLE.translate(FULL_WIDTH),
        "# données\n".encode("cp1252") + APPLE.encode(),
        APPLE.encode("utf-16"),
        ("\ufeff" + APPLE).encode("utf-16-be"),
        APPLE.replace("·", ""),
        APPLE.replace("#", "%"),
        APPLE.replace("#", "//"),
        APPLE.replace(" = ", " := "),
        "Exercise 2: apples\n==================\n" + APPLE,
        "\n".join(reversed(APPLE.splitlines())),
        "\n".join(f"{n}. {line}" for n, line in enumerate(APPLE.splitlines(), 1)),
    ],
    ids=range(21),
)
def test_the_apple_network_reads_the_same_however_it_is_saved(content):
    read = formulas(content)
    read.output.backward()
    assert read.output.item() == pytest.approx(0.0503652897735, rel=1e-10)
    assert read["x"].grad == pytest.approx(0.00082508148938, rel=1e-10)
    assert read["w1"].name == "w₁"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("x^2 + 1", 10),
        ("2*x^2", 18),
        ("-x^2", -9),
        ("2^x^2", 512),
        ("x^-1", 1 / 3),
        ("x²", 9),
        ("x⁻² + x2", 1 / 9 + 100),
        ("x¹⁰", 3**10),
        ("e⁻ˣ", math.exp(-3)),
        ("½·[x + 1]", 2),
        ("6 ÷ x × 2", 4),
        ("√(x) * π", math.sqrt(3) * math.pi),
        ("ln(x) + log₁₀(x2)", math.log(3) + 2),
        ("max（x，04）", 4),
        ("x * 1e-3 + .5", 0.503),
        ("lambda * x'", 2 / 3),
        ("x", 3),
    ],
)
def test_an_expression_means_what_it_means_on_paper(expression, value):
    read = formulas(f"x = 3\nx2 = 100\nlambda = 1/3\nx′ = +2\ny = {expression}")
    assert read.output.item() == pytest.approx(value, rel=1e-14)
    assert (read["x"].name, read.output.name) == ("x", "y")


def test_a_files_own_names_come_before_the_constants():
    assert formulas("x = 3\ne = x - 1\ny = e^2").output.item() == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x = x + 1", "x is already defined on line 1"),
        ("w1 = 2", "already defined on line 2"),
        ("y = z + y", "y is defined by itself"),
        ("f(t) = f(t) + 1", "f needs f"),
        ("y = X", "X is not defined; the nearest name is x"),
        ("y = x2", "x2 is not defined"),
        ("y = x_w₁", "x_w₁ is not defined"),
        (r"y = \hat x", r"\hat x is not defined"),
        ("y = 2½", "missing after 2"),
        (r"y = 2\frac{1}{2}", "missing after 2"),
        ("y = 1 000", "missing after 1"),
        ("y = ½(x − 1)² 2", "missing after ½(x − 1)²"),
        ("y = Σ(x)", "not a function"),
        (r"y = \sum (x - 1)^2", "write sum(…)"),
        ("y = np.max(x, 0)", "write max for np.max"),
        (r"y = \sqrt[3]{x}", "x^(1/3)"),
        (r"y = \frac12", r"\frac{a}{b}"),
        ("y = sin", "needs brackets: sin(x)"),
        ("y = sin(x, 1)", "takes 1 argument(s), not 2"),
        ("y = max(x)", "needs a vector, but x is a single number"),
        ("y = x^T", "T is not defined"),
        ("y = x[0]", "x is a single number"),
        ("y = [1, 2][2]", "indices start at 0"),
        ("y = [1, 2] + [1, 2, 3]", "the shapes differ"),
        ("y = [[1, 2], [3, 4]]·[1, 2, 3]", "is a 2×2 matrix, and [1, 2, 3] is a vector of 3"),
        ("y = [[1, 2], [3]]", "equal rows"),
        ("y = softmax([[1, 2], [3, 4]])", "needs a vector"),
        ("const y = 2x", "numbers alone"),
        ("y = 0,5", "decimal point"),
        ("y = (x + 1", "never closed"),
        ("y = |x + 1", "never closed"),
        ("y = x + 1）", "） is closed but was never opened"),
        ("y = x −", "missing after −"),
        ("y =", "missing after ="),
        ("y = sin(*x)", "out of place"),
        ("y = ()", "out of place"),
        ("x + 1", "one name, one ="),
        ("A title below a formula", "one name, one ="),
        ("y == x", "one name, one ="),
        ("y² = x", "one name, one ="),
        ("- y = x", "one name, one ="),
        ("y = ln(−x)", "ln(−x) is not a finite number, as −x is -3"),
        ("y = x ÷ 0", "x ÷ 0 is not"),
        ("y = 1/[x, 0]", "not a finite number"),
        ("y = 9^9^9^9", "not a finite number"),
        ("y = 1e999", "not a finite number"),
        ("y = x!", "'!' has no meaning"),
        ("y = x.real", "real is not defined"),
        ('y = open("a", "w")', "not a function"),
        ("y = __import__(x)", "not a function"),
        ("y = np.load(x)", "not a function"),
        ("y = " + "sin " * 51 + "x", "at most 50 deep"),
        ("y = " + "(" * 51 + "x" + ")" * 51, "at most 50 deep"),
        ("y = " + "x+" * 500 + "x", "at most 1,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_gets_the_line_and_the_cause(line, cause):
    with pytest.raises(FormulaError, match=r"^line 3: ") as caught:
        formulas(f"x = 3\nw₁ = 1\n{line}\nz = x * 2")
    assert cause in str(caught.value) and str(caught.value).endswith(line[:100])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# nothing\n", "no formulas"),
        ("x = 1\nw = 2\n", "line 2: the last line is the output"),
        ("const x = 1\ny = 2x\n", "not const"),
        ("y = 2x\nz = 3x\nx = 1", "line 3: the output could be y or z"),
        ("w = 1\na = 2w\nf(x) = ax", "nothing uses the function f"),
        (APPLE.encode("utf-16-le"), "not UTF-8"),
        ("x = 1\ny = σ(x)".encode("gbk"), "line 2: the file is not UTF-8.*--encoding gbk"),
        ("#" * 100_001, "at most 100,000 bytes"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_names_the_cause(content, cause):
    with pytest.raises(FormulaError, match=cause):
        formulas(content)


@pytest.mark.parametrize(
    "expression",
    ["x+" * 497 + "x", "-" * 994 + "x", "x^" * 497 + "x", "-(" * 50 + "-" * 840 + "x" + ")" * 50],
    ids=range(4),
)
def test_the_deepest_lines_within_the_limits_are_read(expression):
    assert formulas(f"x = 1\ny = {expression}").output.item() in (1, 498)


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("x = -2; y = 5; z = xy", "z", -10),
        ("w1 = 0.5, b1 = -2, z = w1b1", "z", -1),
        ("L = a²\na = 2x\nx = 3", "L", 36),
        ("x = 3\nL = a²\na = 2x", "L", 36),
        ("x = 3\nunused = x + 1\nL = 2x", "L", 6),
        ("x = 2\nf(x) = x^3", "f", 8),
        ("x = 2\nf(x) = x^3\ng(x) = xf(x + 1)", "g", 54),
        ("x = 2\nf(x) = x^3\nL = f + 1", "L", 9),
        ("σ(z) = 2z\nmix(x, t) = x - tw\nx = 1; w = 5\nL = mix(σ(x + 1), x)", "L", -1),
        ("1) x = 2\n2.y = x²", "y", 4),
        ("w⁽¹⁾ = 3; w^(2) = 5; x = 2\ny = w^{(1)}x + xw⁽²⁾ + x^(2)", "y", 20),
        ("w_{12}^{[1]} = 3\ny^(2) = 2w⁽¹⁾₁₂", "y⁽²⁾", 6),
        (r"$w_{1} = 2$, $\Delta w = 3$, $\hat y = w_1 \Delta w + w₁$", "ŷ", 8),
        ("h_{t-1} = 2\n" + r"\mathbf{h}_t = 3 h_{t - 1}", "h_t", 6),
        ("\\begin{align}\nx &= 2 \\\\\ny &= x^2\n\\end{align}", "y", 4),
        ("W = [\n  [1, 2],  % a row\n  [3, 4]\n]\ns = sum(W)", "s", 10),
        ("x = 2 % x is the input\ny = σ(0x) // sigmoid", "y", 0.5),
        ("w = 2; x = 3; wx = 7\ny = wx + w x", "y", 13),
        ("exp = 5; e = 1\ny = np.exp(0e) + exp + np.e - math.e", "y", 6),
        ("T = 2; w = [1, 2]\ny = w.T w / T", "y", 2.5),
    ],
    ids=range(20),
)
def test_definitions_come_in_many_forms_and_in_any_order(text, name, value):
    output = formulas(text).output
    assert (output.name, output.item()) == (name, pytest.approx(value, rel=1e-14))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("v = [1.,\n2.]", [1, 2]),
        ("v = [1.,\n2., 3.]", [1, 2, 3]),
        ("1. v = [[1, 2],\n2. [3, 4]\n3. ]", [[1, 2], [3, 4]]),
        ("1. x = 1,\n2. v = [x, 2]", [1, 2]),
    ],
)
def test_an_element_that_begins_a_line_is_not_taken_for_its_number(text, value):
    assert formulas(f"{text}\ny = sum(v)")["v"].tolist() == value


@pytest.mark.parametrize("rest", ["2.\n]", "2. ]", "2. - 3]", "2.e1]"])
def test_what_may_be_an_element_or_the_number_of_a_line_is_refused(rest):
    with pytest.raises(FormulaError, match=r"line 2: 2\. could mean the number of the line"):
        formulas(f"v = [1,\n{rest}\ny = 2v")


@pytest.mark.parametrize(
    "title",
    ["XOR", "Homework 3", "A small network", "Gradient of x", "Sigmoid", "反向传播", "2024-03-01"],
)
def test_a_title_is_skipped(title):
    assert formulas(f"{title}\nx = 2\ny = 3x").output.item() == 6


@pytest.mark.parametrize(
    "line",
    ["w 3", "e: 2", "pi 3", "lr 0.1", "Rate 2", "w is 2", "w <- 2", "x + 1", "Loss (x - 1)^2", "3"],
)
def test_what_may_be_a_mistyped_formula_is_no_title(line):
    with pytest.raises(FormulaError, match="line 1: this may be a formula"):
        formulas(f"{line}\nx = 2\ny = Rate x")


def test_another_encoding_is_read_once_it_is_named():
    content = "损失 = σ(x)\nx = 0".encode("gbk")
    assert read(io.BytesIO(content), "gbk").output.name == "损失"
    for encoding in ("utf-9", "zlib"):
        with pytest.raises(FormulaError, match=f"{encoding} is not an encoding"):
            read(io.BytesIO(content), encoding)


def test_a_value_is_found_by_any_spelling_of_its_name():
    read = formulas("w_{1} = 1; b⁽²⁾ = 2; f(t) = t²\nŷ = f(w₁ + b^(2))")
    assert read["w1"] is read["w₁"] is read["w_{1}"] is read.leaves["w_1"]
    assert read["b^{(2)}"] is read.leaves["b⁽²⁾"] and read[r"\hat{y}"] is read.output
    with pytest.raises(FormulaError, match="f is a function"):
        read["f"]


def test_a_const_is_shown_and_has_no_gradient():
    read = formulas("const y = −0.53\nw = 2\nL = (1 − y)w + yw²")
    read.output.backward()
    assert read["y"].grad is None and read["w"].grad == pytest.approx(1.53 - 4 * 0.53)
    story = tg.explain(read.output)
    assert [part.name for part in story] == ["w"]
    assert "y = −0.53" in str(story) and "(1 − y) = 1.53" in str(story)


@pytest.mark.parametrize("wrap", [lambda compute: compute, tg.jit], ids=["eager", "jit"])
def test_compute_follows_the_current_numbers_of_the_leaves(wrap):
    read = formulas("const y = 1; w = [1, 2]; third = 1/3\nk = 2y\nf(t) = t²\nL = f(wᵀw) + k·third")
    assert {name: leaf.requires_grad for name, leaf in read.leaves.items()} == {
        "y": False,
        "w": True,
        "third": True,
    }
    compute = wrap(read.compute)
    assert (compute().name, compute().item()) == ("L", read.output.item())
    read.leaves["y"].data, read.leaves["w"].data = 6.0, [0.0, 3.0]
    assert compute().item() == 81 + 4 and read.output.item() == 25 + 2 / 3
    read.compute().backward()
    assert read["w"].grad.tolist() == [0, 108] and read["third"].grad == 12


def test_compute_keeps_the_names_of_the_steps():
    read = formulas(APPLE)
    assert str(tg.explain(read.compute(), "x")) == str(tg.explain(read.output, "x"))


def test_the_xor_sample_has_the_lectures_numbers():
    read = formulas(SAMPLE.with_name("xor.txt").read_bytes())
    assert np.allclose(read["H"].numpy().T, [[0, 0, 0, 0.78], [0.52, 1, 0.94, 1.42]])
    assert np.allclose(read["ŷ"].numpy(), [0.4952, 0.74, 0.7094, 0.1508])
    assert (read["ŷ"].numpy() > 0.5).tolist() == read["y"].tolist()
    read.output.backward()
    assert read["c"].grad == pytest.approx((0.4952 + 0.74 + 0.7094 + 0.1508 - 2) / 2)


def test_the_softmax_sample_has_the_gradient_q_minus_y():
    read = formulas(SAMPLE.with_name("softmax.txt").read_bytes())
    read.output.backward()
    assert read.output.item() == pytest.approx(-math.log(0.665241), abs=1e-6)
    assert read["z"].grad == pytest.approx([0.090031, 0.244728, 0.665241 - 1], abs=1e-6)
