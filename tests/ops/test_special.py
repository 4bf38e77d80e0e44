"""`scipy.special` in the tails and at the edges of its domain, where the plain formulas fail."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import tinygrad_lite as tg
from tests.ops.helpers import close, slopes
from tests.ops.modes import FIRST, SECOND, repeated

COUNTS, RATES = np.array([0.0, 2.0]), np.array([0.0, 4.0])

# A function, a point, and the diagonal derivatives there, worked out by hand.
EDGES = {
    "xlogy": (lambda y: special.xlogy(COUNTS, y).sum(), RATES, [0, 0.5], [0, -0.125]),
    "xlog1py": (lambda y: special.xlog1py(COUNTS, y).sum(), RATES - 1, [0, 0.5], [0, -0.125]),
    "rel_entr": (lambda y: special.rel_entr(COUNTS, y).sum(), RATES, [0, -0.5], [0, 0.125]),
    "gammainc": (
        lambda x: special.gammainc(1, x).sum(),
        RATES,
        np.exp(-RATES),
        -np.exp(-RATES),
    ),
}


@pytest.mark.parametrize("mode", FIRST)
@pytest.mark.parametrize("name", EDGES)
def test_a_constant_zero_leaves_an_infinite_logarithm_out(name, mode):
    function, x, slope, _ = EDGES[name]
    close(FIRST[mode](function)(x), slope)


@pytest.mark.parametrize("mode", [mode for mode in SECOND if "numba" not in mode])
@pytest.mark.parametrize("name", EDGES)
def test_it_does_so_to_second_order(name, mode):
    function, x, _, curvature = EDGES[name]
    close(SECOND[mode](function)(x), np.diag(curvature))


def test_a_tracked_zero_keeps_its_own_slope_and_leaves_nothing_out():
    assert tg.grad(special.xlogy)(0.0, 3.0) == math.log(3)
    assert tg.grad(special.entr)(0.0) == math.inf
    with pytest.warns(RuntimeWarning, match="xlogy"):
        assert np.isnan(tg.grad(lambda p: special.xlogy(p, p))(0.0))


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("x", [-4, 0, 2.99, 3, 7, 1e3, 1e9])
def test_derivatives_of_erfcx_match_its_integral(x, order):
    """erfcx(x) = 2/√π ∫ exp(−t² − 2xt) dt, from 0 on."""
    integral, _ = integrate.quad(
        lambda t: (-2 * t) ** order * math.exp(-t * t - 2 * x * t),
        *(0, 40 / max(x, 2)),
        epsabs=0,
        epsrel=1e-13,
    )
    close(repeated(special.erfcx, order)(float(x)), integral * 2 / math.sqrt(math.pi), 1e-11, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log_ndtr_is_a_parabola_far_left_and_flat_far_right(dtype):
    x = np.array([-1e8, -1e4, 50], dtype)
    close(slopes(special.log_ndtr, x), [1e8, 1e4, 0], 1e-6)
    hessian = tg.hessian(lambda x: special.log_ndtr(x).sum())(x)
    close(hessian, np.diag([-1, -1, 0]), 1e-6)
    close(tg.grad(special.log_ndtr)(dtype(9)), stats.norm.pdf(9), 1e-5, 0)


def test_narrow_inputs_do_not_round_a_slope():
    close(slopes(lambda x: special.xlogy(x, np.uint8([3])), [2.0]), [math.log(3)], 1e-14)
    close(
        slopes(lambda x: special.gammainc(1e4, x), np.float32(1e4)), stats.gamma.pdf(1e4, 1e4), 1e-6
    )


@pytest.mark.parametrize("function", [special.gammainc, special.gammaincc])
def test_the_incomplete_gamma_function_refuses_a_tracked_shape(function):
    with pytest.raises(TypeError, match=f"{function.__name__}.*not in a"):
        function(tg.Value(2.0), 1.0)
