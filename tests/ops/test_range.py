"""Huge, tiny and infinite inputs. Any RuntimeWarning fails a test."""

import sys

import numpy as np
import pytest
import scipy.special

import tinygrad_lite as tg
from tests.ops.helpers import close, curvatures, slopes
from tinygrad_lite import Value

INF = np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("far", [200, 800, 2.0**100, INF])
@pytest.mark.parametrize(
    ("function", "left", "right"),  # a right of None means x itself
    [
        (np.tanh, -1, 1),
        (tg.sigmoid, 0, 1),
        (tg.relu, 0, None),
        (tg.softplus, 0, None),
        (tg.silu, 0, None),
        (tg.gelu, 0, None),
        (lambda x: tg.gelu(x, approximate="tanh"), 0, None),
        (lambda x: np.logaddexp(x, 0), 0, None),
        (scipy.special.erf, -1, 1),
    ],
)
def test_activations_saturate(function, left, right, far, dtype):
    x = np.array([-far, far], dtype)
    close(function(Value(x)), [left, right or far])
    close(slopes(function, x), [0, right is None])
    close(curvatures(function, x), np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (np.arcsinh, -1e200, 1e-200),
        (np.arccosh, 1e200, 1e-200),
        (np.arctan, 1e200, 0),
        (np.expm1, -50, 1.9287498479639178e-22),
        (lambda x: np.arctan2(x, 1e200), 1e200, 0.5e-200),
        (lambda x: np.arctan2(x, 1e-200), 1e-200, 0.5e200),
        (lambda x: np.hypot(x, 4e200), 3e200, 0.6),
        (lambda x: np.logaddexp(x, 1e20), 1e20, 0.5),
        (lambda x: np.logaddexp(x, -INF), -INF, 0),
        (lambda x: 1e200 / x, 1e200, -1e-200),
        (lambda x: np.prod(np.stack([x, 1e-200])), 1e-200, 1e-200),
        (lambda x: np.cumprod(np.stack([x, 1e-200]))[1], 1e-200, 1e-200),
        (lambda x: np.interp(x, [0, 1], [0, 1]), INF, 0),
    ],
)
def test_slopes_survive_where_their_parts_would_overflow(function, x, expected):
    close(slopes(function, x), expected, atol=0)


@pytest.mark.parametrize("unit", [np.float32(1e25), np.float32(1e-25), 1e200, 1e-200])
def test_norms_neither_overflow_nor_underflow(unit):
    x = np.array([3 * unit, 4 * unit])
    close(np.linalg.norm(Value(x)), 5 * unit, 1e-6, 0)
    close(slopes(np.linalg.norm, x), [0.6, 0.8], 1e-6)
    close(slopes(lambda x: np.linalg.norm(x, 3), x), np.array([9, 16]) / 91 ** (2 / 3), 1e-6)
    close(np.std(Value(x)), unit / 2, 1e-6, 0)
    close(slopes(np.std, x), [-0.5, 0.5], 1e-6)


@pytest.mark.parametrize(
    ("x", "value", "expected"),
    [
        ([-INF] * 3, -INF, [0, 0, 0]),
        ([-INF, 2], 2, [0, 1]),
        ([1e20, 1e20], 1e20, [0.5, 0.5]),
        ([INF, 2], INF, [1, 0]),
    ],
)
def test_logsumexp_at_extremes(x, value, expected):
    assert tg.logsumexp(x) == value
    close(slopes(tg.logsumexp, x), expected)


def test_a_fully_masked_row_does_not_spoil_a_softmax():
    x = [[-INF, -INF], [0, 0]]
    close(tg.softmax(x), [[0, 0], [0.5, 0.5]])
    close(slopes(lambda x: tg.softmax(x)[1, 0], x), [[0, 0], [0.25, -0.25]])
    close(slopes(lambda x: tg.log_softmax(x)[1, 0], x), [[0, 0], [0.5, -0.5]])


def test_a_softmax_of_plus_infinity_warns():
    with pytest.warns(RuntimeWarning):
        assert np.isnan(tg.softmax([INF, 0])[0])


def test_gelu_works_without_scipy(monkeypatch):
    x = np.float32([-6, 0.5])
    expected = x * scipy.special.ndtr(x)
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    assert tg.gelu(x).dtype == np.float32
    close(tg.gelu(x), expected, 1e-5, 0)
