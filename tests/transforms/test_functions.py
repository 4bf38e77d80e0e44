"""The function forms: their values, shapes, types and errors."""

import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import tinygrad_lite as tg
from tinygrad_lite import Value
from tinygrad_lite.transforms import linear
from tinygrad_lite.transforms.mapping import Mapping
from tinygrad_lite.trees import flatten

pytestmark = pytest.mark.usefixtures("at_any_size")

Line = namedtuple("Line", "slope offset")
X, V = np.array([1.3, 0.7, 0.8, 1.9]), np.array([1.0, -2.0, 0.0, 0.5])
T = np.linspace(0, 2, 9)


def rosenbrock(x, steepness=100):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def decay(t, a, k):
    return a * np.exp(-k * t)


def test_each_form_matches_scipys_rosenbrock_derivatives():
    for found, expected in [
        (tg.grad(rosenbrock)(X), optimize.rosen_der(X)),
        (tg.value_and_grad(rosenbrock)(X)[0], optimize.rosen(X)),
        (tg.value_and_grad(rosenbrock)(X)[1], optimize.rosen_der(X)),
        (tg.jacobian(rosenbrock)(X), optimize.rosen_der(X)),
        (tg.hessian(rosenbrock)(X), optimize.rosen_hess(X)),
        (tg.jvp(rosenbrock, X, V), optimize.rosen_der(X) @ V),
        (tg.hvp(rosenbrock, X, V), optimize.rosen_hess_prod(X, V)),
    ]:
        assert type(found) is type(expected)
        assert_allclose(found, expected, rtol=1e-13, strict=True)


@pytest.mark.parametrize(
    ("method", "second"),
    [
        ("BFGS", {}),
        ("trust-exact", {"hess": tg.hessian(rosenbrock)}),
        ("trust-ncg", {"hessp": lambda x, v, *args: tg.hvp(rosenbrock, x, v, *args)}),
    ],
)
def test_minimize(method, second):
    f = tg.value_and_grad(rosenbrock)
    fit = optimize.minimize(f, X, args=(10,), jac=True, method=method, tol=1e-9, **second)
    assert_allclose(fit.x, 1, rtol=1e-7)


@pytest.mark.parametrize("method", ["lm", "trf"])
@pytest.mark.parametrize("t", [T, T[1:3]])  # with two points, a transposed Jacobian would fit
def test_least_squares_and_curve_fit(method, t):
    y = decay(t, 3.0, 0.5)

    def residuals(p):
        return decay(t, *p) - y

    fit = optimize.least_squares(residuals, [1, 1], jac=tg.jacobian(residuals), method=method)
    assert_allclose(fit.x, [3, 0.5], rtol=1e-7)
    jac = tg.jacobian(decay, argnums=(1, 2), stack=True)
    found, _ = optimize.curve_fit(decay, t, y, jac=jac, method=method, absolute_sigma=True)
    assert_allclose(found, [3, 0.5], rtol=1e-7)
    assert_allclose(jac(t, 3, 0.5), np.column_stack([y / 3, -t * y]), rtol=1e-14)


def test_a_gradient_is_nested_like_its_argument_with_zeros_where_unused():
    def f(p):
        return np.sum(p["line"].slope * T + p["line"].offset) * p["scale"][0]

    found = tg.grad(f)({"line": Line(2, 1.0), "scale": [3.0, np.ones((1, 2), np.float32)]})
    unused = np.zeros((1, 2), np.float32)
    expected = {"line": Line(*np.float64([27, 27])), "scale": [np.float64(27), unused]}
    assert repr(found) == repr(expected)


def test_argnums_picks_arguments_and_the_rest_pass_through():
    def f(a, label, b, *, power):
        assert label == "text"
        return a * b**power

    def at(argnums):
        return tg.grad(f, argnums)(2, "text", 3, power=2)

    assert (at(0), at(-1), at((2, 0)), at((0,)), at(np.int64(2))) == (9, 12, (12, 9), (9,), 12)


@pytest.mark.parametrize("x", [np.arange(2.0), Value(np.arange(2.0), requires_grad=False)])
def test_one_array_passed_twice_is_two_arguments(x):
    found = tg.grad(lambda a, b: np.sum(a * b * b), (0, 1))(x, x)
    assert_array_equal(found, [[0, 1], [0, 2]])


@pytest.mark.parametrize("result", [3, 3.0, np.ones(1), Value(3.0, requires_grad=False)])
def test_a_constant_function_has_zero_derivatives(result):
    def f(x):
        return result

    shape = np.shape(result)
    assert_array_equal(tg.grad(f)(X), np.zeros(4), strict=True)
    assert_array_equal(tg.jacobian(f)(X), np.zeros((*shape, 4)), strict=True)
    assert_array_equal(tg.hessian(f)(X), np.zeros((4, 4)), strict=True)
    assert_array_equal(tg.jvp(f, X, V), np.zeros(shape), strict=True)
    assert_array_equal(tg.hvp(f, X, V), np.zeros(4), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("in_shape", [(), (1,), (2, 3), (0,)])
@pytest.mark.parametrize("out_shape", [(), (2,), (4, 5), (0, 2)])
def test_a_jacobian_has_the_outputs_axes_then_the_inputs(out_shape, in_shape, dtype):
    rng = np.random.default_rng(0)
    weights, x, v = (
        np.asarray(rng.normal(size=shape), dtype)
        for shape in (out_shape + in_shape, in_shape, in_shape)
    )
    axes = tuple(range(len(out_shape), weights.ndim))

    def f(x):
        return np.sum(weights * np.sin(x), axis=axes)

    expected = weights * np.cos(x)
    assert_allclose(tg.jacobian(f)(x), expected, rtol=1e-6, strict=True)
    assert_allclose(tg.jvp(f, x, v), np.sum(expected * v, axis=axes), atol=1e-6, strict=True)


def test_blocks_are_nested_by_output_then_by_input():
    def f(p):
        return {"curve": p["a"] * T, "rest": (p["b"] ** 2, 7)}

    p = {"a": 2.0, "b": np.float32([1, 3])}
    found = tg.jacobian(f)(p)
    assert_array_equal(found["curve"]["a"], T, strict=True)
    assert_array_equal(found["curve"]["b"], np.zeros((9, 2), np.float32), strict=True)
    assert_array_equal(found["rest"][0]["b"], np.float32([[2, 0], [0, 6]]), strict=True)
    assert found["rest"][1]["a"] == 0
    assert tg.jacobian(f, stack=True)(p).shape == (12, 3)
    change = tg.jvp(f, p, {"b": [1, 10], "a": 1})
    assert_array_equal(change["rest"][0], np.float32([2, 60]), strict=True)
    assert_array_equal(change["curve"], T)


def test_second_derivatives_of_several_arguments():
    def f(a, b):
        return a**3 * b

    assert tg.hessian(f, (0, 1))(2, 5) == ((60, 12), (12, 0))
    assert_array_equal(tg.hessian(f, (0, 1), stack=True)(2, 5), [[60, 12], [12, 0]])
    assert tg.hvp(lambda p: f(**p), {"a": 2, "b": 5}, {"b": 1, "a": 0}) == {"a": 12, "b": 0}


@pytest.mark.parametrize("size", [3, 5000])
def test_results_are_the_callers_alone(size):
    x, v = np.ones(size), np.ones(size)
    results = [
        tg.value_and_grad(lambda a, b: np.sum(a + b, keepdims=True), (0, 1))(x, x),
        tg.jvp(lambda a: (a, a), x, v),
        tg.jacobian(lambda a, b: (a + b) * x, (0, 1))(1.0, 1.0),
        tg.hvp(lambda p: p[0] @ p[1], [x, x], [v, v]),
    ]
    arrays, _ = flatten(results)
    assert all(array.flags.writeable and array.flags.owndata for array in arrays)
    assert len(set(map(id, [x, v, *arrays]))) == len(arrays) + 2


@pytest.mark.parametrize(("rows", "columns"), [(10_000, 5), (5, 10_000)])
def test_a_jacobian_costs_a_pass_for_each_element_of_its_shorter_side(rows, columns, monkeypatch):
    sizes, calls, start = [], [], Mapping.__init__
    monkeypatch.setattr(Mapping, "__init__", lambda *args: sizes.append(args[2]) or start(*args))
    weights = np.random.default_rng(0).normal(size=(rows, columns))
    found = tg.jacobian(lambda p: calls.append(p) or np.sin(weights @ p))(np.zeros(columns))
    assert_array_equal(found, weights)
    assert len(calls) == 1
    assert sizes == [5]


@pytest.mark.parametrize("copies", [1, 1000], ids=["by rows", "by columns"])
def test_a_jacobian_in_chunks_is_the_same(copies, monkeypatch):
    monkeypatch.setattr(linear, "CHUNK", 60 * copies)
    x, tiled = np.linspace(1, 2, 7), lambda y: np.tile(y, copies)
    expected = np.tile(np.tri(7) * np.cos(x), (copies, 1))
    assert_allclose(tg.jacobian(lambda x: tiled(np.cumsum(np.sin(x))))(x), expected)


def test_a_hessian_over_much_data_takes_bounded_memory():
    data = np.random.default_rng(0).normal(size=(100_000, 1))
    hessian = tg.hessian(lambda w: np.sum((data * w.sum()) ** 2))
    tracemalloc.start()
    found = hessian(np.ones(400))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, 2 * np.sum(data**2))
    assert peak < 80e6  # all the rows at once would take 320 MB for each array


def test_a_rule_that_needs_a_plain_gradient_gives_a_nested_jacobian():
    running = tg.primitive(np.cumsum, lambda grad, out, x: np.cumsum(np.asarray(grad)[::-1])[::-1])
    found = tg.jacobian(lambda x: running(x**2))(Value(np.arange(5.0)))
    assert_allclose(found.numpy(), np.tri(5) * 2 * np.arange(5))


def test_a_rule_for_arrays_only_still_gives_a_tall_jacobian():
    square = tg.primitive(np.square, lambda grad, out, x: 2 * x * np.asarray(grad))
    assert_allclose(tg.jacobian(lambda a: square(a * T))(3.0), 6 * T**2)


MASK = np.array([1.0, 0, 1, 0, 1, 0])
STEPS = np.array([-1.0, 0, 1, 2, 3, 4])
INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (lambda p: np.where(STEPS > 0, np.log(p * STEPS), 0), 2, [0, 0, 0.5, 0.5, 0.5, 0.5]),
        (lambda p: np.where(MASK, np.sqrt(p), p), 0, [INF, 1, INF, 1, INF, 1]),
        (lambda p: MASK * np.sqrt(p), 0, [INF, 0, INF, 0, INF, 0]),
        (lambda p: tg.relu(np.sqrt(p) - STEPS), 0, [INF, 0, 0, 0, 0, 0]),
        (lambda p: np.sqrt(tg.relu(p - STEPS)), 0, [0.5, 0, 0, 0, 0, 0]),
        (lambda p: np.sqrt(p + STEPS)[[2, 5, 5, 2]], 0, [0.5, 0.25, 0.25, 0.5]),
        (lambda p: np.sqrt(p + STEPS[[0, 1, 2, 5]]), 0, [NAN, INF, 0.5, 0.25]),
        (lambda p: np.array([1, -1, 1, -1]) * np.sqrt(p), 0, [INF, -INF, INF, -INF]),
        (lambda p: np.sqrt(p) ** 2 + STEPS, 0, [NAN] * 6),
        (lambda p: np.abs(p - STEPS), 1, [1, 1, 0, -1, -1, -1]),
        (lambda p: np.maximum(p, STEPS), 1, [1, 1, 0.5, 0, 0, 0]),
        (lambda p: np.clip(p + STEPS, 0, 3), 0, [0, 0, 1, 1, 0, 0]),
        (lambda p: np.stack([p + 0 * STEPS, STEPS]).max(axis=0), 1, [1, 1, 0.5, 0, 0, 0]),
        (lambda p: (STEPS > 0) ** p, 2, [0] * 6),
        (lambda p: 1 / (1 + np.exp(p * STEPS)), 1000, [0, 0, NAN, NAN, NAN, NAN]),
        (lambda p: np.sign(p - STEPS), 1, [0] * 6),
    ],
)
@pytest.mark.filterwarnings("ignore:the backward pass")
def test_both_directions_agree_at_corners_and_masked_branches(f, at, expected):
    with np.errstate(all="ignore"):
        backward = [tg.grad(lambda p, row=row: f(p)[row])(at) for row in range(len(expected))]
        nested = tg.jacobian(f)(Value(at)).data
        for found in (backward, tg.jacobian(f)(at), tg.jvp(f, at, 1), nested):
            assert_array_equal(found, expected)


def test_an_infinite_slope_stays_in_its_own_column():
    found = tg.jacobian(lambda p: np.sqrt(p)[[0, 0, 0, 1, 1, 1]])(np.array([0.0, 4.0]))
    assert_array_equal(found, [[INF, 0]] * 3 + [[0, 0.25]] * 3)


def test_the_hessian_of_a_masked_entropy():
    def entropy(p):
        return -np.sum(np.where(p > 0, p * np.log(p), 0))

    with np.errstate(all="ignore"):
        assert_array_equal(tg.hessian(entropy)(np.array([0, 0.5])), [[0, 0], [0, -2]])
        assert_array_equal(tg.hvp(entropy, np.array([0, 0.5]), [1, 1]), [0, -2])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: tg.grad(np.sin)(X), r"grad.*shape \(4,\).*np\.sum.*tg\.jacobian"),
        (lambda: tg.hessian(np.sin)(X), r"hessian.*shape \(4,\)"),
        (lambda: tg.grad(lambda x: (x, x))(1.0), "single number.*a tuple"),
        (lambda: tg.grad(lambda x: None)(1.0), "`return` missing"),
        (lambda: tg.jacobian(lambda x: "x")(1.0), "jacobian.*result.*str"),
        (lambda: tg.grad(np.sin)({"name": "x"}), "grad.*argument.*str"),
        (lambda: tg.grad(np.sin)(1j), "grad.*argument.*complex"),
        (lambda: tg.grad(Value(1.0)), r"takes a function.*tg\.gradients"),
        (lambda: tg.grad(np.sin, 1.5), r"argnums.*tg\.grad\(f\)\(x\)"),
        (lambda: tg.grad(np.sin, 1)(1.0), "argnums=1.*the 1 passed"),
        (lambda: tg.grad(np.add, (0, -2))(1.0, 2.0), "different arguments"),
        (lambda: tg.grad(rosenbrock)(x=X), "by keyword"),
        (lambda: tg.jvp(np.sin, X, 1.0), r"jvp.*shape \(\).*\(4,\)"),
        (lambda: tg.hvp(sum, [1.0, 2.0], [1.0]), "hvp.*list of length 2"),
        (lambda: tg.grad(lambda x: np.sum(np.array([x[0] * x[1], x[1]])))(X), r"np\.stack"),
    ],
)
def test_a_mistake_is_explained(mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        mistake()


def test_columns_that_pandas_would_align_are_not_paired_by_position():
    x = pytest.importorskip("pandas").Series([1.0, 2.0, 3.0])
    slope = tg.grad(lambda w, x, y: ((w * x - y) ** 2).sum())
    with pytest.raises(ValueError, match="same row labels in different orders"):
        slope(1.0, x, x[::-1])
    assert slope(1.0, x, x) == slope(1.0, x[::-1], x[::-1]) == 0
    assert slope(1.0, x, x[::-1].to_numpy()) == 8
