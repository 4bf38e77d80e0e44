"""Calls inside calls, Values from outside, and the ways out of a call."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_lite as tg
from tinygrad_lite import Value, nn

pytestmark = pytest.mark.usefixtures("at_any_size")

# Each turns a function of one number into its derivative, by a different route.
ROUTES = {
    "grad": tg.grad,
    "value_and_grad": lambda f: lambda x: tg.value_and_grad(f)(x)[1],
    "by row": tg.jacobian,
    "by column": lambda f: lambda x: tg.jacobian(lambda y: f(y) * np.ones(8))(x)[3],
    "jvp": lambda f: lambda x: tg.jvp(f, x, 1.0),
}
routes = pytest.fixture(params=ROUTES)


@routes
def outer(request):
    return ROUTES[request.param]


@routes
def inner(request):
    return ROUTES[request.param]


def test_nested_calls_do_not_confuse_their_arguments(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6
    assert outer(lambda x: x * inner(lambda y: x)(x))(3.0) == 0
    assert outer(lambda x: inner(lambda y: x**2 * y**3)(2.0))(5.0) == 120


def test_any_depth_gives_plain_numpy(outer, inner):
    found = outer(inner(outer(inner(lambda x: x**5))))(2)
    assert (type(found), found) == (np.float64, 240)


def test_a_value_that_the_function_closes_over_stays_tracked(outer):
    w = Value(3.0)
    slope = outer(lambda x: w**2 * x**2)(5.0)
    assert w.grad is None
    slope.backward()
    assert (slope.item(), w.grad) == (90, 60)


def test_a_tracked_argument_stays_tracked(outer):
    x = Value(2.0)
    outer(lambda y: y**3)(x).backward()
    assert x.grad == 12


def test_a_value_passed_beside_the_argument_stays_tracked():
    w = Value(3.0)
    value, slope = tg.value_and_grad(lambda x, w: w * x * x)(2.0, w)
    assert [tg.gradients(y, w).item() for y in (value, slope)] == [4, 4]


def test_second_order_forms_nest():
    assert tg.grad(tg.hessian(lambda x: x**4))(2.0) == 48
    assert tg.grad(lambda x: tg.hvp(lambda y: y**4, x, x))(2.0) == 144
    assert tg.grad(lambda v: tg.hvp(lambda y: y**4, 2.0, v))(1.0) == 48
    assert tg.grad(lambda v: tg.jvp(lambda y: y**4, 2.0, v))(1.0) == 32
    assert tg.grad(lambda x: tg.gradients(x**3, x))(2.0) == 12


def test_values_that_the_result_does_not_depend_on_leave_it_plain(outer):
    w = Value(3.0)
    found = outer(lambda x: x * w.detach() * Value(2.0) * (w > 0))(1.0)
    assert (type(found), found) == (np.float64, 6)


def test_under_no_grad_a_call_still_records_and_gives_plain_numpy(outer, inner):
    w = Value(3.0)
    with tg.no_grad():
        found = outer(inner(lambda x: w * x**3))(Value(2.0))
        assert not (w * 2).requires_grad
    assert (type(found), found) == (np.float64, 36)


def test_a_loss_on_a_networks_second_derivative_reaches_its_weights():
    w, x = nn.Parameter(2.0), np.array([0.1, 0.5])

    def u_x(x):
        return tg.jvp(lambda x: np.sin(w * x), x, np.ones(2))

    tg.jvp(u_x, x, np.ones(2)).sum().backward()  # Σ −w²·sin(w·x)
    assert_allclose(w.grad, np.sum(-4 * np.sin(2 * x) - 4 * x * np.cos(2 * x)), rtol=1e-14)


def test_wrapping_the_argument_in_a_value_keeps_its_gradient():
    assert tg.grad(lambda x: Value(x) * Value([x, x]).sum())(3.0) == 12


EXITS = [
    lambda v: v.item(),
    lambda v: v.numpy(),
    lambda v: v.tolist(),
    lambda v: v.data,
    copy.copy,
    copy.deepcopy,
    pickle.dumps,
    nn.Parameter,
    lambda v: nn.Parameter([v, v]),
    lambda v: v.backward(),
    lambda v: nn.Linear(1, 1, bias=False).load_state_dict({"weight": v.reshape(1, 1)}),
]


@pytest.mark.parametrize("leave", EXITS)
def test_an_exit_is_refused_for_what_depends_on_the_argument(leave):
    w = Value(3.0)
    for f in (
        lambda x: leave(x),
        lambda x: leave(w * x),
        lambda x: tg.grad(lambda y: leave(x * 2))(1.0),
    ):
        with pytest.raises(TypeError, match=r"\.detach\(\)"):
            tg.grad(f)(1.0)
    assert w.grad is None
    assert tg.grad(lambda x: [leave(w * 2), leave(w * x.detach()), x][-1])(1.0) == 1
    leave(w)


def test_detaching_printing_and_branching_are_allowed():
    def f(x):
        assert f"{x:.1f}" == "2.0"
        return x * x.detach().item() if x > 0 else -x

    assert tg.grad(f)(2.0) == 2
