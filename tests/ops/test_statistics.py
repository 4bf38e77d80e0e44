"""Statistics and differences where data are missing, constant or tied."""

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.ops.helpers import close, curvatures, slopes
from tests.ops.modes import FIRST, SECOND
from tinygrad_lite import Value

GAPPY = np.array([0.5, np.nan, 2.0, -1.0])
PRESENT = GAPPY == GAPPY
PAIRS = [(np.nanvar, np.var), (np.nanstd, np.std), (np.nanmax, np.max), (np.nanmin, np.min)]


@pytest.mark.parametrize(("skipping", "plain"), PAIRS)
def test_a_nan_is_left_out_in_every_mode(skipping, plain):
    for name, mode in (FIRST | SECOND).items():
        if "numba" not in name:
            expected = mode(lambda x: plain(np.sin(x[PRESENT])))(GAPPY)
            assert np.isfinite(expected).all()
            close(mode(lambda x: skipping(np.sin(x)))(GAPPY), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("skipping", "plain"), PAIRS)
def test_a_row_of_only_nan_is_nan_and_spoils_no_other(skipping, plain):
    rows = np.stack([GAPPY, np.full(4, np.nan)])
    close(skipping(Value(rows), 1), skipping(rows, 1))
    expected = slopes(lambda x: plain(x[0, PRESENT]), rows)
    close(slopes(lambda x: skipping(x, 1)[0], rows), expected)


def test_a_nan_does_not_tie_with_an_infinity():
    close(slopes(np.nanmax, [np.nan, -np.inf]), [0, 1])


def test_nanstd_of_constant_data_has_the_corner_of_std():
    x = np.array([0.1, np.nan, 0.1, 0.1])
    close(slopes(np.nanstd, x), np.zeros(4))
    close(curvatures(lambda x: np.nanstd(x) ** 2, x), curvatures(np.nanvar, x))


def test_a_perfect_correlation_keeps_its_curvature():
    t = np.array([0.1, 0.7, 1.3, 2.9])
    multiples = np.outer(np.arange(-20, 20) + 0.3, t)
    assert abs(np.corrcoef(Value(multiples)).numpy()).max() == 1
    assert tg.gradcheck(lambda x: np.corrcoef(x, t)[0, 1], 3 * t, order=2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("level", [0.1, 1.0])
def test_the_correlation_of_a_constant_has_no_slope(level):
    assert np.isnan(slopes(lambda x: np.corrcoef(x, [1, 2, 4])[0, 1], np.full(3, level))).all()


def test_ties_in_a_partition_share_the_gradient():
    close(slopes(lambda x: np.partition(x, 1)[1], [2, 5, 2, 1]), [0.5, 0, 0.5, 0])


def test_a_long_partition_is_in_numpys_order():
    x = np.random.default_rng(0).normal(size=(3, 1000))
    close(np.partition(Value(x), [10, 700]), np.partition(x, [10, 700]))


def test_gradient_is_right_in_coordinates_that_happen_to_be_even():
    assert tg.gradcheck(lambda t: np.gradient([1.0, 4, 2, 8], t), np.arange(4.0), order=2)
    close(np.gradient(Value(GAPPY), np.arange(4)), np.gradient(GAPPY, np.arange(4)))


def test_vander_is_exact_at_zero():
    close(slopes(lambda x: np.vander(x, 4), [0]), [1])
    close(curvatures(lambda x: np.vander(x, 4), [0]), [[2]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v: np.cov(v, aweights=[1, -1, 1]), "negative"),
        (lambda v: np.cov(v, fweights=[1, 0.5, 1]), "whole counts"),
        (lambda v: np.cov(v, fweights=[1, 1]), "each of the 3"),
        (lambda v: np.corrcoef(v[None, None]), "vectors or matrices"),
        (lambda v: np.gradient(v, [0, 1]), "one coordinate for each"),
        (lambda v: np.gradient(v, 1, 1), "each of 1 axes"),
        (lambda v: np.gradient(v[:2], edge_order=2), "more elements"),
        (lambda v: np.block([[v], v]), "equally deep"),
        (lambda v: np.block([v, (v, v)]), "tuples"),
        (lambda v: np.vander(v[None]), "a vector"),
        (lambda v: np.linalg.multi_dot([v, v, v]), "first and the last"),
        (lambda v: np.linalg.lstsq(v, v), r"a\[:, None\]"),
        (lambda v: np.linalg.qr(v[:, None], "complete"), "'reduced'"),
    ],
)
def test_a_call_that_cannot_be_right_says_why(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(Value([1, 2, 3]))
