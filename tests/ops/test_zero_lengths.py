"""Functions that are smooth where a length inside them is 0, against a form with no corner."""

import functools

import numpy as np
import pytest
from numpy.linalg import norm

import tinygrad_lite as tg
from tests.ops.helpers import close, curvatures, slopes

ZEROS = np.zeros(3)
MIX = np.array([[1.0, 2, 0], [0, -1, 3]])


def square(n):
    return n * n


def rows(x):
    return np.stack([x, x + 1, 2 * x])


SMOOTH = [
    (lambda x: norm(x) ** 2, lambda x: x @ x),
    (lambda x: square(norm(MIX @ x)), lambda x: np.sum((MIX @ x) ** 2)),
    (lambda x: np.sum(abs(x) ** 2 * [1, 0, -3]), lambda x: np.sum(x**2 * [1, 0, -3])),
    (lambda x: np.std(x) ** 2, np.var),
    (lambda x: np.exp(x[0] - norm(x) ** 2), lambda x: np.exp(x[0] - x @ x)),
    (lambda x: np.sum(np.cos(abs(x))), lambda x: np.sum(np.cos(x))),
    (lambda x: np.sum(x * abs(x) ** 2), lambda x: np.sum(x**3)),
    (lambda x: np.sum(np.hypot(x[0], x[1:]) ** 2), lambda x: np.sum(x[0] ** 2 + x[1:] ** 2)),
    (lambda x: np.hypot(np.hypot(abs(x[0]), x[1]), x[2]) ** 2, lambda x: x @ x),
    (lambda x: np.sum(norm(rows(x), axis=-1) ** 2), lambda x: np.sum(rows(x) ** 2)),
    (lambda x: np.sum(norm(x * MIX, axis=0, keepdims=True) ** 2), lambda x: x**2 @ [1, 5, 9]),
    (lambda x: np.sum(np.where([1, 0, 1], abs(x) ** 2, x)), lambda x: x[::2] @ x[::2] + x[1]),
    (lambda x: np.sum(np.exp(np.where(x > 0, np.sqrt(x), 0) + x)), lambda x: np.sum(np.exp(x))),
    (lambda x: tg.relu(norm(x) - 1) ** 2 + x @ x, lambda x: x @ x),
]


def forward(f):
    return lambda x: np.stack([tg.jvp(f, x, unit) for unit in np.eye(3)], -1)


@pytest.mark.parametrize(("function", "smooth"), SMOOTH)
def test_three_derivatives_are_exact_in_any_mix_of_modes(function, smooth):
    expected = tg.hessian(smooth)(ZEROS)
    close(slopes(function, ZEROS), tg.grad(smooth)(ZEROS))
    close(curvatures(function, ZEROS), expected)
    for outer in (tg.jacobian, forward):
        for inner in (tg.grad, forward):
            close(outer(inner(function))(ZEROS), expected)
    close(tg.jacobian(tg.hessian(function))(ZEROS), tg.jacobian(tg.hessian(smooth))(ZEROS))


@pytest.mark.parametrize("root", [np.sqrt, lambda x: x**0.5])
def test_a_length_written_as_a_root_is_exact_unless_forward_mode_comes_first(root):
    def function(x):
        return np.exp(x[0]) * np.cos(root(x @ x))

    def smooth(x):  # equal up to the fourth power of x
        return np.exp(x[0]) * (1 - x @ x / 2)

    close(curvatures(function, ZEROS), np.diag([0, -1, -1]))
    close(forward(tg.grad(function))(ZEROS), np.diag([0, -1, -1]))
    close(tg.jacobian(tg.hessian(function))(ZEROS), tg.jacobian(tg.hessian(smooth))(ZEROS))
    assert np.isnan(np.diag(tg.jacobian(forward(function))(ZEROS))).all()


def test_a_laplacian_at_the_centre_of_a_bump_reaches_its_width():
    width = tg.Value(3.0)
    laplacian = np.trace(tg.hessian(lambda x: np.exp(-width * norm(x) ** 2))(ZEROS))
    laplacian.backward()
    assert (laplacian.item(), width.grad) == (-18, -6)


def test_float32_keeps_its_dtype():
    hessian = tg.hessian(lambda x: 0.3 * norm(x) ** 2)(np.float32(ZEROS))
    assert hessian.dtype == np.float32
    close(hessian, 0.6 * np.eye(3), rtol=1e-6)


@pytest.mark.parametrize("length", [abs, norm, np.std, lambda x: np.exp(abs(x))])
def test_a_true_corner_is_flat_to_second_order(length):
    close(curvatures(length, ZEROS), np.zeros((3, 3)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: norm(x) * norm(x),
        lambda x: np.sqrt(x @ x) * np.sqrt(x @ x),
        lambda x: norm(x, 1) ** 2,
        lambda x: norm(abs(x), 1) ** 2,
        lambda x: np.sum(abs(x) ** 1.5),
    ],
)
def test_a_second_derivative_that_cannot_be_told_is_nan_and_spares_the_first(function):
    close(slopes(function, ZEROS), ZEROS)
    for outer in (tg.jacobian, forward):
        for inner in (tg.grad, forward):
            assert np.isnan(np.diag(outer(inner(function))(ZEROS))).all()


@pytest.mark.parametrize("function", [lambda x: abs(x) ** 4, lambda x: np.cos(abs(x))])
def test_the_fourth_derivative_is_nan(function):
    for _ in range(4):
        function = tg.grad(function)
    assert np.isnan(function(0.0))


def test_lengths_nested_too_deep_give_nan():
    def function(x):
        return functools.reduce(np.hypot, [x] * 20) ** 2

    assert np.isnan(tg.hessian(function)(0.0))


def test_a_points_distance_from_itself_does_no_harm():
    def energy(x):
        distances = abs(x[:, None] - x)
        return np.sum(distances * abs(x[:, None] - x))

    close(tg.hessian(energy)(np.arange(3.0)), 12 * np.eye(3) - 4)


def test_jit_takes_a_masked_root_to_second_order():
    def function(x):
        return np.sum(np.exp(np.where(x > 0, np.sqrt(x), 0) + x))

    close(tg.jit(tg.hessian(function))(ZEROS), np.eye(3))


@pytest.mark.parametrize("length", [norm, lambda x: np.sqrt(x @ x), lambda x: norm(abs(x))])
def test_jit_refuses_only_the_second_derivative_at_the_corner(length):
    def function(x):
        return length(x) ** 2

    hessian = tg.jit(tg.hessian(function))
    close(hessian(np.ones(3)), 2 * np.eye(3))
    with pytest.raises(ValueError, match=r"np.sum\(x \*\* 2\)"):
        hessian(ZEROS)
    close(tg.jit(lambda x: tg.gradients(function(x), x))(tg.Value(ZEROS)), ZEROS)
