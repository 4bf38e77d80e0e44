"""Files of formulas, as people type and save them."""

import io
import math
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
    ],
    ids=range(12),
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
        ("y = z", "z is used before line 4 defines it"),
        ("y = X", "X is not defined; the nearest name is x"),
        ("y = 2x", "a sign such as * is missing after 2"),
        ("y = 2₁", "missing after 2"),
        ("y = 2½", "missing after 2"),
        ("y = 0x10", "missing after 0"),
        ("y = (x)(x)", "missing after )"),
        ("y = x(1 - x)", "write x*(...)"),
        ("y = sin x", "needs brackets: sin(x)"),
        ("y = Σ(x)", "not a function"),
        ("y = max(x)", "takes 2 argument(s), not 1"),
        ("y = 0,5", "decimal point"),
        ("y = (x + 1", "never closed"),
        ("y = x + 1)", "never opened"),
        ("y = x +", "missing beside a sign"),
        ("y =", "missing beside a sign"),
        ("y = x // 2", "missing beside a sign"),
        ("y = sin(*x)", "out of place"),
        ("y = ()", "out of place"),
        ("x + 1", "one name, one ="),
        ("y == x", "one name, one ="),
        ("y² = x", "one name, one ="),
        ("y = |x|", "abs(x)"),
        ("y = ln(-x)", "ln(-3) is not a finite number"),
        ("y = x / 0", "3 / 0 is not"),
        ("y = 9^9^9^9", "not a finite number"),
        ("y = 1e999", "not a finite number"),
        ("y = x.real", "'.' has no meaning"),
        ('y = open("a", "w")', "has no meaning"),
        ("y = __import__(x)", "not a function"),
        ("y = " + "(" * 51 + "x" + ")" * 51, "at most 50 deep"),
        ("y = " + "x+" * 500 + "x", "at most 1,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_gets_the_line_and_the_cause(line, cause):
    with pytest.raises(FormulaError, match=r"^line 3: ") as caught:
        formulas(f"x = 3\nw₁ = 1\n{line}\nz = x * 2")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# nothing\n", "no formulas"),
        ("x = 1\ny = 2 * x\nw = 2\n", "line 3: the last line is the output"),
        (APPLE.encode("utf-16"), "not UTF-8"),
        (APPLE.encode("utf-16-le"), "not UTF-8"),
        ("x = 1\ny = σ(x)".encode("gbk"), "line 2: the file is not UTF-8"),
        ("#" * 100_001, "at most 100,000 bytes"),
    ],
    ids=range(6),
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


PIECES = [*"xy2.e+-*/^(),=²⁻₁½σ√#；\n '", "max(", "1e9", "z = ", "**"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=12))
def test_any_text_gives_a_finite_number_or_a_formula_error(pieces):
    try:
        assert math.isfinite(formulas("x = 2\ny = " + "".join(pieces)).output.item())
    except FormulaError as error:
        assert str(error).startswith("line ")
