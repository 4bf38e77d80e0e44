"""Singular matrices, repeated eigenvalues, and which triangle is read."""

import itertools

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.ops.helpers import close, curvatures, slopes
from tinygrad_lite import Value

ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
REPEATED = ROTATION @ np.diag([1.0, 1, 4]) @ ROTATION.T  # equal only to rounding


def leibniz(a):
    orders = itertools.permutations(range(len(a)))
    signs = {p: (-1) ** sum(i > j for i, j in itertools.combinations(p, 2)) for p in orders}
    return sum(sign * a[0, p[0]] * a[1, p[1]] * a[2, p[2]] for p, sign in signs.items())


@pytest.mark.parametrize(
    "a",
    [
        np.arange(1, 10).reshape(3, 3),
        np.arange(1, 10).reshape(3, 3) / 10,
        np.arange(1, 10).reshape(3, 3) + 1e-13 * np.eye(3),
        np.diag([2, 0, 3]),
        np.outer([1, 2, 3], [2, -1, 1]),
        np.zeros((3, 3)),
    ],
)
def test_det_of_a_singular_matrix_is_right_to_second_order(a):
    close(slopes(np.linalg.det, a), slopes(leibniz, a))
    close(curvatures(np.linalg.det, a), curvatures(leibniz, a))


def test_det_of_a_stack_that_is_singular_in_places():
    stack = [[[1, 2], [2, 4]], [[1, 2], [3, 4]]]
    close(slopes(np.linalg.det, stack), [[[4, -2], [-2, 1]], [[4, -3], [-2, 1]]])


def test_the_slope_of_det_outlives_its_underflow():
    close(slopes(np.linalg.det, 1e-200 * np.eye(2)), 1e-200 * np.eye(2), atol=0)


@pytest.mark.parametrize(
    "function",
    [
        np.linalg.inv,
        np.linalg.cholesky,
        lambda a: np.linalg.solve(a, [1, 2]),
        lambda a: np.linalg.slogdet(a)[1],
    ],
)
def test_a_singular_matrix_raises_numpys_error(function):
    with pytest.raises(np.linalg.LinAlgError, match=r"\(2, 2\)"):
        slopes(function, np.ones((2, 2)))


def test_only_the_triangle_that_numpy_reads_gets_a_gradient():
    a = np.array([[2.0, 99], [1, 3]])  # read as [[2, 1], [1, 3]]; its determinant is 2·3 − 1²
    expected = np.array([[3, 0], [-2, 2]])
    close(slopes(lambda a: np.linalg.cholesky(a).diagonal().prod() ** 2, a), expected)
    close(slopes(lambda a: np.linalg.eigvalsh(a).prod(), a), expected)
    close(slopes(lambda a: np.linalg.eigvalsh(a, "U").prod(), a.T), expected.T)


@pytest.mark.parametrize("a", [np.eye(3), REPEATED])
def test_repeated_eigenvalues_have_a_first_derivative(a):
    close(slopes(lambda a: np.linalg.eigvalsh((a + a.T) / 2) ** 2, a), 2 * a)


@pytest.mark.parametrize("a", [np.eye(3), REPEATED])
def test_eigenvectors_of_a_repeated_eigenvalue_refuse_a_gradient(a):
    with pytest.raises(ValueError, match="repeated"):
        slopes(lambda a: np.linalg.eigh(a).eigenvectors[:, 0], a)
    with pytest.raises(ValueError, match="repeated"):
        curvatures(lambda a: np.linalg.eigvalsh(a) ** 2, a)


@pytest.mark.filterwarnings("ignore:the backward pass")
def test_a_second_derivative_at_repeated_eigenvalues_is_never_a_wrong_number():
    assert np.isnan(curvatures(lambda a: (np.linalg.eigvalsh(a) - 1) ** 2, np.eye(2))).any()


@pytest.mark.filterwarnings("ignore:the backward pass")
def test_an_arbitrary_eigenvector_with_a_weight_of_zero_has_no_mixed_derivative():
    a, weight = Value(np.diag([1.0, 1, 4])), Value(0.0)
    first = tg.gradients(weight * np.linalg.eigh(a).eigenvectors[:, 0].sum(), a)
    assert np.isnan(tg.gradients(first.sum(), weight))


def test_a_lone_eigenvector_has_a_gradient_though_other_eigenvalues_repeat():
    def top(t):
        return np.linalg.eigh(REPEATED + t * np.tri(3))[1][0, -1] ** 2

    close(slopes(top, 0.0), (top(1e-6) - top(-1e-6)) / 2e-6, 1e-6)


@pytest.mark.parametrize("order", [2, "nuc"])
def test_matrix_norms_at_ties_and_at_zero(order):
    close(slopes(lambda a: np.linalg.norm(a, order), np.zeros((3, 2))), np.zeros((3, 2)))
    share = 0.5 if order == 2 else 1
    close(slopes(lambda a: np.linalg.norm(a, order), np.eye(3, 2)), share * np.eye(3, 2))


def test_the_spectral_norm_of_a_tall_matrix_of_rank_one():
    left, right = np.full(10_000, 0.01), np.array([0.6, 0, 0.8])
    close(slopes(lambda a: np.linalg.norm(a, 2), 7 * np.outer(left, right)), np.outer(left, right))


def test_singular_vectors_of_a_zero_singular_value_refuse_a_gradient():
    with pytest.raises(ValueError, match="singular value is 0"):
        slopes(lambda a: np.linalg.svd(a, False).U, np.ones((3, 2)))


def test_einsum_contracts_in_a_cheap_order_through_matmul():
    matrix, vector = Value(np.ones((30, 30))), Value(np.ones(30))
    out = np.einsum("...ij,jk,kl,l->...i", matrix, matrix, matrix, vector)
    nodes = [node for node in tg.core.graph.topological_order(out.node) if node.inputs]
    assert [node.out.size for node in nodes if node.op.name == "matmul"] == [30, 30, 30]
    close(out, np.full(30, 30**3))


@pytest.mark.parametrize(
    "subscripts", ["ij,jk", "ij,k", "ij,ij->ii", "ij,ij->k", "ij", "ii,ij", "i1,ij", "...j,ij->j"]
)
def test_einsum_refuses_subscripts_that_do_not_fit(subscripts):
    with pytest.raises(ValueError):
        np.einsum(subscripts, np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(ValueError, match="einsum"):
        np.einsum(subscripts, Value(np.ones((2, 3))), np.ones((2, 3)))
