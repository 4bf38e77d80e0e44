"""`tg.primitive`: operations that users declare."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_lite as tg
from tinygrad_lite import Value

cube = tg.primitive(lambda x: x**3, lambda grad, out, x: grad * 3 * x**2, name="cube")


def test_one_rule_gives_every_order():
    x = Value(2.0)
    y = cube(x)
    y.backward()
    assert (y.item(), x.grad, tg.gradients(tg.gradients(y, x), x).item()) == (8, 12, 12)


def test_on_plain_numbers_it_is_the_forward_function():
    assert_array_equal(cube([1.0, 2.0]), np.array([1.0, 8.0]), strict=True)


def test_the_engine_undoes_broadcasting_and_restores_the_dtype():
    product = tg.primitive(np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)
    a, b = Value(np.float32([[1], [2]])), Value([1.0, 2.0, 3.0])
    product(a, b).sum().backward()
    assert_array_equal(a.grad, np.float32([[6], [6]]), strict=True)
    assert_array_equal(b.grad, [3.0, 3.0, 3.0], strict=True)


def test_an_input_without_a_rule_is_a_constant():
    times = tg.primitive(lambda x, n: x * n, lambda grad, out, x, n: grad * n, None)
    x, n = Value(2.0), Value(3.0)
    times(x, n).backward()
    assert (x.grad, n.grad, times(2.0, n).requires_grad) == (3, None, False)


@pytest.mark.parametrize("weights", [np.array([2.0]), [2.0], {0: 2.0}])
def test_keywords_keep_their_forward_time_values(weights):
    weigh = tg.primitive(lambda x, by: x * by[0], lambda grad, out, x, by: grad * by[0])
    x = Value(1.0)
    y = weigh(x, by=weights)
    weights[0] = 100
    y.backward()
    assert x.grad == 2


def test_functions_that_write_in_place_or_reuse_a_buffer_harm_no_graph():
    buffer = np.zeros(1)

    def forward(x):
        x *= 2
        buffer[:] = x
        return buffer

    def rule(grad, out, x):
        grad *= 2
        out[:] = x[:] = 0
        return grad

    double, x = tg.primitive(forward, rule), Value([1.0])
    first, second = double(x), double(3 * x)
    (first + second + x * x).backward()
    assert (x.item(), first.item(), second.item(), x.grad[0]) == (1, 2, 6, 10)


@pytest.mark.parametrize("forward", [lambda x: x > 0, lambda x: np.round(x).astype(int)])
def test_a_whole_number_result_does_not_round_the_gradient(forward):
    straight_through = tg.primitive(forward, lambda grad, out, x: grad)
    x = Value(np.float32([1]))
    y = straight_through(x)
    (y * 0.25).backward()
    assert (y.dtype, x.grad[0]) == (np.float32, 0.25)


def test_a_rule_may_close_over_a_value():
    x, factor = Value(1.0), Value(3.0)
    tg.primitive(lambda x: x, lambda grad, out, x: grad * factor)(x).backward()
    assert (type(x.grad), x.grad) == (np.float64, 3)


@pytest.mark.parametrize(
    ("forward", "options"), [(np.sqrt, {}), (lambda x: x**0.5, {"elementwise": True})]
)
def test_an_elementwise_primitive_is_masked(forward, options):
    root = tg.primitive(forward, lambda grad, out, x: grad / (2 * out), **options)
    x = Value([0.0, 4.0])
    root(x)[1].backward()
    assert_array_equal(x.grad, [0, 0.25])


def test_a_rule_for_arrays_only_refuses_a_second_derivative():
    square = tg.primitive(np.square, lambda grad, out, x: grad * 2 * np.asarray(x))
    x = Value(3.0)
    square(x).backward()
    assert x.grad == 6
    with pytest.raises(TypeError, match="would cut a tracked Value"):
        tg.gradients(square(x), x)


def through(grad, *_, **static):
    return grad


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: tg.primitive(np.sinh), "one rule for each input"),
        (lambda x: tg.primitive(np.sinh, "sinh"), "one rule for each input"),
        (lambda x: cube(x, 2), r"cube has 1 rule\(s\) but got 2"),
        (lambda x: tg.primitive(lambda y: y * x, through)(x), "not one of its inputs"),
        (lambda x: tg.primitive(lambda y: [y, x], through)(x), "not one of its inputs"),
        (lambda x: tg.primitive(lambda y, by: y, through)(x, by=[x]), "not one of its inputs"),
        (lambda x: tg.primitive(lambda y: None, through, name="f")(x), "result of f.*NoneType"),
        (lambda x: tg.primitive(abs, lambda *_: None)(x).backward(), "rule 0 of abs.*NoneType"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(mistake, words):
    with pytest.raises(TypeError, match=words):
        mistake(Value(1.0))


def test_a_keyword_may_be_called_op():
    scale = tg.primitive(lambda x, op: x * op, lambda grad, out, x, op: grad * op)
    assert_array_equal(tg.vmap(tg.grad(lambda x: scale(x, op=2)))(np.ones(2)), [2, 2])
