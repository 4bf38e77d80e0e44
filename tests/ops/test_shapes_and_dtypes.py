"""Broadcasting, indexing, empty arrays and dtypes."""

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.ops.helpers import close, slopes
from tinygrad_lite import Value
from tinygrad_lite.core.interpreters import Interpreter


def test_a_gradient_has_its_inputs_shape_not_the_broadcast_one():
    column, row = Value(np.ones((3, 1))), Value(np.ones((1, 2)))
    (column * row).sum().backward()
    close(column.grad, np.full((3, 1), 2))
    close(row.grad, np.full((1, 2), 3))
    close(slopes(lambda x: np.broadcast_to(x, (5, 2)), np.ones(2)), [5, 5])


def test_repeated_indices_add_up():
    close(slopes(lambda x: x[[2, 2, 2, 0]], np.ones(3)), [1, 0, 3])
    close(slopes(lambda x: x[[2, -1]], np.ones(3)), [0, 0, 2])


ROWS = np.random.default_rng(0).integers(-4, 4, 90)


@pytest.mark.parametrize("width", [1, 7, 700])
@pytest.mark.parametrize(
    "key",
    [
        np.s_[ROWS],
        np.s_[ROWS.reshape(9, 10), 1],
        np.s_[:, ROWS],
        np.s_[ROWS, ROWS[::-1]],
        np.s_[ROWS, ::-2, 0 * ROWS],
        np.s_[None, ROWS.astype(np.int8), ..., -1],
        np.s_[np.array([True, False, True, False]), ROWS[:, None]],
        np.s_[(ROWS % 4).astype(np.uint64)],
    ],
)
def test_large_scatters_match_add_at(key, width):
    x = np.zeros((4, 5, width))
    weights = np.random.default_rng(1).normal(size=x[key].shape)
    expected = np.zeros_like(x)
    np.add.at(expected, key, weights)
    close(slopes(lambda x: x[key] * weights, x), expected)


def test_matrix_times_vector():
    close(slopes(lambda a: a @ np.array([1, 2]), np.eye(2)), [[1, 2], [1, 2]])


@pytest.mark.parametrize("product", [np.matmul, np.dot, np.vecdot, np.inner])
def test_products_refuse_inner_sizes_that_differ(product):
    with pytest.raises(ValueError, match="4"):
        product(Value(np.ones(4)), np.ones((1, 1)))
    with pytest.raises(ValueError, match=r"\(4,\) and float64 \(1, 4\)"):
        Value(np.ones(4)) @ np.ones((1, 4))


@pytest.mark.parametrize(
    "function",
    [
        np.diff,
        np.trapezoid,
        lambda x: x[1:],
        lambda x: x[[]],
        lambda x: x[x > 5],
        lambda x: np.repeat(x, 0),
        lambda x: np.tile(x, 0),
        lambda x: np.take(x, []),
        lambda x: x * np.ones((0, 1)),
        lambda x: x @ np.ones((1, 0)),
        lambda x: np.diagonal(x[None], 3),
        lambda x: np.einsum("i,j->", x, np.ones(0)),
        *[lambda x, f=f: f(x[1:]) for f in (np.prod, np.cumprod, np.cumsum, np.sort, np.diag)],
        *[lambda x, f=f: f(x[1:]) for f in (np.linalg.norm, np.flip, np.squeeze, np.tril)],
    ],
)
def test_an_empty_result_gives_a_gradient_of_zeros(function):
    close(function(Value([2])), function(np.array([2.0])))
    close(slopes(function, [2]), [0])


class CountingElements(Interpreter):
    computed = 0

    def apply(self, op, args, static):
        out = super().apply(op, args, static)
        self.computed += np.size(out)
        return out


@pytest.mark.parametrize(
    "pieces",
    [
        list,
        lambda x: [x[at : at + 2].sum() for at in range(len(x))],
        lambda x: [x[[at]][0] for at in np.arange(len(x))],
        lambda x: [np.take(x, at) for at in range(len(x))],
        lambda x: [part[0] for part in np.split(x, len(x))],
        lambda x: list(np.cumprod(x)),
    ],
)
@pytest.mark.parametrize("join", [sum, np.stack])
def test_reading_n_elements_one_at_a_time_costs_linear_work(pieces, join):
    def work(n):
        x = Value(np.ones(n))
        total = np.sum(join([piece * piece for piece in pieces(x)]))
        with (counter := CountingElements()):
            tg.gradients(tg.gradients(total, x).sum(), x)
        return counter.computed

    assert 0 < work(160) < 4.6 * work(40)


def test_integers_become_floats():
    assert slopes(lambda x: x * x, 3) == 6
    close(slopes(lambda x: x * 0.5, np.array([1, 2])), [0.5, 0.5])


def test_float32_stays_float32_throughout():
    x = Value(np.float32([1, 2]))
    loss = np.mean(2.0**x * 3 + np.clip(x, 0, 1.5) + np.where(x > 1, x, 0.5) + np.pad(x, 0))
    loss.backward()
    assert loss.dtype == loss.grad.dtype == x.grad.dtype == np.float32


def test_each_gradient_has_its_leafs_dtype():
    narrow, wide = Value(np.float32([1, 2])), Value([3.0, 5])
    ((narrow - wide) ** 2).sum().backward()
    assert (narrow.grad.dtype, wide.grad.dtype) == (np.float32, np.float64)
    close(narrow.grad, [-4, -6])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16, np.float32])
def test_a_narrow_constant_does_not_round_the_gradient(dtype):
    close(slopes(lambda p: np.array([3], dtype) ** p, 3.0), 27 * np.log(3), 1e-14)


def test_the_mean_of_float16_does_not_overflow():
    mean = Value(np.full(4, 60000, np.float16)).mean()
    assert (mean.item(), mean.dtype) == (60000, np.float16)


@pytest.mark.parametrize(
    "function", [np.argmax, np.argsort, np.count_nonzero, lambda x: x.astype(int)]
)
def test_integer_results_are_untracked(function):
    result = function(Value([1.5, 3]))
    assert result.dtype.kind == "i" and not result.requires_grad
    close(np.asarray(result), function(np.array([1.5, 3])))


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_einsum_counts_in_the_dtype_of_all_its_operands(dtype):
    marks, v = np.full((2, 300), 1, dtype), Value(np.ones((2, 5)))
    total = np.einsum("ij,jk,kl->il", marks, marks.T, v)
    total.sum().backward()
    assert (total.tolist(), v.grad.tolist()) == ([[600] * 5] * 2,) * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.average(a, weights=a),
        lambda a: np.linspace(a[0], a[1], 3),
        lambda a: np.einsum("i->", a > 0),
        lambda a: np.sum(np.arange(2.0) + 1, where=a > 150),
    ],
)
def test_a_constant_of_bytes_gives_numpys_result(function):
    numbers = np.array([200, 100], np.uint8)
    found = np.asarray(function(Value(numbers, requires_grad=False)))
    np.testing.assert_array_equal(found, function(numbers), strict=True)


@np.errstate(invalid="ignore")
def test_the_spread_of_no_numbers_is_nan():
    assert np.isnan(np.nanstd(Value(np.zeros((2, 0))), axis=1).numpy()).tolist() == [True, True]
