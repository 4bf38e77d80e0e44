"""Kinks, ties, zeros and branches left out."""

import math

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.ops.helpers import close, curvatures, slopes
from tinygrad_lite import Value


@pytest.mark.parametrize("zero", [0, 0.0, np.zeros(2), np.zeros(2, np.uint8)])
def test_a_zero_exponent_is_flat_at_a_zero_base(zero):
    close(Value([0, 2]) ** zero, [1, 1])
    close(slopes(lambda x: x**zero, [0, 2]), [0, 0])


def test_a_polynomial_written_with_powers_is_right_at_zero_to_second_order():
    close(curvatures(lambda x: [5, 7, 3, 2] * x ** np.arange(4), 0.0), [[6]])


def test_a_zero_base_is_flat_in_the_exponent():
    assert slopes(lambda p: 0**p, 2.5) == slopes(lambda p: np.zeros(2) ** p, 2.5) == 0


def test_an_undefined_slope_in_the_exponent_does_not_spoil_the_base():
    base, exponent = Value(-2), Value(3)
    out = base**exponent
    with pytest.warns(RuntimeWarning, match="power"):
        out.backward()
    assert (out.item(), base.grad) == (-8, 12) and np.isnan(exponent.grad)


@pytest.mark.parametrize("order", [None, 1, 2, 3, 1.5, np.inf])
@pytest.mark.parametrize("power", [1, 2])
def test_the_norm_of_zero_has_gradient_zero(order, power):
    close(slopes(lambda x: np.linalg.norm(x, order) ** power, np.zeros(4)), np.zeros(4))


def test_a_zero_row_leaves_the_other_rows_norms_alone():
    close(slopes(lambda x: np.linalg.norm(x, axis=1), [[0, 0], [3, 4]]), [[0, 0], [0.6, 0.8]])
    close(slopes(lambda x: np.hypot(*x.T), [[0, 0], [3, 4]]), [[0, 0], [0.6, 0.8]])


@pytest.mark.parametrize("level", [7, 0.1, 1e9 / 3])  # the mean of three 0.1s is not 0.1
def test_std_of_constant_data_is_flat(level):
    assert np.std(Value([level] * 3)).item() == 0
    assert not slopes(np.std, [level] * 3).any() and not curvatures(np.std, [level] * 3).any()


@pytest.mark.parametrize(
    "largest",
    [
        np.max,
        lambda x: x[None].max(axis=1),
        lambda x: -np.min(-x),
        lambda x: np.maximum(x[0], x[1]),
        lambda x: np.fmax(x[0], x[1]),
        lambda x: np.sort(x)[-1],
        lambda x: np.sort(np.stack([x, -x], 1), axis=0)[-1, 0],
        np.median,
        lambda x: np.quantile(x, 0.9),
        lambda x: np.linalg.norm(x, np.inf),
        lambda x: np.linalg.eigvalsh(np.diag(x))[-1],
    ],
)
def test_ties_share_evenly(largest):
    close(slopes(largest, [3, 3, 1]), [0.5, 0.5, 0])


def test_a_maximum_with_itself_has_slope_one():
    assert slopes(lambda x: np.maximum(x, x), 2.0) == 1


def test_ties_do_not_reach_across_rows():
    close(slopes(lambda x: np.sort(x)[0, 1], [[1, 2], [2, 3]]), [[0, 1], [0, 0]])


@pytest.mark.parametrize("function", [np.median, np.max, lambda x: np.percentile(x, 10)])
def test_order_statistics_do_not_overlook_nan(function):
    assert np.isnan(function(Value([1, np.nan, 2, 3, 4])))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (abs, [-1, 0, 1]),
        (tg.relu, [0, 0, 1]),
        (tg.leaky_relu, [0.01, 0.01, 1]),
        (lambda x: np.clip(x, 0, 5), [0, 0, 0]),
        (np.floor, [0, 0, 0]),
        (np.sign, [0, 0, 0]),
        (lambda x: x % 5, [1, 1, 1]),
        (lambda x: np.interp(x, [-5, 0, 5], [0, 5, 15]), [1, 2, 2]),
    ],
)
def test_slopes_at_corners(function, expected):
    close(slopes(function, [-5, 0, 5]), expected)


def test_smooth_functions_have_no_corner_at_zero():
    assert slopes(tg.softplus, 0.0) == slopes(lambda x: -tg.softplus(-x), 0.0) == 0.5
    assert slopes(lambda x: np.logaddexp(x, 0), 0.0) == 0.5
    close(curvatures(tg.softplus, 0.0), [[0.25]])
    close(curvatures(np.sinc, 0.0), [[-(math.pi**2) / 3]])
    close(curvatures(np.sinc, 1e-9), [[-(math.pi**2) / 3]])


@pytest.mark.parametrize(
    "masked_log",
    [
        lambda x: np.where(x > 0, np.log(x), 0),
        lambda x: np.log(x)[x > 0],
        lambda x: np.log(x)[1],
        lambda x: np.maximum(np.log(x), -9),
        lambda x: np.log(x).max(),
        lambda x: np.nan_to_num(np.log(x), neginf=0),
        lambda x: np.nansum(np.log(x) + 0 * np.log(x)),
        lambda x: np.cumprod(np.log(x)[::-1])[0],
        lambda x: np.prod(np.stack([np.log(x), x / x], 1), axis=1)[1],
        lambda x: np.linalg.norm(np.log(x)[:, None], axis=1)[1],
        lambda x: tg.logsumexp(np.log(x - [1, 0])[:, None], axis=1)[1],
        lambda x: np.log(tg.softmax(np.log(x - [1, 0])[:, None]) * x[:, None])[1],
        lambda x: (tg.log_softmax(np.log(x - [1, 0])[:, None])[:, 0] + np.log(x))[1],
    ],
)
@np.errstate(all="ignore")
def test_an_element_left_out_does_not_poison_the_gradient(masked_log):
    close(slopes(masked_log, [0, 4]), [0, 0.25])
    close(curvatures(masked_log, [0, 4]), [[0, 0], [0, -1 / 16]])


def test_masking_spares_second_derivatives():
    close(curvatures(lambda x: (np.exp(x) - 1) ** 2, 0.0), [[2]])


def test_corners_that_cancel_keep_their_own_conventions():
    assert slopes(lambda x: tg.relu(x) - tg.relu(-x), 0.0) == 0


def test_a_root_is_infinitely_steep_at_zero():
    assert slopes(np.sqrt, 0.0) == np.inf


@pytest.mark.parametrize("function", [tg.relu, tg.leaky_relu, tg.sigmoid, tg.silu, tg.gelu])
def test_activations_keep_nan(function):
    assert np.isnan(function(Value(np.nan))) and np.isnan(function(Value([np.nan, -1]))[0])


@pytest.mark.parametrize("product", [np.prod, lambda x: np.cumprod(x)[-1]])
def test_products_with_zeros_are_right_to_second_order(product):
    close(slopes(product, [2, 0, 5]), [0, 10, 0])
    close(slopes(product, [0, 3, 0]), [0, 0, 0])
    close(curvatures(product, [2, 0, 5]), [[0, 5, 0], [5, 0, 2], [0, 2, 0]])
    close(curvatures(product, [0, 3, 0]), [[0, 0, 3], [0, 0, 0], [3, 0, 0]])


@pytest.mark.parametrize("size", [2, 5000])
@pytest.mark.parametrize("function", [tg.relu, tg.leaky_relu])
def test_a_rectifier_sends_nothing_to_a_nan_at_any_size(function, size):
    x = Value(np.r_[np.nan, np.ones(size)])
    function(x).sum().backward()
    assert x.grad[:2].tolist() == [0, 1]


def test_a_matrix_that_is_left_out_of_a_stack_of_products_gets_no_gradient():
    x, w = Value([[[4.0, 1.0]], [[0.0, 0.0]]]), Value([[1.0], [2.0]])
    close(tg.gradients((np.sqrt(x) @ (2 * w))[0].sum(), x), [[[0.5, 2]], [[0, 0]]])
