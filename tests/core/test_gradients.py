"""`tg.gradients`: derivatives that can be differentiated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_lite as tg
from tinygrad_lite import Value


def test_derivatives_of_any_order_leave_grad_alone():
    x = Value(2.0)
    y, found = x**3, []
    for _ in range(5):
        (y,) = tg.gradients(y, [x])
        found.append(y.item())
    assert (found, x.grad) == ([12, 12, 6, 0, 0], None)


def test_backward_through_a_gradient_leaves_plain_numbers():
    x, w = Value([1.0, 2.0]), Value(3.0)
    slope = tg.gradients((w * x * x).sum(), x)
    (slope**2).sum().backward()  # 4w²·Σx²
    assert (type(x.grad), x.grad.tolist(), w.grad) == (np.ndarray, [72, 144], 120)


def test_an_unused_value_gets_zeros_of_its_shape_and_dtype():
    x, unused = Value(1.0), Value(np.float32([1, 2]))
    for output in (x * 2, x):
        assert_array_equal(tg.gradients(output, unused).data, np.float32([0, 0]), strict=True)


def test_wrt_may_hold_interior_values_the_output_and_repeats():
    x = Value(2.0)
    h = x * x
    y = h * x
    assert [g.item() for g in tg.gradients(y, iter([x, h, y, x]))] == [12, 2, 1, 12]
    assert tg.gradients(h, y).item() == 0
    assert tg.gradients(y, []) == []


def test_tracked_weights_are_differentiated_too():
    x, u = Value([1.0, 2.0]), Value([5.0, 7.0])
    weighted = tg.gradients(x * x, x, grad=u)
    assert weighted.tolist() == [10, 28]
    assert tg.gradients(weighted.sum(), u).tolist() == [2, 4]


def test_a_branch_that_leads_to_no_wrt_is_not_differentiated():
    x, other = Value(2.0), Value(3.0)
    opaque = tg.primitive(lambda x: x, lambda *_: 1 / 0)
    assert tg.gradients(x * opaque(other), x).item() == 3


def second_derivative(f, at):
    x = Value(at)
    with np.errstate(all="ignore"):
        return tg.gradients(tg.gradients(f(x).sum(), x).sum(), x).data


def test_a_gradient_of_zero_does_not_hide_curvature():
    assert second_derivative(lambda x: (np.exp(x) - 1) ** 2, 0.0) == 2


def test_a_masked_branch_stays_masked_at_second_order():
    found = second_derivative(lambda x: np.where(x > 0, np.sqrt(x), 0), [-1.0, 0.0, 4.0])
    assert_allclose(found, [0, 0, -1 / 32], rtol=1e-15)


def test_a_point_outside_the_domain_stays_nan_at_second_order():
    assert_array_equal(second_derivative(np.sqrt, [-1.0, 4.0]), [np.nan, -1 / 32])


@pytest.mark.parametrize("wrt", [1.0, np.ones(2), [Value(1.0, requires_grad=False)]])
def test_wrt_must_be_tracked(wrt):
    with pytest.raises(TypeError, match=r"gradients: wrt\[0\].*Value\(\.\.\.\)"):
        tg.gradients(Value(1.0) * 2, wrt)


def test_the_output_must_be_one_tracked_number():
    x = Value([1.0, 2.0])
    with pytest.raises(ValueError, match=r"gradients.*not a tracked"):
        tg.gradients(x.sum().detach(), x)
    with pytest.raises(ValueError, match=r"gradients.*shape \(2,\)"):
        tg.gradients(x * 2, x)


@pytest.mark.parametrize(
    "both",
    [
        lambda f, x, u: tg.gradients(f(x, u), [x, u]),
        lambda f, x, u: tg.grad(f, argnums=(0, 1))(x, u),
        lambda f, x, u: tg.hvp(lambda p: f(*p), [x, u], [1.0, 0.0]),
    ],
)
@pytest.mark.parametrize("weight", [1, 2])
def test_one_result_does_not_depend_on_another(both, weight):
    g, h = both(lambda x, u: (x + (u if weight == 1 else 2 * u)) ** 3, Value(2.0), Value(1.0))
    assert tg.gradients(g * h * h, g).item() == h.item() ** 2
    assert g.named("g").name != h.name
