"""The backward pass: what reaches `.grad`, and what happens when it cannot."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_lite as tg
from tinygrad_lite import Value
from tinygrad_lite.core.graph import topological_order


def counting_identity(calls):
    return tg.primitive(lambda x: x, lambda grad, out, x: calls.append(grad) or grad)


def test_a_second_backward_adds_to_leaves_without_resending_interior_gradients():
    x = Value(1.0)
    h = 2 * x
    y = 3 * h
    y.backward()
    assert (x.grad, h.grad) == (6, 3)
    y.backward()
    assert (x.grad, h.grad) == (12, 3)


@pytest.mark.parametrize("zero", [None, 0, 0.0])
@pytest.mark.parametrize("start", [1.0, [1.0, 2.0]])
def test_zeroing_the_leaves_gives_a_clean_pass(zero, start):
    x = Value(start)
    y = (3 * (2 * x)).sum()
    y.backward()
    x.grad = zero
    y.backward()
    assert_array_equal(x.grad, np.full(x.shape, 6.0), strict=True)


def test_two_losses_that_share_a_node_do_not_feed_each_other():
    x = Value(2.0)
    h = x * x
    (3 * h).backward()
    (5 * h).backward()
    assert (x.grad, h.grad) == (32, 5)


def test_a_shared_node_is_visited_once_with_its_whole_gradient():
    calls = []
    x = Value(2.0)
    h = counting_identity(calls)(3 * x)
    (h * h + h).backward()
    assert (x.grad, calls) == (39, [13])


def test_a_ladder_of_diamonds_takes_linear_work():
    calls = []
    identity = counting_identity(calls)
    x = y = Value(1.0)
    for _ in range(100):
        y = identity(y + y)
    y.backward()
    assert (x.grad, len(calls)) == (2.0**100, 100)


def test_leaves_with_equal_numbers_stay_apart():
    p, q = Value(5.0), Value(5.0)
    (2 * p + 3 * q).backward()
    assert (p.grad, q.grad) == (2, 3)


def test_one_node_as_both_operands_counts_twice():
    x = Value(4.0)
    (x * x).backward()
    assert x.grad == 8


def test_the_order_lists_each_tracked_node_once_after_its_inputs():
    a, b = Value(1.0), Value(2.0)
    late = b * Value(3.0, requires_grad=False)
    early = a + late
    y = early * late
    assert topological_order(y.node) == [value.node for value in (a, b, late, early, y)]


def test_grad_is_none_until_computed_and_for_what_was_not_reached():
    x, unused, constant = Value(1.0), Value(1.0), Value(2.0, requires_grad=False)
    y = x * constant
    assert x.grad is y.grad is None
    y.backward()
    assert (x.grad, y.grad, unused.grad, constant.grad) == (2, 1, None, None)


@pytest.mark.parametrize(
    "f", [lambda x: x, lambda x: np.where(x > 0, x, 0), lambda x: x.reshape(1).sum(), np.abs]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_scalars_gradient_is_a_numpy_scalar_of_its_dtype(f, dtype):
    x = Value(2, dtype=dtype)
    f(x).backward()
    assert type(x.grad) is dtype
    assert x.grad == 1


def test_each_gradient_has_its_own_leafs_shape_and_dtype():
    column, row = Value(np.ones((3, 1), np.float32)), Value(np.ones((1, 2)))
    (column * row).sum().backward()
    assert_array_equal(column.grad, np.full((3, 1), 2, np.float32), strict=True)
    assert_array_equal(row.grad, np.full((1, 2), 3.0), strict=True)


def test_an_empty_result_gives_zeros_of_the_leafs_shape():
    x = Value([1.0])
    (x * np.ones(0)).sum().backward()
    assert_array_equal(x.grad, [0.0], strict=True)


def test_each_leaf_owns_its_gradient():
    a, b, seed = Value([1.0, 2.0]), Value([3.0, 4.0]), np.ones(2)
    total = a + b
    total.backward(seed)
    seed[0] = 9
    a.grad[1] = 7
    a.grad *= 2
    assert_array_equal([a.grad, b.grad, total.grad], [[2, 14], [1, 1], [1, 1]])


def test_a_gradient_that_was_read_is_not_changed_by_a_later_pass():
    x = Value([1.0, 2.0])
    x.sum().backward()
    first = x.grad
    x.sum().backward()
    assert_array_equal([first, x.grad], [[1, 1], [2, 2]])


def test_an_assigned_gradient_is_copied_and_added_to():
    x, given = Value([1.0, 2.0], dtype=np.float32), np.array([10.0, 20.0])
    x.grad = given
    given[0] = 0
    x.sum().backward()
    assert_array_equal(x.grad, np.float32([11, 21]), strict=True)


def test_an_interior_gradient_is_read_only():
    h = Value([1.0, 2.0]) * 2
    h.sum().backward()
    with pytest.raises(ValueError, match="read-only"):
        h.grad[0] = 5
    with pytest.raises(AttributeError, match="read-only"):
        h.grad = np.zeros(2)


def test_grad_weights_the_elements_of_the_output():
    x = Value([1.0, 2.0])
    (x * x).backward([10, 100])
    assert_array_equal(x.grad, [20, 400])


def test_no_rule_runs_for_a_constant():
    product = tg.primitive(np.multiply, lambda grad, out, a, b: grad * b, lambda *_: 1 / 0)
    x = Value(2.0)
    product(x, Value(3.0, requires_grad=False)).backward()
    assert x.grad == 3


@pytest.mark.parametrize(
    "keep",
    [
        lambda y: np.where([False, True], y, 0),
        lambda y: y * np.array([0.0, 1.0]),
        lambda y: y[1],
        lambda y: y[np.array([False, True])],
        lambda y: y.max(),
    ],
)
def test_an_element_left_out_does_not_poison_the_gradient(keep):
    x = Value([0.0, 4.0])
    keep(np.sqrt(x)).sum().backward()
    assert_array_equal(x.grad, [0, 0.25])


def test_an_element_that_is_used_keeps_its_infinity_or_nan():
    x = Value([0.0, -1.0])
    with np.errstate(invalid="ignore"):
        np.sqrt(x).sum().backward()
    assert_array_equal(x.grad, [np.inf, np.nan])


failing = tg.primitive(lambda x: x, lambda grad, out, x: np.ones(5), name="broken")


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda x: (x * 2).backward(), ValueError, r"backward.*shape \(2,\).*\.sum\(\)"),
        (lambda x: (x * 2).backward([1, 2, 3]), ValueError, r"backward.*\(2,\).*\(3,\)"),
        (lambda x: (x * 2).backward(1.0), ValueError, r"backward.*\(2,\).*np\.full"),
        (lambda x: (x * 2).backward("ab"), TypeError, "backward takes real numbers"),
        (lambda x: (x * 2).backward(x), TypeError, "would cut a tracked Value"),
        (lambda x: x.sum().detach().backward(), ValueError, "backward.*not a tracked"),
        (lambda x: (x > 0).sum().backward(), ValueError, "backward.*not a tracked"),
        (lambda x: (failing(x) + x).sum().backward(), ValueError, r"broken.*\(5,\).*\(2,\)"),
        (lambda x: setattr(x, "grad", np.ones(3)), ValueError, r"\.grad.*\(2,\).*\(3,\)"),
        (lambda x: setattr(x, "data", 1.0), ValueError, r"\.data.*\(2,\).*np\.full"),
        (lambda x: setattr(x, "data", ["a", "b"]), TypeError, r"\.data takes real numbers"),
        (lambda x: x + np.ones(3), ValueError, r"add.*\(2,\).*\(3,\).*reshape"),
        (lambda x: x + Value(np.ones(3)), ValueError, r"add.*\(2,\).*\(3,\).*reshape"),
        (lambda x: x @ np.ones((1, 2)), ValueError, r"matmul.*\(2,\).*\(1, 2\).*transpose"),
        (lambda x: x.reshape(3), ValueError, r"reshape.*\(2,\).*same number"),
        (lambda x: x.sum(axis=1), np.exceptions.AxisError, r"sum.*\(2,\).*axis 1"),
        (lambda x: x[2], IndexError, r"\(2,\).*index 2"),
        (lambda x: x * 1j, TypeError, "multiply takes real numbers.*complex"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(mistake, kind, words):
    x = Value([1.0, 2.0])
    (x * x).sum().backward()
    with pytest.raises(kind, match=words):
        mistake(x)
    assert_array_equal([x.data, x.grad], [[1, 2], [2, 4]])


@pytest.mark.parametrize("function", [np.sum, np.mean, np.stack, np.linalg.vector_norm])
def test_an_axis_held_in_an_array_may_change_after_the_forward_pass(function):
    def gradient(change):
        x, axis = Value([[1.0, 2.0], [3.0, 4.0]]), np.array(0)
        total = (function(x, axis=axis) * [1, 10]).sum()
        axis += change
        total.backward()
        return x.grad

    np.testing.assert_array_equal(gradient(1), gradient(0))
