"""`trace_nan` stops at the operation that makes a NaN."""

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, nn
from tinygrad_lite.core.interpreters import EAGER, current


def complaint(run):
    with pytest.raises(FloatingPointError) as caught, tg.trace_nan():
        run()
    assert current() is EAGER
    return str(caught.value)


@pytest.mark.parametrize("wrap", [lambda f: f, tg.jit, tg.no_grad(), tg.grad])
def test_the_first_forward_operation_is_named_with_the_users_line(wrap):
    def f(x):
        return np.exp(np.sqrt(x))

    message = complaint(lambda: wrap(f)(Value(-4.0)))
    assert message.startswith("sqrt made a NaN in the forward pass, from input 0 = -4")
    assert f'"{__file__}", line {f.__code__.co_firstlineno + 1}' in message


def test_the_element_at_fault_is_shown():
    assert "input 0[1] = -2" in complaint(lambda: np.log(Value([1.0, -2.0])))


def test_a_nan_in_the_data_is_told_from_one_that_is_made():
    message = complaint(lambda: nn.Linear(2, 1)(np.array([[1.0, np.nan]])))
    assert message.startswith("linear was given a NaN") and __file__ in message


@pytest.mark.parametrize("backward", [lambda y, x: y.backward(), tg.gradients])
def test_a_backward_nan_is_traced_to_the_line_of_the_forward_pass(backward):
    def run():
        power = (-2.0) ** x[0]
        backward(np.sin(power), x)

    x = Value([3.0])
    message = complaint(run)
    assert message.startswith("power made a NaN in the backward pass")
    assert message.endswith("power = (-2.0) ** x[0]") and x.grad is None


def test_opposite_infinite_gradients_are_caught_where_they_meet():
    x = Value(0.0)
    assert "opposite infinite" in complaint(lambda: (np.sqrt(x) - np.sqrt(x)).backward())


def test_nans_that_the_engine_masks_are_not_blamed():
    x = Value([0.0, 4.0])
    with tg.trace_nan(), np.errstate(divide="ignore"):
        np.where(x > 0, np.log(x), 0).sum().backward()
        assert x.grad.tolist() == [0, 0.25]
        # Here the NaN is made first, and `where` shuts it out one step later.
        x.grad, kept = None, np.where(x > 0, x, 0)
        (np.sqrt(kept) - np.sqrt(kept) + kept).sum().backward()
        assert x.grad.tolist() == [0, 1]


def test_tracing_changes_no_result():
    tg.seed(0)
    model, x = nn.Sequential(nn.Linear(3, 4), nn.ReLU()), np.ones((2, 3))
    model(x)[[0, 0], 1:].sum().backward()
    plain = model[0].weight.grad.copy()
    with tg.trace_nan():
        model(x)[[0, 0], 1:].sum().backward()
    assert plain.any() and np.array_equal(model[0].weight.grad, 2 * plain)
