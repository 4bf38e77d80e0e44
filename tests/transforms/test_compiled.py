"""Under `tg.jit` each form is traced once, and gives its eager answer at new points."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_lite as tg
from tinygrad_lite.trees import flatten

T = np.linspace(0, 2, 9)


def curve(p):
    return np.where(T > 0, np.sqrt(p["k"] * T), 0) * np.sum(p["a"] ** 3)


def total(p):
    return np.sum(curve(p))


FORMS = {
    "grad": tg.grad(total),
    "value_and_grad": tg.value_and_grad(total),
    "by row": tg.jacobian(total),
    "by column": tg.jacobian(curve),
    "stacked": tg.jacobian(curve, stack=True),
    "hessian": tg.hessian(total),
    "jvp": lambda p: tg.jvp(curve, p, p),
    "hvp": lambda p: tg.hvp(total, p, p),
    "nested": tg.grad(lambda p: np.sum(tg.jacobian(curve)(p)["k"])),
    "constant": tg.value_and_grad(lambda p: 1.0),
}


@pytest.mark.parametrize("name", FORMS)
def test_compiled_equals_eager(name):
    compiled = tg.jit(FORMS[name])
    for k in (1.0, 2.0, 3.0, 4.0):
        p = {"k": k, "a": np.array([k, -0.5])}
        (found, nesting), (expected, same_nesting) = flatten(compiled(p)), flatten(FORMS[name](p))
        assert nesting == same_nesting
        for ours, eager in zip(found, expected, strict=True):
            assert type(ours) is type(eager)
            assert_allclose(ours, eager, rtol=1e-13, equal_nan=False, strict=True)
    assert compiled.traces == 1


def test_the_gradient_of_a_compiled_function_is_right():
    assert_allclose(tg.grad(tg.jit(lambda x: np.sum(x**3)))(T), 3 * T**2)
