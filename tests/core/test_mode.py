"""`tg.no_grad`, threads and tasks."""

import asyncio
import contextvars
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_lite as tg
from tinygrad_lite import Value


def recording():
    return (Value(1.0) * 2).requires_grad


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as threads:
        yield threads
    sys.setswitchinterval(interval)


def test_the_block_nests_and_is_left_on_an_error():
    block = tg.no_grad()
    with pytest.raises(KeyError), block:
        with block:
            assert not recording()
        assert not recording()
        raise KeyError
    assert recording()


def test_a_leaf_made_in_the_block_is_tracked_and_backward_still_runs():
    x = Value(3.0)
    y = x * x
    with tg.no_grad():
        assert Value(1.0).requires_grad
        y.backward()
    assert x.grad == 6


@pytest.mark.parametrize("decorator", [tg.no_grad(), tg.no_grad])
def test_the_decorator_acts_only_during_the_call(decorator):
    quiet = decorator(recording)
    assert (recording(), quiet(), recording(), quiet.__name__) == (True, False, True, "recording")
    with tg.no_grad():
        assert (quiet(), recording()) == (False, False)


def test_a_generator_cannot_be_decorated():
    def plain():
        yield

    async def asynchronous():
        yield

    for generator in (plain, asynchronous):
        with pytest.raises(TypeError, match="between the yields"):
            tg.no_grad()(generator)


def test_closing_a_generator_paused_in_the_block_elsewhere_does_no_harm():
    def paused():
        with tg.no_grad():
            yield

    generator = paused()
    contextvars.Context().run(next, generator)
    generator.close()
    assert recording()


def test_each_thread_has_its_own_mode(pool):
    pool.submit(recording).result()
    with tg.no_grad():
        assert pool.submit(recording).result()


def test_each_task_has_its_own_mode():
    async def main():
        entered, looked = asyncio.Event(), asyncio.Event()

        @tg.no_grad()
        async def quiet():
            entered.set()
            await looked.wait()
            return recording()

        async def other():
            await entered.wait()
            looked.set()
            return recording()

        return await asyncio.gather(quiet(), other())

    assert asyncio.run(main()) == [False, True]


def test_threads_differentiate_as_if_in_turn(pool):
    third = tg.grad(tg.grad(tg.grad(lambda x: x**4)))
    assert list(pool.map(third, range(100))) == [24 * x for x in range(100)]


def test_threads_that_share_a_leaf_lose_no_gradient(pool):
    w = Value(np.ones(20_000))
    _lent = w.data
    list(pool.map(lambda _: (w * 2).sum().backward(), range(300)))
    assert_array_equal(w.grad, 600)
