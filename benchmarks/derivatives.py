"""Time the function forms beside HIPS autograd, on the same code.

    python -m benchmarks.derivatives [--scale 10]

Each job is written once, over a NumPy namespace and an engine. The two engines take turns, their
answers must agree, and the medians are printed.
"""

import argparse
import statistics
import timeit

import autograd
import autograd.numpy
import numpy

import tinygrad_lite as tg
from tinygrad_lite.trees import flatten

ROUNDS = 7


def rosenbrock_gradient(np, engine, scale):
    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return engine.grad(f), numpy.linspace(-1, 2, 100 * scale)


def gauss_residuals(np, scale):
    """The model of NIST's Gauss1, on 250 generated points."""
    x = numpy.linspace(1, 250, 250 * scale)
    y = numpy.random.default_rng(0).normal(60, 20, x.size)

    def residuals(b):
        first = b[2] * np.exp(-((x - b[3]) ** 2) / b[4] ** 2)
        second = b[5] * np.exp(-((x - b[6]) ** 2) / b[7] ** 2)
        return b[0] * np.exp(-b[1] * x) + first + second - y

    return residuals, numpy.array([97, 0.009, 100, 65, 20, 70, 178, 16.5])


def nist_jacobian(np, engine, scale):
    residuals, b = gauss_residuals(np, scale)
    return engine.jacobian(residuals), b


def nist_jacobian_by_columns(np, engine, scale):
    """autograd's `jacobian` goes row by row. This is the best that its user can do by hand."""
    residuals, b = gauss_residuals(np, scale)
    if engine is tg:
        return tg.jacobian(residuals), b

    def by_columns(b):
        push = autograd.make_jvp(residuals)(b)
        return numpy.stack([push(unit)[1] for unit in numpy.eye(b.size)], axis=1)

    return by_columns, b


def rk4_gradient(np, engine, scale):
    """The final size of an SIR epidemic after 1,000 steps, by its two rates."""
    steps = 1000 * scale
    h = 50 / steps

    def final_size(rates):
        beta, gamma = rates[0], rates[1]

        def slope(y):
            infections, recoveries = beta * y[0] * y[1], gamma * y[1]
            return np.stack([-infections, infections - recoveries, recoveries])

        y = numpy.array([0.99, 0.01, 0])
        for _ in range(steps):
            k1 = slope(y)
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + h / 2 * k2)
            k4 = slope(y + h * k3)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y[2]

    return engine.grad(final_size), numpy.array([0.5, 0.2])


def pinn_step(np, engine, scale):
    """One step of descent for a 1-20-20-1 network with u_xx in its loss, on 64 points."""
    rng = numpy.random.default_rng(0)
    shapes = [(1, 20), (20, 20), (20, 1)]
    start = [(rng.normal(size=s) / s[0] ** 0.5, rng.normal(size=s[1]) / 10) for s in shapes]
    points = numpy.linspace(0, 1, 64 * scale)[:, None]
    source, ends = numpy.sin(numpy.pi * points), numpy.array([[0.0], [1.0]])

    def u(layers, x):
        for weight, bias in layers[:-1]:
            x = np.tanh(x @ weight + bias)
        return x @ layers[-1][0] + layers[-1][1]

    def loss(layers):
        u_x = engine.grad(lambda x: np.sum(u(layers, x)))
        u_xx = engine.grad(lambda x: np.sum(u_x(x)))
        return np.mean((u_xx(points) + source) ** 2) + np.mean(u(layers, ends) ** 2)

    gradient = engine.grad(loss)

    def step(layers):
        pairs = zip(layers, gradient(layers), strict=True)
        return [(w - 0.01 * dw, b - 0.01 * db) for (w, b), (dw, db) in pairs]

    return step, start


JOBS = [rosenbrock_gradient, nist_jacobian, nist_jacobian_by_columns, rk4_gradient, pinn_step]


def median_seconds(job, scale):
    """For this engine, then for autograd."""
    runs = [job(numpy, tg, scale), job(autograd.numpy, autograd, scale)]
    ours, theirs = (flatten(function(x))[0] for function, x in runs)
    for found, expected in zip(ours, theirs, strict=True):
        numpy.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)

    # timeit turns the collector off, but users run with it on.
    timers = [timeit.Timer(lambda f=f, x=x: f(x), "import gc; gc.enable()") for f, x in runs]
    counts = [max(1, int(0.05 / timer.timeit(1))) for timer in timers]
    rounds = [[t.timeit(n) / n for t, n in zip(timers, counts, strict=True)] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=int, default=1, help="multiply every size by this")
    parser.add_argument("--only", default="", help="run the jobs whose name holds this text")
    options = parser.parse_args()
    print(f"{'':<26}{'tinygrad_lite':>14}{'autograd':>14}{'ratio':>8}")
    for job in JOBS:
        if options.only in job.__name__:
            ours, theirs = median_seconds(job, options.scale)
            times = f"{ours * 1e3:11.3f} ms{theirs * 1e3:11.3f} ms"
            print(f"{job.__name__:<26}{times}{theirs / ours:7.2f}×")


if __name__ == "__main__":
    main()
