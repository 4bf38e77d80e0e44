"""Writes in a compiled function, and to the Values that one reads."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_lite as tg


@pytest.fixture(params=["numpy", "numba"])
def jit(request):
    return lambda f: tg.jit(f, backend=request.param)


def test_indices_and_masks_may_change_from_call_to_call(jit):
    def f(x, rows, at):
        v = x * 2
        v[rows] = x[:2] ** 2
        v[at] += x[0]
        v[x < 0] = 1
        return v @ v

    compiled = jit(tg.value_and_grad(f))
    for x, rows, at in [([1, 2, 3], [0, 2], 1), ([4, -1, 2], [2, 2], 0)]:
        args = np.array(x, float), np.array(rows), np.int64(at)
        value, gradient = compiled(*args)
        assert value == f(*args)
        assert_array_equal(gradient, tg.grad(f)(*args))
    assert compiled.traces == 1
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(args[0], np.array([0, 3]), args[2])


def test_a_filled_array_may_be_returned_and_then_written_to(jit):
    @jit
    def f(x):
        out = tg.zeros(2)
        out[0] = x
        return out

    first = f(1.0)
    first[1] = 5
    assert (first.tolist(), f(2.0).tolist()) == ([1, 5], [2, 0])


@pytest.mark.parametrize("take", [lambda table: table, lambda table: table[:1]])
@pytest.mark.parametrize("filled", [False, True])
def test_a_write_between_calls_is_seen(jit, take, filled):
    table = tg.ones(2)
    held = take(table)
    if filled:
        table[0] = 1
    captured, given = jit(lambda x: held[0] * x), jit(lambda v, x: v[0] * x)
    for number in (1, 3, 5):
        assert captured(2.0).item() == given(held, 2.0).item() == 2 * number
        table[0] += 2


def test_a_value_from_outside_is_not_written_to(jit):
    total = tg.zeros(2)

    def captured(x):
        total[0] = x

    def given(v):
        v[:1] += 1

    for f, argument in [(captured, 1.0), (given, total)]:
        with pytest.raises(tg.JitError, match=r"argument.*\.copy\(\)"):
            jit(f)(argument)
    assert total.tolist() == [0, 0]


def test_a_residual_block_that_adds_in_place_trains_as_one_that_does_not(jit):
    def weight_after_two_steps(add, compile):
        tg.seed(0)
        layer = tg.nn.Linear(2, 2)
        optimizer = tg.optim.SGD(layer.parameters(), lr=0.1)

        @compile
        def step(x):
            optimizer.zero_grad()
            hidden = layer(x).tanh()
            (add(layer(hidden), hidden) ** 2).sum().backward()
            optimizer.step()

        step(np.eye(2)), step(np.ones((2, 2)))
        return layer.weight.numpy()

    expected = weight_after_two_steps(operator.add, lambda step: step)
    assert_allclose(weight_after_two_steps(operator.iadd, jit), expected, rtol=1e-12)


def test_a_plain_array_names_the_value_to_fill(jit):
    def f(x):
        np.zeros(2, like=x)[0] = x[0]

    with pytest.raises(tg.JitError, match=r"tg\.zeros"):
        jit(f)(np.ones(2))
