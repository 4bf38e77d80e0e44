"""Every way to take a derivative of a function that returns one number."""

import functools

import numpy as np

import tinygrad_lite as tg


def backward(f):
    def gradient(x):
        x = tg.Value(x)
        f(x).backward()
        return x.grad

    return gradient


def recorded(f):
    return lambda x: tg.grad(f)(tg.Value(x)).numpy()


def forward(f):
    def jacobian(x):
        units = np.eye(np.size(x)).reshape(np.size(x), *np.shape(x))
        columns = np.stack([tg.jvp(f, x, unit) for unit in units], -1)
        return columns.reshape(columns.shape[:-1] + np.shape(x))

    return jacobian


def tall(f):
    """A Jacobian with so many rows that it goes column by column."""
    return lambda x: tg.jacobian(lambda x: f(x) * np.ones(5000))(x)[0]


def explained(f):
    def gradient(x):
        x = tg.Value(x)
        story = tg.explain(f(x), x, max_paths=2)
        paths = sum(path.contribution for path in story.paths) + story.remainder
        np.testing.assert_allclose(paths, story.total, atol=1e-12)
        return story.total

    return gradient


def compiled(mode, backend):
    return lambda f: tg.jit(mode(f), backend=backend)


def twice(outer, inner):
    return lambda f: outer(inner(f))


def with_compiled(modes, names):
    pairs = [(name, backend) for name in names for backend in ("numpy", "numba")]
    return modes | {f"{name}, {back}": compiled(modes[name], back) for name, back in pairs}


FIRST = {mode.__name__: mode for mode in (backward, tg.grad, recorded, forward, tall, explained)}
FIRST = with_compiled(FIRST, ["backward", "forward"])
SECOND = {
    f"{outer.__name__} over {inner.__name__}": twice(outer, inner)
    for outer in (tg.jacobian, forward)
    for inner in (tg.grad, forward)
}
SECOND = with_compiled(SECOND, ["jacobian over grad"])
SECOND["forward over forward, numpy"] = compiled(SECOND["forward over forward"], "numpy")


def repeated(f, times):
    return functools.reduce(lambda g, _: tg.grad(g), range(times), f)
