"""The tools above the engine, on Values that have been written to."""

import numpy as np
import pytest

import tinygrad_lite as tg


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gradcheck_takes_a_function_that_fills_an_array(dtype):
    def f(x):
        out = np.zeros_like(x)
        out[0] = x[1] ** 2
        out += tg.ones(2, dtype) * x
        return out * out[0]

    assert tg.gradcheck(f, np.array([0.5, 2], dtype), order=2)


@pytest.mark.parametrize("ask", [tg.explain, lambda out, v: tg.compare_gradients(out, {v: [1, 1]})])
def test_a_value_that_was_overwritten_since_is_refused(ask):
    v = tg.Value([1.0, 2.0]) * 2
    out = v.sum()
    v[0] = 0
    with pytest.raises(ValueError, match="after the output was computed"):
        ask(out, v)


def test_jit_sees_a_new_label():
    w = tg.Value(1.0, label="a")
    f = tg.jit(lambda x: x * len(w.label))
    assert f(2.0) == 2
    w.label = "abc"
    assert f(2.0) == 6


def test_a_value_that_was_written_to_and_indexed_is_refused_by_name_too():
    x = tg.Value([1.0, 2.0])
    v = x * 2
    v[0] = x[1] * 3
    out = v[0] * v[1] + v.sum()
    for key in (v, "v"):
        with pytest.raises(ValueError, match="written to and then indexed"):
            tg.compare_gradients(out, {key: [5, 7]}, names={"v": v})
    v = v.copy()
    assert tg.compare_gradients(v[0] * v[1] + v.sum(), {"v": [5, 7]}, names={"v": v})
