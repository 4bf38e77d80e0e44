"""Every printed line is true, as a student would check it with a calculator or with NumPy."""

import os
import re
import shutil
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
import scipy.special

import tinygrad_lite as tg
from tests.programs import random_program
from tinygrad_lite import Value, nn


class Typed:
    """An array that reads the manual's signs: @ is ·, and a vector is a column until `.T`."""

    def __init__(self, numbers, is_row=False):
        self.numbers, self.is_row = np.asarray(bare(numbers)), is_row

    @property
    def T(self):
        if self.numbers.ndim < 2:
            return Typed(self.numbers, not self.is_row)
        return Typed(self.numbers.swapaxes(-1, -2))

    def __matmul__(self, other):
        a, b = self.numbers, np.asarray(bare(other))
        if not (a.ndim and b.ndim):
            return Typed(a * b, self.is_row or getattr(other, "is_row", False))
        if a.ndim == 1 and not self.is_row:
            assert other.is_row, "a column times a matrix or a column"
            return Typed(np.outer(a, b))
        assert not other.is_row, "a matrix times a row"
        return Typed(a @ b, self.is_row and b.ndim > 1)

    def __getitem__(self, key):
        return Typed(self.numbers[bare(key)])

    def __neg__(self):
        return Typed(-self.numbers, self.is_row)


def bare(item):
    if isinstance(item, (list, tuple)):
        return type(item)(map(bare, item))
    return item.numbers if isinstance(item, Typed) else item


def _elementwise(name):
    def operate(a, b):
        assert not (a.is_row or b.is_row), "a row meets a column"
        first = a.numbers * 1.0 if a.numbers.dtype == bool else a.numbers
        return Typed(getattr(first, name)(b.numbers))

    return operate


for _name in ("add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Typed, f"__{_name}__", _elementwise(f"__{_name}__"))

OWN = {
    "σ": scipy.special.expit, "ln": np.log, "relu": lambda x: np.maximum(x, 0),
    "softmax": lambda x, axis=-1: scipy.special.softmax(x, axis),
    "log_softmax": lambda x, axis=-1: scipy.special.log_softmax(x, axis),
    "reshape": lambda x, shape: np.reshape(x, shape), "logsumexp": scipy.special.logsumexp,
    "polygamma": lambda x, n: scipy.special.polygamma(n, x),
}  # fmt: skip


def function(name):
    found = OWN.get(name) or getattr(np, name, None) or getattr(np.linalg, name, None)
    found = found or getattr(scipy.special, name)

    def call(*args, **options):
        is_pair = name in ("max", "min") and len(args) == 2
        options = {key: bare(option) for key, option in options.items()}
        return Typed((getattr(np, name + "imum") if is_pair else found)(*bare(args), **options))

    return call


def evaluate(rule, names):
    """A printed formula, typed into NumPy."""
    code = re.sub(r"∂L/∂(\w+?)(?=ᵀ|[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]|\W|$)", r"d\1", rule)
    digits = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
    code = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"^({power[0].translate(digits)})", code)
    signs = {"−": "-", "·": "@", "⊙": "*", "^": "**", "ᵀ": ".T", "≤": "<=", "≥": ">=", "≠": "!="}
    code = code.translate(str.maketrans({**signs, "…": "...", "∞": "inf"})).replace(" = ", " == ")
    code = re.sub(r"(?<![\w)\]])\[([^\[\]]* [<>=!]=? [^\[\]]*)\]", r"(\1)", code)
    code = re.sub(r"(\b\d+|\)|\b[A-Zxtyzq]\d*)(?=\()|(\b\d+)(?=[A-Zxtyzq])", r"\1\2@", code)
    kept = r"\[[^\[\]]*\]|\w+=(?:\([^()]*\)|[^,()]+)|(?:ones\(|, )\([\d, ]*\)"  # indices, options
    number = r"(?<![\w.])\d+\.?\d*(?:e-?\d+)?"
    code = re.sub(f"({kept})|{number}", lambda x: x[1] or f"Typed({x[0]})", code)
    called = {name: function(name) for name in re.findall(r"(\w+)\(", code) if name != "Typed"}
    given = {name: Typed(numbers) for name, numbers in names.items()}
    return eval(code, {"Typed": Typed, "inf": Typed(np.inf), **called, **given})


def check_rules(compute, *inputs):
    """Evaluate the rule on each edge into z = compute(...), and give the rules."""
    leaves = [Value(x, f"x{at}") for at, x in enumerate(inputs)]
    z = compute(*leaves).named("z")
    weights = np.cos(np.arange(z.size)).reshape(z.shape) + 2
    loss = (z * weights).sum()
    loss.backward()
    names = {leaf.name: leaf.data for leaf in leaves} | {"z": z.data, "dz": weights}
    text, checked = str(tg.explain(loss, digits=15)), []
    if found := re.search(r"q = (softmax\(.*?\))(?: =|, shape)", text):
        names["q"] = evaluate(found[1], names).numbers
    for line in text.partition("Local derivatives")[2].partition("Backward")[0].splitlines():
        if found := re.match(r"  ∂([Lz])/∂(x\d) = (.*?)(    .*)?$", line):
            rule = found[3] if found[1] == "L" else found[3].rpartition(" = ")[0]
            if rule and not re.search(r"backward|scatter|\b[CMXYcmxyi][₀-₉]*(\b|ᵀ|[²³])", rule):
                result = evaluate(rule, names)
                numbers = result.numbers * (weights if found[1] == "z" else 1)
                gradient = leaves[int(found[2][1])].grad
                assert not result.is_row, rule
                found = np.broadcast_to(numbers, gradient.shape)
                np.testing.assert_allclose(found, gradient, 1e-9, 1e-11, err_msg=rule)
                checked.append(rule)
    return checked


MATRIX, VECTOR = np.arange(9.0).reshape(3, 3) ** 0.5 - 1.1, np.array([0.5, -1.5, 2.0])


@pytest.mark.parametrize(
    ("compute", "inputs"),
    [
        (tg.softmax, [MATRIX]),
        (lambda x: tg.softmax(x, axis=0), [MATRIX]),
        (tg.log_softmax, [MATRIX]),
        (lambda x: tg.logsumexp(x, 1), [MATRIX]),
        (lambda x, y: np.convolve(x, y, "valid"), [np.arange(5.0), VECTOR]),
        (lambda x, A: x @ A @ x, [VECTOR, MATRIX]),
        (lambda a, X, b: a @ X @ b, [VECTOR, MATRIX, VECTOR + 1]),
        (lambda H, W, b: (H @ W.T + b).relu(), [MATRIX[:2], MATRIX, VECTOR]),
        (lambda A: A - A.mean(axis=1, keepdims=True), [MATRIX]),
        (lambda A, v: np.maximum(A, v).sum(axis=0), [MATRIX, VECTOR]),
        (np.linalg.inv, [MATRIX]),
    ],
)
def test_a_tensor_rule_typed_into_numpy_gives_the_gradient(compute, inputs):
    assert len(check_rules(compute, *inputs)) == len(inputs)


def test_the_rules_of_random_programs_give_their_gradients():
    checked = []
    for seed in range(600):
        program = random_program(seed, steps=1 + seed % 2)
        if not program.uses_float32:
            last = lambda *leaves, program=program: program.steps(*leaves)[-1] * 1  # noqa: E731
            checked += check_rules(last, *program.inputs)
    assert len(checked) > 150


NUMBER = r"\(?−?\d[\d.]*(?:e−?\d+)?\)?"


@pytest.mark.parametrize("options", [{}, {"digits": 2}, {"digits": 5}, {"decimals": 2}])
def test_printed_arithmetic_holds_at_the_digits_shown(options):
    rng, count = np.random.default_rng(0), 0
    for _ in range(40):
        x, w, v = (Value(round(rng.normal(), 2), name) for name in "xwv")
        a, b = (w * x).tanh().named("a"), (v * x - w).sigmoid().named("b")
        text = str(tg.explain((a * b - x) ** 2 + a, lr=0.1, **options))
        pattern = rf"= ({NUMBER}(?: [×+−] {NUMBER})+) ([=≈]) (−?\S+)$"
        for work, sign, result in re.findall(pattern, text, re.MULTILINE):
            terms = work.replace("−", "-").replace("×", "*")
            exact = eval(re.sub(r"\d[\d.]*(e-?\d+)?", r"Decimal('\g<0>')", terms))
            shown = Decimal(result.replace("−", "-"))
            last = -options.get("decimals", options.get("digits", 3) - 1 - shown.adjusted())
            slack = Decimal("0.5") if sign == "=" else 25
            assert abs(exact - shown) <= slack * Decimal(10) ** last, (work, sign, result)
            count += 1
    assert count > 400


def test_givens_and_constants_are_as_typed():
    text = str(tg.explain((Value(273.0, "x") - 273.15).named("c") + Value(2.0, "u") ** 0.9996))
    assert "c = x − 273.15 = −0.15" in text
    assert "u^0.9996" in text


def test_an_element_is_found_by_identity_and_not_by_its_number():
    u = Value([3.0])
    assert tg.explain((u**2).sum(), wrt=u[0]).total == 6


def test_a_local_derivative_is_called_direct_where_other_paths_join_its_ends():
    z = Value(1.0, "z")
    total = (z.exp() + 1.37).named("S")
    text = str(tg.explain(-np.log((z.exp() / total).named("q")), z))
    assert "∂q/∂z (direct) = " in text
    assert "∂q/∂z = " not in text
    assert "∂q/∂S = " in text


def test_every_edge_of_a_batch_norm_has_its_rule():
    x, gamma, beta = Value(MATRIX, "x"), Value(VECTOR, "g"), Value(VECTOR, "b")
    mu = x.mean(axis=0)
    d = x - mu
    sq = d**2
    var = sq.mean(axis=0)
    sd = np.sqrt(var + 1e-5)
    inv = 1 / sd
    xhat = d * inv
    scaled = gamma * xhat
    out = scaled + beta
    loss = (out * d * x).sum()
    text = str(tg.explain(loss, names=locals()))
    rules = text.partition("Local derivatives")[2].partition("Backward pass")[0]
    assert len(rules.strip().splitlines()) == 16


def test_a_value_named_like_a_function_gets_a_dot():
    result = (Value(2.0, "σ") * (Value(1.0, "x") + 1)).named("a")
    assert "a = σ·(x + 1)" in str(tg.explain(result * 2))


@pytest.mark.parametrize(("at", "ending"), [(2.0, "[z > 0] = 1\n"), (0.0, "0.5, at a corner")])
def test_a_maximum_is_a_comparison_with_a_note_at_its_corner(at, ending):
    assert ending in str(tg.explain(np.maximum(0, Value(at, "z")).named("h") * 3))


def test_a_worksheet_has_its_givens_and_does_not_rank_its_paths():
    def sheet(second):
        w, a, b = Value(1.0, "w"), Value(2.0, "a"), Value(second, "b")
        total = (a * w).named("p") + (b * w).named("r")
        return str(tg.explain(total, w, blank=True))

    assert "w = 1    a = 2    b = 9" in sheet(9.0)
    assert sheet(9.0).partition("2 paths")[2] == sheet(0.1).partition("2 paths")[2]


def test_a_long_path_drops_its_factors_of_1_first():
    x = h = Value(1.0, "x")
    for turn in range(30):
        h = h * {0: 3.0, 11: 0.1, 17: 0.019}[turn] if turn in (0, 11, 17) else h + 1
    assert "= 0.019 × 0.1 × 3 = 0.0057" in str(tg.explain(h, x))


def test_unnamed_constant_matrices_get_names():
    w = Value(np.ones((2, 2)), "W")
    text = str(tg.explain(((w @ np.array([1.0, 2.0])) * np.array([3.0, 5.0])).named("z").sum()))
    assert "∂L/∂W = ((∂L/∂z) ⊙ c)·xᵀ" in text
    assert "c = [3, 5]    x = [1, 2]" in text


def test_the_backward_pass_reuses_each_gradient_and_the_update_shows_its_step(apple):
    text = str(tg.explain(apple[0], "w₂", lr=1))
    assert "∂L/∂a₂ = ∂L/∂ŷ · ∂ŷ/∂a₂ = 0.449 × 0.14 ≈ 0.0628" in text
    assert text.endswith("w₂ ← w₂ − 1·∂L/∂w₂ = 0.83 − 1 × (−0.00819) ≈ 0.8382")
    with pytest.raises(ValueError, match="lr is a learning rate above 0"):
        tg.explain(*apple, lr=-1)


def test_a_small_step_shows_in_a_matrix_too():
    text = str(tg.explain((Value([0.15, 0.2], "w") * 0.0004).sum(), lr=0.5))
    assert text.endswith("= [0.1498, 0.1998]")


def test_fixed_decimals_and_chinese_headings(apple):
    text = str(tg.explain(apple[0], "w₃", lr=1, decimals=2, language="zh"))
    headings = [line for line in text.splitlines() if line[:1].strip()]
    assert headings[:4] == ["前向传播", "局部导数", "反向传播", "从 w₃ 到 L 共 1 条路径"]
    assert "∂L/∂ŷ = 2(ŷ − y) = 0.45" in text
    assert not re.search("[a-z]{3}", text)


@pytest.mark.parametrize("engine", ["xelatex", "lualatex"])
def test_chinese_names_are_typeset(engine, tmp_path):
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"no {engine} or pdftotext on PATH")
    output = (Value(MATRIX, "权重") @ VECTOR).named("输出").sum()
    tg.explain(output, language="zh").save(tmp_path / "story.tex")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "story.tex"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    text = subprocess.check_output(["pdftotext", "story.pdf", "-"], cwd=tmp_path).decode()
    assert all(word in text for word in ("权重", "输出", "前向传播"))


@pytest.mark.parametrize("blank", [True, False])
def test_katex_typesets_a_worksheet_of_27_leaves(blank):
    has_katex = shutil.which("node") and not subprocess.call(["node", "-e", "require('katex')"])
    if not has_katex:
        pytest.skip("node cannot load katex")
    leaves = [Value(0.1 * at, f"w{at}") for at in range(27)]
    hidden = [(a * b + c).tanh().named("h") for a, b, c in zip(*[iter(leaves)] * 3, strict=True)]
    latex = tg.explain(sum(hidden) ** 2, blank=blank, lr=0.1)._repr_latex_().strip("$")
    script = "require('katex').renderToString(fs.readFileSync(0, 'utf8'), {displayMode: true})"
    assert subprocess.run(["node", "-e", script], input=latex.encode()).returncode == 0


def test_a_console_without_the_signs_gets_text():
    code = "import tinygrad_lite as tg; print(tg.explain(tg.Value(3.0, 'θ') ** 2))"
    env = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env).decode("cp1252")
    assert "dL/dtheta = 2theta = 6" in printed


def test_a_pytorch_tensor_is_called_that():
    x = pytest.importorskip("torch").tensor(1.0, requires_grad=True)
    with pytest.raises(TypeError, match="this is a PyTorch tensor"):
        tg.explain(x * 2)


def test_small_tensors_show_their_numbers_in_every_form(svg_text):
    layer = nn.Linear(2, 2, bias=False)
    layer.weight.data = np.array([[1.5, -2.0], [0.25, 4.0]])
    loss = layer(np.array([[3.0, 7.0]])).sum()
    story = tg.explain(loss, names={"W": layer.weight})
    assert "W = [ 1.5  −2]" in str(story)
    assert str(story).endswith("∂L/∂W = [3  7]\n          [3  7]")
    assert r"1.5 & -2 \\ 0.25 & 4" in story.latex()
    assert {"1.5", "−2", "0.25", "4", "3", "7"} <= set(svg_text(tg.draw(loss)))


def test_no_digit_before_the_point_is_rounded_away():
    text = str(tg.explain(Value(2.0, "x") ** 10 * Value(1.2345678901234, "w")))
    assert "= 1024\n" in text and "= 1264\n" in text and "1.23 × 5120 ≈ 6321" in text


def test_a_tensor_that_changed_between_two_uses_is_written_with_its_change():
    w = Value([2.0, 1.0], "w")
    early = (w * w).named("a")
    w.data = np.array([5.0, 3.0])
    text = str(tg.explain((early * w).sum()))
    assert "w = [2, 1]    δ = [3, 2]" in text
    assert "L = sum(a ⊙ (w + δ)) = 23" in text


def test_a_layer_does_not_show_an_input_that_the_caller_has_refilled():
    model, batch = nn.Sequential(nn.LayerNorm(2, eps=0)), np.array([[1.0, 3.0]])
    loss = (model(batch) ** 2).sum()
    batch[:] = 777
    text = str(tg.explain(loss, names=model))
    assert "777" not in text
    assert "Z₁ = C ⊙ W₁ + b₁ = [−1  1]" in text


def test_only_a_leaf_is_updated(svg_text):
    x, unused = Value([1.0, 2.0], "x"), Value(1.0) * 2
    loss = ((x * 3).named("z") ** 2).sum()
    for wrt, updated in [("z[0]", []), (unused, []), (["z[0]", "x[1]"], ["x[1]"])]:
        assert re.findall(r"(\S+) ← ", str(tg.explain(loss, wrt, lr=0.1))) == updated
        assert re.findall(r"(\S+) ← ", " ".join(svg_text(tg.draw(loss, wrt, lr=0.1)))) == updated


def test_a_mask_and_an_index_with_equal_numbers_have_their_own_names():
    x, mask = Value([3.0, 5.0], "x"), np.array([True, False])
    text = str(tg.explain((x[np.array([1, 0])] * mask).named("a").sum(), names={"mask": mask}))
    assert "a = x[i] ⊙ mask = [5, 0]" in text


def test_a_symbol_that_is_made_up_avoids_the_names_of_constants():
    assert "L = x₂·x₁" in str(tg.explain(Value(0.3) * Value(0.05, "x₁", requires_grad=False)))
    z, q = Value([0.0, 0.0], "z"), np.array([0.25, 0.75])
    text = str(tg.explain(nn.CrossEntropyLoss()(z, q), names={"q": q}))
    assert "q = [0.25, 0.75]" in text
    assert "q₁ = softmax(z) = [0.5, 0.5]" in text


def test_an_array_that_shares_a_values_name_gets_a_prime():
    w = np.array([0.25, 0.75])
    assert "w ⊙ w′" in str(tg.explain((Value([1.0, 2.0], "w") * w).sum(), names={"w": w}))


@pytest.mark.parametrize(
    "compute",
    [
        lambda A: A.prod(1),
        lambda A: A.sum(np.int64(1)),
        lambda A: A[None].sum((np.int64(0), 2)),
        lambda A: np.roll(A, 1, 1),
        lambda A: tg.softmax(A, None),
        lambda A: tg.softmax(A, np.int64(0)),
    ],
)
def test_a_definition_says_which_axis_it_takes(compute):
    z = compute(Value(MATRIX, "A")).named("z")
    definition = re.search(r"  z = (.*?) = ", str(tg.explain(z.sum())))[1]
    np.testing.assert_allclose(evaluate(definition, {"A": MATRIX}).numbers, z.numpy(), strict=True)


def test_a_scalar_above_and_below_the_bar_cancels():
    v = (2 * Value([3.0, 4.0])).named("v")
    assert "∂L/∂v = 2v\n" in str(tg.explain(np.linalg.norm(v) ** 2))
