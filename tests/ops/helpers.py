"""Derivatives of the sum of a function, straight from the engine."""

import numpy as np

import tinygrad_lite as tg


def slopes(function, x):
    """The gradient from `backward`, after checking that `gradients` agrees."""
    x = tg.Value(x)
    total = function(x).sum()
    total.backward()
    np.testing.assert_allclose(tg.gradients(total, x).numpy(), x.grad, rtol=1e-6, atol=1e-14)
    return x.grad


def curvatures(function, x):
    """The Hessian, for the flattened `x`."""
    x = tg.Value(x)
    first = tg.gradients(function(x).sum(), x).ravel()
    return np.array([tg.gradients(slope, x).numpy().ravel() for slope in first])


def close(found, expected, rtol=1e-9, atol=1e-12):
    found = found.numpy() if isinstance(found, tg.Value) else found
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol, atol)
