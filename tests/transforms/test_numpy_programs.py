"""Programs as their authors write them in NumPy. Only `np.array` and `np.zeros` are changed."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_lite as tg

RETURNS = np.random.default_rng(0).normal(size=12)
IMAGES = np.random.default_rng(1).normal(size=(2, 2, 3, 3))


def pendulum(params):
    g, damping, theta0 = params

    def rhs(state):
        theta, omega = state
        return np.array([omega, -g * np.sin(theta) - damping * omega])

    n, dt = 6, 0.1
    y = np.zeros((n + 1, 2))
    y[0] = [theta0, 0.0]
    for i in range(n):
        k1 = rhs(y[i])
        k2 = rhs(y[i] + 0.5 * dt * k1)
        k3 = rhs(y[i] + 0.5 * dt * k2)
        k4 = rhs(y[i] + dt * k3)
        y[i + 1] = y[i] + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return np.sum((y[:, 0] - 0.3) ** 2)


def garch(params):
    omega, alpha, beta = params
    n = len(RETURNS)
    sigma2 = np.zeros(n)
    sigma2[0] = np.var(RETURNS)
    for t in range(1, n):
        sigma2[t] = omega + alpha * RETURNS[t - 1] ** 2 + beta * sigma2[t - 1]
    return 0.5 * np.sum(np.log(2 * np.pi) + np.log(sigma2) + RETURNS**2 / sigma2)


def kalman(params):
    phi, q, r = params
    F = np.array([[1.0, 1.0], [0.0, phi]])
    H = np.array([[1.0, 0.0]])
    Q = np.zeros((2, 2))
    Q[0, 0], Q[1, 1] = q / 3, q
    x, P = np.zeros(2), np.eye(2)
    filtered = np.zeros((5, 2))
    loglik = 0.0
    for t, z in enumerate(RETURNS[:5]):
        x = F @ x
        P = F @ P @ F.T + Q
        innovation = z - H @ x
        S = H @ P @ H.T + r
        K = P @ H.T @ np.linalg.inv(S)
        x += K @ innovation
        P -= K @ H @ P
        filtered[t] = x
        loglik -= 0.5 * (np.log(np.linalg.det(S)) + innovation @ np.linalg.solve(S, innovation))
    return -loglik + np.mean(filtered[:, 1] ** 2)


def tridiagonal(x):
    f = (3 - 2 * x) * x + 1
    f[1:] -= x[:-1]
    f[:-1] -= 2 * x[1:]
    return f @ f


def convolution(w):
    N, _, H, W = IMAGES.shape
    F, _, HH, WW = w.shape
    out = np.zeros((N, F, H - HH + 1, W - WW + 1))
    for n in range(N):
        for f in range(F):
            for i in range(H - HH + 1):
                for j in range(W - WW + 1):
                    out[n, f, i, j] = np.sum(IMAGES[n, :, i : i + HH, j : j + WW] * w[f])
    return np.sum(np.tanh(out))


POINTS = {
    pendulum: np.array([9.8, 0.2, 1.0]),
    garch: np.array([0.1, 0.2, 0.7]),
    kalman: np.array([0.9, 0.3, 0.5]),
    tridiagonal: np.linspace(-1, 0.5, 6),
    convolution: np.random.default_rng(2).normal(size=(2, 2, 2, 2)) / 3,
}


def ported(program):
    source = inspect.getsource(program).replace("np.array", "tg.array")
    scope = {"np": np, "tg": tg, "RETURNS": RETURNS, "IMAGES": IMAGES, "__name__": __name__}
    exec(source.replace("np.zeros", "tg.zeros"), scope)
    return scope[program.__name__]


def differences(f, x, step=1e-6):
    units = np.eye(x.size).reshape(x.size, *x.shape) * step
    slopes = np.array([f(x + unit) - f(x - unit) for unit in units]) / (2 * step)
    return slopes.reshape(x.shape + slopes.shape[1:])


@pytest.mark.parametrize("program", POINTS)
def test_value_gradient_and_hessian(program):
    f, x = ported(program), POINTS[program]
    value, gradient = tg.value_and_grad(f)(x)
    assert_allclose(value, program(x), rtol=1e-13)
    assert_allclose(gradient, differences(program, x), rtol=1e-6, atol=1e-8)
    assert_allclose(tg.jvp(f, x, x), np.vdot(gradient, x), rtol=1e-11)
    assert_allclose(tg.hessian(f)(x), differences(tg.grad(f), x), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("program", POINTS)
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_compiled(program, backend):
    compiled, x = tg.jit(tg.value_and_grad(ported(program)), backend=backend), POINTS[program]
    compiled(x * 0.9)
    value, gradient = compiled(x)
    assert_allclose(value, program(x), rtol=1e-12)
    assert_allclose(gradient, differences(program, x), rtol=1e-6, atol=1e-8)
    assert compiled.traces == 1


@pytest.mark.parametrize("program", POINTS)
def test_explained(program):
    x = tg.Value(POINTS[program], "x")
    story = tg.explain(ported(program)(x), wrt=x[(0,) * x.ndim])
    assert_allclose(story.total, differences(program, POINTS[program]).flat[0], rtol=1e-6)
    assert "x[0" in str(story)
