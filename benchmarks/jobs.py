"""Time derivatives of scientific programs beside the peers: `python -m benchmarks.jobs [NAME ...]`.

A NAME is a job, such as `rk4`, or one size of it, such as `rk4:400`. Each job is written once, for
all engines. These take turns in processes of their own, and must agree before they are timed. A
ratio is the peer's time over ours. "first" is the time to the first result, compiling included,
and for `jit` the process's peak memory by then.
"""

import argparse
import functools
import itertools
import math
import multiprocessing
import resource
import statistics
import time
import timeit
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.training import TURN_SECONDS


class Eager:
    """What a job needs of an engine: arrays in `xp`, transforms in `func`, and a few spellings."""

    def __init__(self):
        import tinygrad_lite as tg

        self.xp, self.func, self.nn, self.logsumexp = np, tg, tg, tg.logsumexp
        self.array, self.grad, self.jacobian = np.asarray, tg.grad, tg.jacobian

    def compile(self, function):
        return function

    def hessian(self, f):
        return self.func.hessian(f)

    def loop(self, step, state, inputs):
        for x in inputs:
            state = step(state, x)
        return state

    def repeat(self, step, state, count):
        return self.loop(lambda state, _: step(state), state, range(count))

    def solve_lower(self, matrix, vector):
        return np.linalg.solve(matrix, vector)


class Jit(Eager):
    def compile(self, function):
        return self.func.jit(function, backend="numba")


class Peer(Eager):
    def hessian(self, f):
        """Quicker than `hessian`: in PyTorch, three times."""
        return self.jacobian(self.func.grad(f))


class Torch(Peer):
    def __init__(self):
        import torch

        self.xp, self.func, self.nn, self.logsumexp = torch, torch.func, torch, torch.logsumexp
        self.array, self.jacobian = torch.tensor, torch.func.jacrev

    def grad(self, f):
        """Plain autograd, which is quicker than `torch.func.grad`."""

        def gradient(params, *args):
            params = [p.detach().requires_grad_() for p in params]
            return self.xp.autograd.grad(f(params, *args), params)

        return gradient

    def solve_lower(self, matrix, vector):
        return self.xp.linalg.solve_triangular(matrix, vector[:, None], upper=False)[:, 0]


class Jax(Peer):
    def __init__(self):
        import jax

        jax.config.update("jax_cpu_enable_async_dispatch", False)
        jax.config.update("jax_enable_x64", True)
        self.xp, self.func, self.nn, self.logsumexp = jax.numpy, jax, jax.nn, jax.nn.logsumexp
        self.array, self.grad, self.jacobian = jax.numpy.asarray, jax.grad, jax.jacrev

    def compile(self, function):
        compiled = self.func.jit(function)
        return lambda *args: self.func.block_until_ready(compiled(*args))

    def loop(self, step, state, inputs):
        return self.func.lax.scan(lambda state, x: (step(state, x), None), state, inputs)[0]

    def repeat(self, step, state, count):
        return self.func.lax.scan(lambda state, _: (step(state), None), state, length=count)[0]

    def solve_lower(self, matrix, vector):
        return self.func.scipy.linalg.solve_triangular(matrix, vector, lower=True)


def weights(rng, *shapes, dtype=np.float32):
    return [(rng.normal(size=shape) / shape[0] ** 0.5).astype(dtype) for shape in shapes]


def hessian(lib, rng, parameters):
    """A logistic regression on 500 rows, with a ridge penalty."""

    def loss(w, X, y):
        z = X @ w
        return (lib.xp.log1p(lib.xp.exp(z)) - y * z).mean() + 0.01 * (w**2).sum()

    X, y = rng.normal(size=(500, parameters)), rng.integers(2, size=500).astype(float)
    return lib.hessian(loss), (*weights(rng, (parameters,), dtype=float), X, y)


def stencil(lib, rng, unknowns):
    """The Jacobian of Bratu's equation, u'' + exp(u) = 0, with u = 0 at both ends."""

    def residual(u):
        inside = u[:-2] - 2 * u[1:-1] + u[2:] + lib.xp.exp(u[1:-1]) / unknowns**2
        return lib.xp.concatenate([u[:1], inside, u[-1:]])

    return lib.jacobian(residual), (rng.random(unknowns),)


def per_sample(lib, rng, samples):
    """The gradient of a 10-32-1 network's squared error for each sample."""

    def loss(params, x, y):
        W1, b1, W2, b2 = params
        return ((lib.xp.tanh(x @ W1 + b1) @ W2 + b2 - y) ** 2).sum()

    params, data = weights(rng, (10, 32), (32,), (32, 1), (1,)), (samples, 10)
    X, y = rng.standard_normal(data, np.float32), rng.standard_normal(samples, np.float32)
    return lib.func.vmap(lib.func.grad(loss), (None, 0, 0)), (params, X, y)


def rk4(lib, rng, steps):
    """Lotka and Volterra's equations, differentiated by their four rates."""

    def loss(params, start):
        (rates,), h = params, 4 / steps
        a, b, c, d = rates

        def slope(state):
            prey, predators = state[0], state[1]
            meetings = prey * predators
            return lib.xp.stack([a * prey - b * meetings, d * meetings - c * predators])

        def step(state):
            k1 = slope(state)
            k2 = slope(state + h / 2 * k1)
            k3 = slope(state + h / 2 * k2)
            k4 = slope(state + h * k3)
            return state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

        return ((lib.repeat(step, start, steps) - 1) ** 2).sum()

    return lib.grad(loss), ([np.array([1.1, 0.4, 0.4, 0.1])], np.array([10.0, 5.0]))


def gru(lib, rng, width):
    """30 steps on a batch of 16, with 8 features."""

    def loss(params, inputs, start):
        Wz, Wr, Wn, Uz, Ur, Un, bz, br, bn = params

        def step(h, x):
            z = lib.nn.sigmoid(x @ Wz + h @ Uz + bz)
            r = lib.nn.sigmoid(x @ Wr + h @ Ur + br)
            return (1 - z) * lib.xp.tanh(x @ Wn + (r * h) @ Un + bn) + z * h

        return (lib.loop(step, start, inputs) ** 2).mean()

    params = weights(rng, *[(8, width)] * 3, *[(width, width)] * 3, *[(width,)] * 3)
    inputs = rng.standard_normal((30, 16, 8), np.float32)
    return lib.grad(loss), (params, inputs, np.zeros((16, width), np.float32))


def transformer(lib, rng, width):
    """Two causal blocks with four heads, on 8 sequences of 32 tokens."""
    batch, length, heads = 8, 32, 4

    def normalized(x):
        centred = x - x.mean(-1, keepdims=True)
        return centred / lib.xp.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)

    def loss(params, x, target, mask):
        for Wq, Wk, Wv, Wo, W1, W2 in (params[:6], params[6:]):
            h = normalized(x)
            q, k, v = (
                (h @ W).reshape(batch, length, heads, -1).swapaxes(1, 2) for W in (Wq, Wk, Wv)
            )
            attention = lib.nn.softmax(q @ k.swapaxes(2, 3) / (width / heads) ** 0.5 + mask, -1)
            x = x + (attention @ v).swapaxes(1, 2).reshape(batch, length, width) @ Wo
            x = x + lib.nn.relu(normalized(x) @ W1) @ W2
        return ((x - target) ** 2).mean()

    block = [*[(width, width)] * 4, (width, 4 * width), (4 * width, width)]
    x, target = rng.standard_normal((2, batch, length, width), np.float32)
    mask = np.triu(np.full((length, length), -1e9, np.float32), 1)
    return lib.grad(loss), (weights(rng, *block, *block), x, target, mask)


def mixture(lib, rng, rows):
    """The log-likelihood of four Gaussians on a line."""

    def loss(params, x):
        logits, means, log_scales = params
        z = (x[:, None] - means) * lib.xp.exp(-log_scales)
        joint = logits - lib.logsumexp(logits, 0) - log_scales - 0.5 * z**2
        return -lib.logsumexp(joint, 1).mean()

    return lib.grad(loss), (weights(rng, *[(4,)] * 3, dtype=float), rng.normal(size=rows))


def gaussian_process(lib, rng, points):
    """The marginal likelihood under a squared-exponential kernel, by Cholesky's factor."""

    def loss(params, x, y, identity):
        length, signal, noise = lib.xp.exp(params[0])
        kernel = signal * lib.xp.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * identity
        factor = lib.xp.linalg.cholesky(kernel)
        whitened = lib.solve_lower(factor, y)
        return 0.5 * (whitened**2).sum() + lib.xp.log(lib.xp.diag(factor)).sum()

    x = rng.uniform(0, 10, points)
    y = np.sin(x) + 0.1 * rng.normal(size=points)
    return lib.grad(loss), ([np.array([0.0, 0.0, -2.0])], x, y, np.eye(points))


def kalman(lib, rng, steps):
    """The likelihood of a filter with four states and two readings, by its transition matrix."""

    def loss(params, readings, sensor, noise, identity):
        (transition,) = params

        def step(state, reading):
            mean, spread, total = state
            mean, spread = transition @ mean, transition @ spread @ transition.T + 0.1 * identity
            error, precision = reading - sensor @ mean, sensor @ spread @ sensor.T + noise
            precision = lib.xp.linalg.inv(precision)
            gain = spread @ sensor.T @ precision
            total = total + error @ precision @ error - lib.xp.log(lib.xp.linalg.det(precision))
            return mean + gain @ error, spread - gain @ sensor @ spread, total

        return lib.loop(step, (identity[0], identity, identity[0, 1]), readings)[2]

    data = rng.normal(size=(steps, 2)), rng.normal(size=(2, 4)), np.eye(2), np.eye(4)
    return lib.grad(loss), ([0.5 * weights(rng, (4, 4), dtype=float)[0]], *data)


def ratings(lib, rng, count):
    """A factorisation of rank 16, fitted to ratings by 500 people of 300 things."""

    def loss(params, people, things, stars):
        tastes, traits = params
        return (((tastes[people] * traits[things]).sum(1) - stars) ** 2).mean()

    pairs = rng.integers(500, size=count), rng.integers(300, size=count)
    stars = rng.standard_normal(count, np.float32)
    return lib.grad(loss), (weights(rng, (500, 16), (300, 16)), *pairs, stars)


def forces(lib, rng, atoms):
    """The gradient of a Lennard-Jones energy, over all pairs."""

    def energy(params, identity):
        (places,) = params
        sixths = (((places[:, None] - places) ** 2).sum(2) + identity) ** -3
        return (sixths * sixths - sixths).sum()

    return lib.grad(energy), ([rng.uniform(0, atoms ** (1 / 3) * 3, (atoms, 3))], np.eye(atoms))


JOBS = {
    hessian: (10, 100, 300),
    stencil: (30, 300, 1000),
    per_sample: (16, 128, 1024),
    rk4: (100, 400),
    gru: (32, 128),
    transformer: (48, 128),
    mixture: (2000, 200_000),
    gaussian_process: (30, 100, 400),
    kalman: (100,),
    ratings: (200, 20_000),
    forces: (13, 200),
}
ENGINES = {"eager": Eager, "torch": Torch, "jit": Jit, "jax": Jax}
PEERS = {"eager": "torch", "jit": "jax"}


@functools.lru_cache(maxsize=1)
def prepared(engine, job, size):
    lib = ENGINES[engine]()
    if engine not in PEERS:  # once a large block is freed, glibc keeps memory: twice as fast
        np.empty(31 * 2**20, np.uint8)
    function, args = job(lib, np.random.default_rng(0), size)
    args = [[*map(lib.array, x)] if isinstance(x, list) else lib.array(x) for x in args]
    return functools.partial(lib.compile(function), *args)


def first_result(*case):
    run, start = prepared(*case), time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    parts = result if isinstance(result, (list, tuple)) else [result]
    return np.concatenate([np.asarray(part) for part in parts], axis=None), seconds, megabytes


def turn(*case):
    timer = timeit.Timer(prepared(*case), "gc.enable()")
    count = math.ceil(TURN_SECONDS / min(timer.repeat(2, 1)))  # also warms up
    return timer.timeit(count) / count


def compare(job, size, workers, turns):
    def ask(engine, question):
        return workers[engine].submit(question, engine, job, size).result()

    firsts = {engine: ask(engine, first_result) for engine in workers}
    for (one, (a, *_)), (other, (b, *_)) in itertools.pairwise(firsts.items()):
        tolerance = 1e-3 if a.dtype == np.float32 else 1e-8
        if a.shape != b.shape or not np.abs(a - b).max() <= tolerance * np.abs(a).max():
            raise SystemExit(f"{job.__name__}:{size}: {one} and {other} disagree")
    times = {engine: [] for engine in workers}
    for _, engine in itertools.product(range(turns), workers):
        time.sleep(0.1)  # lets the last engine's BLAS threads stop spinning
        times[engine].append(ask(engine, turn))
    median = {engine: statistics.median(each) for engine, each in times.items()}
    print(f"{job.__name__}:{size}")
    for engine, (_, seconds, megabytes) in firsts.items():
        peer = PEERS.get(engine)
        ratio = f"{median[peer] / median[engine]:.2f}x {peer}" if peer in median else ""
        first = f"first {seconds:5.2f} s" + f" {megabytes:5.0f} MB" * (engine == "jit")
        print(f"  {engine:6}{median[engine] * 1e3:10.3f} ms  {ratio:>13}   {first}", flush=True)


def worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def main():
    jobs = {job.__name__: job for job in JOBS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=jobs, metavar="NAME", help=", ".join(jobs))
    parser.add_argument("--engines", nargs="+", default=ENGINES, choices=ENGINES)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    workers = {engine: worker() for engine in options.engines}
    for name, _, chosen in (name.partition(":") for name in options.names):
        if name not in jobs:
            parser.error(f"there is no job {name!r}; choose from {', '.join(jobs)}")
        for size in [int(chosen)] if chosen else JOBS[jobs[name]]:
            compare(jobs[name], size, workers, options.turns)
            if "jit" in workers:  # each first result is that of a new process
                workers["jit"].shutdown()
                workers["jit"] = worker()


if __name__ == "__main__":
    main()
