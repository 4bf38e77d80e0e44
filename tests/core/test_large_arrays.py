"""Large arrays take less memory and quicker routes, and give the same numbers."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_lite as tg
from tinygrad_lite import Value, nn
from tinygrad_lite.core.convert import LARGE

N = LARGE // 8
X = np.random.default_rng(0).normal(size=N)


def peak_of(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("matrix", [lambda A: A, lambda A: A.T])
def test_an_unchanged_plain_array_is_copied_once(matrix):
    A = np.random.default_rng(0).normal(size=(300, 300))

    def run():
        h = Value(np.ones(300))
        for _ in range(40):
            h = h + 0.01 * (matrix(A) @ h)
        h.sum().backward()

    assert peak_of(run) < 3 * A.nbytes


@pytest.mark.parametrize(("old", "new"), [(1.0, 5.0), (np.nan, 2.0), (2.0, np.inf)])
@pytest.mark.parametrize("at", [0, N // 2, -1])
def test_a_write_between_two_uses_reaches_only_the_second(at, old, new):
    data, v, u = np.ones(N), Value(np.ones(N)), Value(np.ones(N))
    data[at] = old
    first, before = v * data, data.copy()
    data[at] = new
    second, after = u * data, data.copy()
    data[:] = 9
    (first + second).sum().backward()
    assert_array_equal(v.grad, before)
    assert_array_equal(u.grad, after)


def test_a_zero_that_changes_its_sign_is_a_write():
    data, v = np.zeros(N), Value(np.ones(N))
    first = v * data
    data[1] = -0.0
    assert np.signbit((v * data).numpy()[1]) and not np.signbit(first.numpy()[1])


def test_a_deep_network_holds_one_array_for_each_layer_and_none_afterwards():
    model, x, depth = nn.MLP([32] * 21), np.ones((2048, 32)), 20
    losses = []

    def run():
        for _ in range(3):
            losses.append(model(x).sum())
            losses[-1].backward()

    assert peak_of(run) < 1.5 * depth * x.nbytes


def chain(x):
    return np.tanh(3 * tg.relu(x + 1) - x).reshape(2, -1).T.sum()


def slope_of_chain(x):
    return (1 - np.tanh(3 * np.maximum(x + 1, 0) - x) ** 2) * (3 * (x + 1 > 0) - 1)


def test_a_graph_serves_again_after_its_leaf_has_changed():
    x = Value(X)
    y = chain(x)
    y.backward()
    x.data = X + 7
    y.backward()
    assert_allclose(x.grad, 2 * slope_of_chain(X))
    curvature = (slope_of_chain(X + 1e-7) - slope_of_chain(X - 1e-7)) / 2e-7
    assert_allclose(tg.gradients(tg.gradients(y, x).sum(), x).numpy(), curvature, atol=1e-6)


def test_computing_a_product_again_leaves_its_constant_factor_alone():
    factor = np.tile(X, 4)  # from 256 KiB, NumPy reuses what it takes for a temporary
    x = Value(factor + 2)
    y = ((factor * x) ** 2).sum()
    for count in (1, 2, 3):
        y.backward()
        assert_allclose(x.grad, count * 2 * factor**2 * (factor + 2))


def test_an_explanation_after_backward_has_the_numbers_of_the_forward_pass():
    x = Value(X, "x")
    y = chain(x)
    y.backward()
    assert_allclose(tg.explain(y, wrt=x).total, slope_of_chain(X))


def test_computing_a_long_chain_again_does_not_recurse():
    x = y = Value(np.zeros(N))
    for _ in range(steps := sys.getrecursionlimit() + 10):
        y = y + 1
    total = (y * x).sum()
    del y
    total.backward()
    total.backward()
    assert_array_equal(x.grad, 2 * steps)


def written(x):
    v = x * 1
    v += 1
    return v


def filled(x):
    v = tg.zeros(N)
    v[:] = x + 1
    return v


@pytest.mark.parametrize(
    "make",
    [lambda x: x + 1, lambda x: Value(x + 1), lambda x: np.tile(x + 1, 1), written, filled],
)
def test_a_computed_value_that_is_still_held_shows_its_gradient(make):
    hidden = make(Value(X))
    (hidden**2).sum().backward()
    assert_array_equal(hidden.numpy(), X + 1)
    assert_allclose(hidden.grad, 2 * (X + 1))


def test_a_structural_zero_shuts_out_an_infinite_slope_in_a_large_array():
    x = Value(X)
    np.sqrt(tg.relu(x * 2)).sum().backward()
    assert_allclose(x.grad, np.where(X > 0, 1 / np.sqrt(2 * abs(X)), 0))


def test_threads_may_run_backward_through_one_graph():
    x = Value(X)
    y = chain(x)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: y.backward(), range(8)))
    assert_allclose(x.grad, 8 * slope_of_chain(X))


@pytest.mark.parametrize("shape", [(3000, 4), (20, 30, 7), (100, 50)])
@pytest.mark.parametrize("reduce", [np.sum, np.mean, np.max, np.min])
def test_a_reduction_of_short_rows_has_numpys_bits(reduce, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    assert_array_equal(reduce(Value(x), axis=-1).numpy(), reduce(x, axis=-1), strict=True)


@pytest.mark.parametrize("shape", [(5,), (30, 5), (1, 1, 5), (40, 30, 1), (1, 30, 1), ()])
def test_a_broadcast_input_gets_the_sum_over_its_uses(shape):
    weights, v = np.random.default_rng(0).normal(size=(40, 30, 5)), Value(np.ones(shape))
    (v * weights).sum().backward()
    axes = tuple(at for at, n in enumerate((1,) * (3 - len(shape)) + shape) if n == 1)
    assert_allclose(v.grad, weights.sum(axes).reshape(shape), strict=True)


ROWS = np.random.default_rng(0).normal(size=(3000, 4)) * 5
P = scipy.special.softmax(ROWS, -1)
BELL = np.exp(-(ROWS**2) / 2) / np.sqrt(2 * np.pi)
CDF, GATE = scipy.special.ndtr(ROWS), scipy.special.expit(ROWS)


@pytest.mark.parametrize(
    ("f", "out", "slope"),
    [
        (tg.relu, np.maximum(ROWS, 0), ROWS > 0),
        (tg.leaky_relu, np.where(ROWS > 0, ROWS, ROWS / 100), np.where(ROWS > 0, 1, 0.01)),
        (tg.sigmoid, GATE, GATE * (1 - GATE)),
        (tg.gelu, ROWS * CDF, CDF + ROWS * BELL),
        (lambda x: x.logsumexp(1), scipy.special.logsumexp(ROWS, 1), P),
        (lambda x: x.softmax()[:, 0], P[:, 0], P[:, :1] * (np.eye(4)[0] - P)),
        (lambda x: x.log_softmax(), np.log(P), 1 - 4 * P),
    ],
)
def test_an_activation_of_many_numbers_agrees_with_scipy(f, out, slope):
    y = f(x := Value(ROWS))
    y.sum().backward()
    assert_allclose(y.numpy(), out, atol=1e-13)
    assert_allclose(x.grad, slope, atol=1e-13)


def test_a_sigmoid_of_many_numbers_keeps_its_left_tail():
    assert_allclose(tg.sigmoid(np.full(N, -720.0)), np.exp(-720.0))


def test_the_gradient_of_a_large_cholesky_factor():
    root = np.random.default_rng(0).normal(size=(2, 75, 75))
    K = root @ root.mT + np.eye(75)

    def log_determinant(K):
        return 2 * np.log(np.diagonal(np.linalg.cholesky((K + K.mT) / 2), 0, 1, 2)).sum()

    assert_allclose(tg.grad(log_determinant)(K), np.linalg.inv(K), atol=1e-12)


@pytest.mark.parametrize("settings", [{}, {"stride": (2, 3)}, {"padding": 2}])
@pytest.mark.parametrize("band", [1, 600])
def test_a_convolution_in_bands_agrees_with_pytorch(monkeypatch, band, settings):
    torch = pytest.importorskip("torch")
    for module in ("nn.images", "ops.convolution"):
        monkeypatch.setattr(f"tinygrad_lite.{module}.BAND", band)
    layer = nn.Conv2d(2, 3, (3, 2), **settings)
    x = Value(np.random.default_rng(0).normal(size=(4, 2, 15, 14)))
    (out := (layer(x) ** 2).sum()).backward()
    ours = [x, layer.weight, layer.bias]
    theirs = [torch.tensor(v.numpy(), requires_grad=True) for v in ours]
    (expected := (torch.nn.functional.conv2d(*theirs, **settings) ** 2).sum()).backward()
    assert_allclose(out.item(), expected.item())
    for value, tensor in zip(ours, theirs, strict=True):
        assert_allclose(value.grad, tensor.grad, atol=1e-12)
    compiled = tg.jit(tg.grad(lambda x: (layer(x) ** 2).sum()))
    with tg.no_grad():
        assert_allclose(compiled(x.numpy()), theirs[0].grad, atol=1e-12)


def test_a_large_convolution_never_holds_all_its_windows():
    layer, x = nn.Conv2d(8, 8, 5, padding=2), Value(np.ones((32, 8, 32, 32)))
    assert peak_of(lambda: layer(x).sum().backward()) < 25 * x.numpy().nbytes / 2
