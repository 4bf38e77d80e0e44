"""Higher derivatives where a length is 0, against a form of the function with no corner."""

import functools

import numpy as np
import pytest
from numpy.linalg import norm

import tinygrad_lite as tg
from tests.ops.helpers import close, curvatures, slopes
from tests.ops.modes import SECOND, repeated

quiet = pytest.mark.filterwarnings("ignore:the backward pass")
ZEROS = np.zeros(3)
MIX = np.array([[1.0, 2, 0], [0, -1, 3]])


def square(n):
    return n * n


def rows(x):
    return np.stack([x, x + 1, 2 * x])


def fall(x, drag):
    """A loss on the speed of a body that starts at x[0], under gravity x[1] and drag x[2]."""
    v = x[0]
    for _ in range(4):
        v = v + 0.1 * (1 + x[1] - (1 + x[2]) * drag(v))
    return (v - 1) ** 2


EXACT = [
    (lambda x: norm(x) ** 2, lambda x: x @ x),
    (lambda x: norm(x) ** np.float64(2) + np.square(norm(x)), lambda x: 2 * x @ x),
    (lambda x: square(norm(MIX @ x)), lambda x: np.sum((MIX @ x) ** 2)),
    (lambda x: np.sum(abs(x) ** 2 * [1, 0, -3]), lambda x: np.sum(x**2 * [1, 0, -3])),
    (lambda x: np.std(x) ** 2, np.var),
    (lambda x: np.exp(x[0] - norm(x) ** 2), lambda x: np.exp(x[0] - x @ x)),
    (lambda x: np.sum(x * abs(x) ** 2), lambda x: np.sum(x**3)),
    (lambda x: np.sum(np.hypot(x[0], x[1:]) ** 2), lambda x: np.sum(x[0] ** 2 + x[1:] ** 2)),
    (lambda x: np.hypot(np.hypot(abs(x[0]), x[1]), x[2]) ** 2, lambda x: x @ x),
    (lambda x: np.sum(norm(rows(x), axis=-1) ** 2), lambda x: np.sum(rows(x) ** 2)),
    (lambda x: np.sum(norm(x * MIX, axis=0, keepdims=True) ** 2), lambda x: x**2 @ [1, 5, 9]),
    (lambda x: np.sum(np.where([1, 0, 1], abs(x) ** 2, x)), lambda x: x[::2] @ x[::2] + x[1]),
    (lambda x: np.sum(np.exp(np.where(x > 0, np.sqrt(x), 0) + x)), lambda x: np.sum(np.exp(x))),
    (lambda x: tg.relu(norm(x) - 1) ** 2 + x @ x, lambda x: x @ x),
    (lambda x: np.sum((n := abs(x)) ** 2 + 3 * n), lambda x: x @ x),
    (lambda x: np.sum(abs(x)) + norm(x) + np.std(x) + np.sum(np.exp(x)), lambda x: np.exp(x).sum()),
    (lambda x: np.sum(x * abs(x)), lambda x: np.sum(0 * x)),
]


@pytest.mark.parametrize(("function", "smooth"), EXACT)
def test_a_square_is_exact_and_a_linear_term_adds_nothing(function, smooth):
    expected = tg.hessian(smooth)(ZEROS)
    close(slopes(function, ZEROS), tg.grad(smooth)(ZEROS))
    close(curvatures(function, ZEROS), expected)
    for name, mode in SECOND.items():
        if "numba" not in name or function is EXACT[0][0]:
            close(mode(function)(ZEROS), expected)
    close(tg.jacobian(tg.hessian(function))(ZEROS), tg.jacobian(tg.hessian(smooth))(ZEROS))


def test_a_square_is_exact_to_any_order():
    assert repeated(lambda x: np.exp(-(abs(x) ** 2)), 4)(0.0) == 12
    assert repeated(lambda x: functools.reduce(np.hypot, [x] * 2000) ** 2, 2)(0.0) == 4000


@pytest.mark.parametrize("mode", SECOND)
def test_drag_from_rest_inside_a_loss_is_flat_at_its_corner(mode):
    found = SECOND[mode](lambda x: fall(x, lambda v: v * abs(v)))(ZEROS)
    close(found, tg.hessian(lambda x: fall(x, lambda v: np.where(v > 0, v * v, 0)))(ZEROS))


def test_a_laplacian_at_the_centre_of_a_bump_reaches_its_width():
    width = tg.Value(3.0)
    laplacian = np.trace(tg.hessian(lambda x: np.exp(-width * norm(x) ** 2))(ZEROS))
    laplacian.backward()
    assert (laplacian.item(), width.grad) == (-18, -6)


def test_float32_keeps_its_dtype():
    hessian = tg.hessian(lambda x: 0.3 * norm(x) ** 2)(np.float32(ZEROS))
    assert hessian.dtype == np.float32
    close(hessian, 0.6 * np.eye(3), rtol=1e-6)


def test_a_squared_length_still_has_a_gradient_of_its_own():
    x = tg.Value([3.0, 4.0])
    n = norm(x)
    assert [g.tolist() for g in tg.gradients(n**2, [n, x])] == [10, [6, 8]]


@pytest.mark.parametrize("length", [abs, norm, np.std, lambda x: norm(x, 3)])
def test_a_true_corner_is_flat_to_second_order(length):
    close(curvatures(length, ZEROS), np.zeros((3, 3)))


def matern(r):
    return 1.5 * (1 + 3**0.5 * r / 5) * np.exp(-(3**0.5) / 5 * r)


@quiet
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(matern(abs(x))),
        lambda x: np.sum(np.cos(abs(x))),
        lambda x: np.sum(np.copysign(x, -1) ** 2),
        lambda x: norm(x) * norm(x),
        lambda x: norm(x, 1) ** 2,
        lambda x: norm(x, 3) ** 2,
        lambda x: (norm(x) / 2) ** 2,
        lambda x: np.sum(abs(x) ** 1.5),
    ],
)
def test_any_other_curvature_is_nan_and_spares_the_first_derivative(function):
    close(slopes(function, ZEROS), ZEROS)
    for name, mode in SECOND.items():
        if "numba" not in name:
            assert np.isnan(np.diag(mode(function)(ZEROS))).all(), name


@quiet
@pytest.mark.parametrize("mode", SECOND)
@pytest.mark.parametrize("root", [np.sqrt, lambda x: x**0.5, lambda x: x ** np.float64(0.5)])
def test_a_length_written_as_a_root_is_nan(root, mode):
    assert np.isnan(np.diag(SECOND[mode](lambda x: root(np.sum(x**2)) ** 2)(ZEROS))).all()


@quiet
def test_curvature_that_shows_only_in_a_later_derivative_is_nan_there():
    assert repeated(lambda x: x * abs(x) * abs(x), 2)(0.0) == 0
    assert np.isnan(repeated(lambda x: x * abs(x) * abs(x), 3)(0.0))
    assert np.isnan(repeated(lambda x: abs(x) ** 4, 4)(0.0))


@quiet
def test_only_the_elements_at_a_corner_are_nan():
    for hessian in (tg.hessian, lambda f: tg.jit(tg.hessian(f))):
        found = hessian(lambda x: np.sum(np.cos(abs(x))))(np.array([0.0, -1.0]))
        close(found, [[np.nan, 0], [0, -np.cos(1)]])


def test_a_points_distance_from_itself_does_no_harm_once_it_is_masked():
    def energy(x):
        return np.sum(np.where(np.eye(3), 0, (abs(x[:, None] - x) - 1) ** 2))

    close(tg.hessian(energy)(np.arange(3.0)), 12 * np.eye(3) - 4)
