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
