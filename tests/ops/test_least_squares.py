"""`pinv`, `lstsq` and `qr` at repeated singular values, at poor conditioning and without rank."""

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.ops.helpers import close, slopes
from tinygrad_lite import Value

rng = np.random.default_rng(0)
TALL, Y = rng.normal(size=(5, 3)), rng.normal(size=5)
COLLINEAR = np.column_stack([TALL[:, :2], TALL[:, 0] / 3 - TALL[:, 1]])
FUNCTIONS = {
    "pinv": np.linalg.pinv,
    "lstsq": lambda a: np.linalg.lstsq(a, Y[: len(a)])[0],
    "qr": lambda a: np.linalg.qr(a).Q,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_repeated_singular_values_are_no_corner(name):
    orthonormal = np.linalg.qr(TALL).Q
    assert tg.gradcheck(FUNCTIONS[name], orthonormal, order=2)
    assert tg.gradcheck(FUNCTIONS[name], orthonormal.T, order=2)


@pytest.mark.parametrize("wrap", [lambda f: f, tg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_matrix_without_full_rank_has_a_value_but_no_derivative(name, wrap):
    close(FUNCTIONS[name](Value(COLLINEAR)), FUNCTIONS[name](COLLINEAR))
    gradient = wrap(tg.grad(lambda a: FUNCTIONS[name](a).sum()))
    close(gradient(TALL), slopes(FUNCTIONS[name], TALL))
    for singular in (COLLINEAR, 0 * TALL):
        with pytest.raises(ValueError, match=r"full rank|depends on those before"):
            gradient(singular)


def test_singular_values_that_rcond_drops_have_no_derivative():
    with pytest.raises(ValueError, match="rcond"):
        slopes(lambda a: np.linalg.pinv(a, 0.1), np.diag([1, 0.01]))


@pytest.mark.parametrize("a", [TALL, COLLINEAR, TALL.T, TALL[:3], TALL[:0], TALL[:, :0]])
def test_lstsq_gives_all_four_results_and_is_linear_in_the_right_side(a):
    y = Y[: len(a)]
    for ours, theirs in zip(np.linalg.lstsq(a, Value(y)), np.linalg.lstsq(a, y), strict=True):
        close(ours, theirs)
    close(slopes(lambda y: np.linalg.lstsq(a, y)[0], y), np.linalg.pinv(a).sum(0))


def test_lstsq_fits_an_ill_conditioned_polynomial_as_closely_as_numpy():
    t = np.linspace(0, 1, 50)
    a, y = np.vander(t, 14), np.exp(t)
    assert abs(a @ np.linalg.lstsq(Value(a), y)[0].numpy() - y).max() < 1e-13


def test_qr_takes_columns_of_any_scale():
    scales = np.array([1e-20, 1, 1e20])
    close(slopes(lambda a: np.linalg.qr(a * scales).Q, TALL), slopes(FUNCTIONS["qr"], TALL))


def test_multi_dot_never_forms_a_large_product():
    column = Value(np.ones((200_000, 1)))
    assert np.linalg.multi_dot([column, column.T, column[:, 0]]).tolist() == [200_000] * 200_000
