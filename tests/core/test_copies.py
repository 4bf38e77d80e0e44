"""A copy of a computed Value has no graph, and never drops a part of a gradient in silence."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value

COPIES = [copy.deepcopy, copy.copy, lambda v: pickle.loads(pickle.dumps(v))]


@pytest.mark.parametrize("copied", COPIES)
def test_a_backward_pass_through_a_copy_raises_and_stores_nothing(copied):
    k = Value(2.0)
    out = copied(k * 3) * k
    assert out.item() == 12
    for differentiate in (out.backward, lambda: tg.gradients(out, k), lambda: tg.explain(out, k)):
        with pytest.raises(RuntimeError, match="copied, pickled"):
            differentiate()
    assert k.grad is None
    (copied(k * 3).detach() * k).backward()
    assert k.grad == 6


@pytest.mark.parametrize("copied", COPIES)
@pytest.mark.parametrize("part", [lambda x: x, lambda x: 3 * x])
def test_a_copy_inside_a_transform_is_refused(copied, part):
    with pytest.raises(TypeError, match="a copy, a pickle"):
        tg.grad(lambda x: copied(part(x)) * x)(2.0)


def test_terms_from_other_processes_are_refused():
    def total(x):
        return sum(joblib.Parallel(2)(joblib.delayed(np.multiply)(x, n) for n in range(4)))

    with pytest.raises(Exception, match=r"(?i)pickle"):
        tg.grad(total)(2.0)


def test_terms_from_other_threads_keep_their_gradient():
    def total(x):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda n: n * x**2, range(4)))

    assert tg.grad(total)(2.0) == 24


def test_numbers_taken_out_in_another_thread_are_refused():
    def square(x):
        with ThreadPoolExecutor(1) as pool:
            return x * pool.submit(x.item).result()

    with pytest.raises(TypeError, match="takes numbers out"):
        tg.grad(square)(2.0)


def test_a_copy_of_a_computed_value_shows_its_gradient():
    hidden = Value([1.0, 2.0]) * 2
    (hidden**2).sum().backward()
    assert copy.deepcopy(hidden).grad.tolist() == [4, 8]
