"""A refusal names the function that the user called, and what to write in its place."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy
from scipy import fft, integrate, linalg, optimize, sparse, special, stats

import tinygrad_lite as tg
from tests.ops.helpers import close
from tinygrad_lite import Value, nn
from tinygrad_lite.spellings import INSTEAD

A, X = np.array([[2.0, 0.5], [0.5, 3.0]]), np.array([1.0, 2.0])

# A call, how its message starts, and a part of the remedy.
REFUSED = [
    (lambda v: stats.norm.logpdf(X, *v), "scipy.stats.norm.logpdf ", "np.log(scale)"),
    (lambda v: stats.norm(*v).logpdf(X), "scipy.stats.norm.logpdf ", "np.log(scale)"),
    (lambda v: stats.poisson.logpmf(X, v), "scipy.stats.poisson.logpmf ", "its formula"),
    (stats.skew, "scipy.stats.skew ", "its formula"),
    (special.logsumexp, "scipy.special.logsumexp ", "tg.logsumexp"),
    (special.j0, "scipy.special.j0 ", "tg.primitive"),
    (lambda v: linalg.cho_solve((A, True), v), "scipy.linalg.cho_solve ", "np.linalg.solve(L.T"),
    (lambda v: linalg.solve(A, v), "scipy.linalg.solve ", "np.linalg"),
    (lambda v: integrate.odeint(lambda y, t: -v * y, X, X), "scipy.integrate.odeint ", "RK4"),
    (lambda v: integrate.odeint(lambda y, t: -y, v, X), "scipy.integrate.odeint ", "RK4"),
    (lambda v: integrate.solve_ivp(lambda t, y: v, X, X), "scipy.integrate.solve_ivp ", "RK4"),
    (lambda v: A.T.dot(2 * v.T).sum(), "ndarray.dot ", "array @ v"),
    (lambda v: pd.DataFrame(A).dot(v), "pandas.DataFrame.dot ", ".to_numpy()"),
    (lambda v: np.sum([v[0], v[1]]), "np.sum ", "np.stack"),
    (lambda v: np.r_[v, 1], "np.r_ ", "np.hstack"),
    (np.ma.sqrt, "np.ma.sqrt ", "supported operations"),
    (np.fft.fft, "np.fft.fft ", "cosines"),
    (fft.fft, "scipy.fft.fft ", "cosines"),
    (lambda v: sparse.csr_array(A) @ v, "scipy.sparse.csr_array ", ".toarray()"),
    (lambda v: v @ sparse.csr_array(A), "matmul ", ".toarray()"),
    (lambda v: v * 1j, "multiply ", "z.real and z.imag"),
    (lambda v: v.size(), ".size() ", ".shape"),
    (lambda v: v.size(0), ".size() ", ".shape[axis]"),
    (lambda v: nn.ReLU(inplace=True), "nn.ReLU: inplace=", "leave it out"),
    (lambda v: nn.Dropout(0.1, inplace=True), "nn.Dropout: inplace=", "leave it out"),
]
WAYS = {"backward": lambda f: f(Value(X)), "grad": lambda f: tg.grad(f)(X)}


def message_of(call):
    with pytest.raises(TypeError) as error:
        call()
    return str(error.value)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("call", "start", "remedy"), REFUSED, ids=[row[1] for row in REFUSED])
def test_a_refusal_names_the_call_and_the_remedy(call, start, remedy, way):
    message = message_of(lambda: WAYS[way](call))
    assert message.startswith(start) and remedy in message and "dtype=float" not in message


def test_it_does_so_under_jit():
    compiled = tg.jit(tg.grad(lambda v: special.logsumexp(v)))
    assert message_of(lambda: compiled(X)).startswith("scipy.special.logsumexp")


@pytest.mark.parametrize(
    "call",
    [
        lambda v: optimize.minimize(lambda x: float(v[0] * x[0]), X),
        lambda v: float(v.dot(A.dot(X))),
    ],
)
def test_a_library_is_not_blamed_for_the_users_own_conversion(call):
    assert message_of(lambda: call(Value(X))).startswith("float()")


def test_size_is_a_plain_number_wherever_it_is_not_called():
    v = Value(np.float32(X))
    assert type(v.size) is int and v.size.bit_length() == 2 and (v / v.size).dtype == np.float32


def test_the_formulas_that_are_offered_give_scipys_numbers():
    def offered(function, **names):
        formula = re.fullmatch(r"Write (.*)\.", INSTEAD[function])[1]
        return eval(formula, {"np": np, "scipy": scipy, **names})

    for name in ("logpdf", "cdf", "logcdf"):
        found = offered(f"scipy.stats.norm.{name}", x=X, loc=Value(0.5), scale=Value(3.0))
        close(found, getattr(stats.norm, name)(X, 0.5, 3))
    close(offered("np.polyfit", x=Value(X), y=X**2, degree=1), np.polyfit(X, X**2, 1))


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda v: tg.zeros(2, 3), "one tuple"),
        (lambda v: v.flatten(1), r"nn\.Flatten"),
        (lambda v: v.expand(3, 2), r"np\.broadcast_to"),
        (lambda v: v.chunk(2), r"np\.split"),
    ],
)
def test_pytorchs_ways_to_give_a_shape_get_ours(call, remedy):
    with pytest.raises((TypeError, AttributeError), match=remedy):
        call(tg.Value([[1.0, 2.0]]))
