"""Compiled equals eager."""

import math

import numpy as np
import pytest
import scipy.optimize

import tinygrad_lite as tg
from tests.compiler.helpers import assert_same, batch, trainer, with_gradients
from tests.ops.cases import CASES, joined
from tinygrad_lite import Value
from tinygrad_lite.ops.registry import PRIMITIVES

SPECIAL = [0.0, -0.0, 1.0, -8.0, 1 / 3, 1e-30, 800.0, -800.0, math.inf, -math.inf, math.nan]


def assert_primitive_compiles(name, seed, jit):
    inputs, static = CASES[name](np.random.default_rng(seed))
    dtype = (np.float64, np.float32)[seed % 2]
    inputs = [np.asarray(x) for x in inputs]
    inputs = [x.astype(dtype)[()] if x.dtype.kind == "f" else x[()] for x in inputs]
    # A mask that is used as an index must be a constant.
    is_fixed = [name in ("getitem", "scatter") and x.dtype == bool for x in inputs]

    def function(*values):
        args = [x if fixed else v for x, v, fixed in zip(inputs, values, is_fixed, strict=True)]
        return joined(PRIMITIVES[name](*args, **static))

    compiled = jit(with_gradients(function))
    for _ in range(2):  # the second call runs in buffers that the first has used
        assert_same(compiled(*inputs), with_gradients(function)(*inputs))


PURE = [name for name, op in PRIMITIVES.items() if not op.impure]


@pytest.mark.parametrize("name", PURE)
def test_every_primitive(name, jit):
    for seed in range(1 if jit.keywords["backend"] == "numba" else 6):
        assert_primitive_compiles(name, seed + len(name), jit)


CORNERS = {
    "divide and power": lambda a, b: np.stack([a / b, a**b]),
    "choices": lambda a, b: np.stack([np.maximum(a, b), np.minimum(a, b), tg.relu(a)]),
    "saturating": lambda a, b: np.stack([np.exp(a), np.tanh(a), tg.sigmoid(b)]),
    "masked": lambda a, b: np.where(a > 0, np.log(a), 0) + np.sqrt(tg.relu(b)),
}


@pytest.mark.filterwarnings("ignore:the backward pass")
@pytest.mark.parametrize("name", CORNERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_and_infinity_come_out_as_in_eager(name, dtype, jit):
    function = with_gradients(CORNERS[name])
    compiled = jit(function)
    pairs = [(dtype(a), dtype(b)) for a in SPECIAL for b in SPECIAL]
    calls = [tuple(np.array(pairs).T)] + pairs * (jit.keywords["backend"] == "numpy")
    for call in calls:
        with np.errstate(all="ignore"):
            expected, expected_grads = function(*call)
        found, grads = compiled(*call)
        tolerance = 200 * np.finfo(dtype).eps
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=tolerance, strict=True)
        np.testing.assert_allclose(grads, expected_grads, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_native_exp_and_tanh_are_accurate_over_their_whole_range(dtype):
    info = np.finfo(dtype)
    wide = np.linspace(1.2 * np.log(info.tiny), 1.01 * np.log(info.max), 50_001)
    tiny = np.geomspace(info.tiny, 30, 50_000)
    x = np.concatenate([wide, tiny, -tiny]).astype(dtype)
    found = tg.jit(lambda x: (np.exp(x), np.tanh(x)), backend="numba")(x)
    for got, function in zip(found, (np.exp, np.tanh), strict=True):
        with np.errstate(over="ignore"):
            exact = function(x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(got, exact, rtol=3 * info.eps, atol=info.smallest_subnormal)


def test_a_long_float32_sum_stays_accurate(jit):
    x = np.full(3_000_000, 0.1, "f")
    assert jit(np.sum)(x) == pytest.approx(3_000_000 * float(x[0]), rel=1e-6)


def test_python_floats_behave_as_python_floats(jit):
    def function(x, rate):
        return x * (rate / 2), 1 / rate, np.multiply(rate, 2) * x, Value(rate) * x

    compiled, x = jit(function), np.ones(2, "f")
    assert_same(compiled(x, 4.0), function(x, 4.0))
    with pytest.raises(ZeroDivisionError):
        compiled(x, 0.0)


def test_every_operator_keeps_python_numbers_weak(jit):
    def function(a, b):
        return a // b, a % b, divmod(a, b), (a > b) + (a > b)

    assert_same(jit(function)(7.0, 2.0), (3.0, 1.0, (3.0, 1.0), 2))
    assert tg.jit(lambda a: ~(a > 0))(1.0) == -2


@pytest.mark.parametrize("shape", [(1,), (1, 1)])
def test_zero_times_infinity_in_a_product_is_nan(shape, jit):
    assert np.isnan(jit(np.matmul)(np.full((2, 1), np.inf), np.zeros(shape))).all()


def test_arguments_in_any_memory_layout(jit):
    def function(a):
        return a.T @ a[::-1] + a[::2, 1].sum(), a.T.reshape(-1)[::7]

    compiled = jit(function)
    for rows in (6, 2000):
        base = np.random.default_rng(0).normal(size=(2 * rows, 5))
        for a in (base[:rows], base[::2], np.asfortranarray(base[:rows])):
            assert_same(compiled(a), function(a))


def test_a_view_is_not_overwritten_while_it_is_in_use(jit):
    def function(x):
        doubled = 2 * x
        return doubled + doubled.T, (x + 1)[::-1] * (x + 2)

    x = np.arange(9.0).reshape(3, 3)
    assert_same(jit(function)(x), function(x))


def test_a_custom_primitive_may_branch_and_call_anything(jit):
    huber = tg.primitive(
        lambda x: x * x / 2 if abs(x) < 1 else abs(x) - 0.5,
        lambda grad, out, x: grad * (x if abs(x) < 1 else math.copysign(1, x)),
        name="exp",  # a built-in's name must not make it one
    )
    compiled = jit(tg.value_and_grad(huber))
    assert [compiled(0.5), compiled(-3.0)] == [(0.125, 0.5), (2.5, -1)]


def test_a_custom_primitive_whose_shape_varies_is_an_error(jit):
    compiled = jit(tg.primitive(np.unique, None, name="unique"))
    assert compiled(np.array([1.0, 2.0])).tolist() == [1, 2]
    with pytest.raises(tg.JitError, match="unique returned"):
        compiled(np.ones(2))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_the_transforms_compile_and_go_into_scipy(jit):
    x, v = np.array([0.5, -1.0, 2.0]), np.array([1.0, 2.0, 3.0])
    fit = scipy.optimize.minimize(jit(tg.value_and_grad(rosenbrock)), x, jac=True, tol=1e-10)
    np.testing.assert_allclose(fit.x, 1, rtol=1e-6)
    hessian, hvp = jit(tg.hessian(rosenbrock)), jit(lambda x, v: tg.hvp(rosenbrock, x, v))
    jacobian = jit(tg.jacobian(lambda p: p["a"] * np.sin(v * p["b"])))
    for point in (x, 2 * x):
        assert_same(hessian(point), scipy.optimize.rosen_hess(point))
        assert_same(hvp(point, v), scipy.optimize.rosen_hess_prod(point, v))
        a, b = point[:2]
        assert_same(jacobian({"a": a, "b": b}), {"a": np.sin(v * b), "b": a * v * np.cos(v * b)})


def test_repeated_dead_and_constant_work_is_left_out():
    def function(x):
        np.cos(x)
        return np.sin(x) * np.sin(x) * np.exp(Value(0.0).detach() + 1)

    compiled = tg.jit(function)
    assert_same(compiled(np.ones(2)), function(np.ones(2)))
    assert [compiled.source.count(f"{name}(") for name in ("sin", "cos", "exp")] == [1, 0, 0]


def test_a_long_loop_reuses_its_buffers():
    def function(x):
        h = x
        for n in range(50):
            h = np.where(x > n, h, x * n)
        return h

    compiled, x = tg.jit(function), np.arange(60.0)
    assert_same(compiled(x), function(x))
    assert "buffer2" in compiled.source and "buffer3" not in compiled.source


def test_native_products_use_the_threads_of_numpys_blas():
    if np.show_config("dicts")["Build Dependencies"]["blas"]["name"] != "scipy-openblas":
        pytest.skip("this NumPy brings no BLAS of its own")
    from tinygrad_lite.compiler.numba_backend import toolchain

    scipys = toolchain.get_cython_function_address("scipy.linalg.cython_blas", "dgemm")
    assert toolchain.blas_address("gemm", np.dtype(float)) != scipys


def test_a_training_step_is_one_native_call():
    step = tg.jit(trainer().step, backend="numba")
    step(*batch(0))
    assert step.source.count("native(") == 1


def test_a_python_number_is_rearranged_as_numpy_would(jit):
    def function(x, rate):
        return (
            np.ravel(rate),
            np.expand_dims(rate, 0),
            np.append(x, rate > 0),
            np.transpose(rate) * x,
        )

    compiled, x = jit(function), np.ones(2, "f")
    for rate in (2.0, -3.0):
        assert_same(compiled(x, rate), function(x, rate))
