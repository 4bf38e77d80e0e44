"""Nested parameters as one vector."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import tinygrad_lite as tg

PARAMS = {"W": np.float32([[1, 2], [3, 4]]), "rest": (5, [np.array([6.0])])}


def test_the_way_back_restores_nesting_shapes_and_dtypes_in_arrays_of_its_own():
    vector, unflatten = tg.flatten(PARAMS)
    assert_array_equal(vector, np.arange(1.0, 7.0), strict=True)
    again = unflatten(vector)
    vector[:] = 0
    np.testing.assert_equal(again, PARAMS)
    assert (again["W"].dtype, type(again["rest"][0])) == (np.float32, np.float64)


def test_scipy_fits_nested_parameters():
    x = np.linspace(0, 1, 9)
    start, unflatten = tg.flatten({"slope": 0, "rest": [np.zeros(1)]})

    def loss(vector):
        p = unflatten(vector)
        return np.sum((p["slope"] * x + p["rest"][0] - (2 * x - 1)) ** 2)

    best = unflatten(minimize(tg.value_and_grad(loss), start, jac=True).x)
    assert_allclose([best["slope"], *best["rest"][0]], [2, -1], atol=1e-5)


def test_flattening_values_keeps_their_graph():
    gradient = tg.grad(lambda params: np.sum(tg.flatten(params)[0] ** 2))(PARAMS)
    assert tg.flatten(gradient)[0].tolist() == [2, 4, 6, 8, 10, 12]


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match=r"\(6,\).*\(5,\)"):
        tg.flatten(PARAMS)[1](np.ones(5))
    with pytest.raises(TypeError, match="flatten takes real numbers"):
        tg.flatten({"name": "W"})
