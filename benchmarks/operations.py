"""Time each family of operations beside PyTorch: `python -m benchmarks.operations [NAME ...]`.

A run is the forward pass, a sum, the backward pass and reading the gradients, in float64 on one
thread. Each is timed at three sizes of job: small, large, and ten times larger. `speed` is
PyTorch's time over ours. `growth` is our time at the last size over our time at the one before, so
10 is in step with the job; both libraries exceed that once their arrays outgrow the cache, so
`theirs` is PyTorch's. `peak` is our greatest memory in the last run, in units of its inputs.
"""

import argparse
import gc
import os
import statistics
import time
import tracemalloc

# In one process the two libraries' thread pools would fight, so each gets one thread.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
import scipy.special
import torch
import torch.nn.functional as F

import tinygrad_lite as tg

SIZES = (100, 100_000, 1_000_000)
rng = np.random.default_rng(0)


def vectors(count):
    return lambda n: [rng.uniform(0.9, 1.1, n) for _ in range(count)]


def signed(n):
    return [rng.normal(size=n)]


def table(n):
    return [rng.normal(size=(n // 50, 50))]


def table_and_row(n):
    return [*table(n), rng.normal(size=50)]


def matrices(count):
    """Positive definite, and of a side whose cube, the work in a product, grows with n."""

    def make(n):
        side = 4 if n == SIZES[0] else round(5 * n ** (1 / 3))
        noise = rng.normal(size=(count, side, side)) / (8 * side**0.5)
        return list(noise + noise.mT + np.eye(side))

    return make


def batches(n):
    return list(rng.normal(size=(2, n // 100, 10, 10)))


def lookup(width):
    return lambda n: [
        rng.normal(size=(n // width + 1, width)),
        rng.integers(0, n // width + 1, n // width + 1),
    ]


def same(function):
    return function, function


# name: (inputs for a size, ours, PyTorch's)
OPERATIONS = {
    "arithmetic": (vectors(2), *same(lambda a, b: a * b + a / b - 2)),
    "broadcast": (table_and_row, *same(lambda a, b: a * b + b)),
    "power": (vectors(1), *same(lambda a: a**2 + a**3)),
    "exp log": (vectors(1), *same(lambda a: a.exp() + a.log())),
    "sin tanh": (signed, *same(lambda a: a.sin() + a.tanh())),
    "where": (signed, lambda a: np.where(a > 0, a, 2 * a), lambda a: torch.where(a > 0, a, 2 * a)),
    "maximum": (vectors(2), np.maximum, torch.maximum),
    "clip": (signed, *same(lambda a: a.clip(-1, 1))),
    "relu": (signed, tg.relu, F.relu),
    "leaky_relu": (signed, tg.leaky_relu, F.leaky_relu),
    "sigmoid": (signed, tg.sigmoid, F.sigmoid),
    "gelu": (signed, tg.gelu, F.gelu),
    "gammaln": (vectors(1), scipy.special.gammaln, torch.lgamma),
    "softmax": (table, *same(lambda a: a.softmax(-1) ** 2)),
    "logsumexp": (table, *same(lambda a: a.logsumexp(-1))),
    "sum mean": (table, *same(lambda a: a.sum(0).sum() + a.mean(1))),
    "max": (table, lambda a: a.max(1), lambda a: a.amax(1)),
    "var": (table, lambda a: a.var(0), lambda a: a.var(0, correction=0)),
    "std": (table, lambda a: a.std(0), lambda a: a.std(0, correction=0)),
    "norm": (table, lambda a: np.linalg.norm(a, axis=1), lambda a: a.norm(dim=1)),
    "prod": (table, *same(lambda a: a.prod(1))),
    "cumsum": (signed, *same(lambda a: a.cumsum(0))),
    "cumprod": (table, *same(lambda a: a.cumprod(1))),
    "sort": (signed, np.sort, lambda a: a.sort().values),
    "median": (signed, np.median, torch.median),
    "reshape": (table, *same(lambda a: a.T.reshape(-1))),
    "slices": (signed, *same(lambda a: a[1:] * a[:-1])),
    "mask": (signed, *same(lambda a: a[a > 0])),
    "gather": (lookup(1), *same(lambda a, at: a[at, 0])),
    "embedding 16": (lookup(16), *same(lambda a, at: a[at])),
    "embedding 256": (lookup(256), *same(lambda a, at: a[at])),
    "single reads": (lambda n: signed(max(n // 200, 5)), *same(lambda a: sum(x * x for x in a))),
    "concatenate": (vectors(3), lambda *a: np.concatenate(a), lambda *a: torch.cat(a)),
    "tile roll": (signed, lambda a: np.roll(np.tile(a, 2), 3), lambda a: a.tile(2).roll(3)),
    "pad": (table, lambda a: np.pad(a, 2), lambda a: F.pad(a, (2, 2, 2, 2))),
    "matmul": (matrices(2), np.matmul, torch.matmul),
    "batched matmul": (batches, np.matmul, torch.matmul),
    "einsum": (
        batches,
        lambda *a: np.einsum("bij,bkj->ik", *a),
        lambda *a: torch.einsum("bij,bkj->ik", *a),
    ),
    "solve": (matrices(2), np.linalg.solve, torch.linalg.solve),
    "det": (matrices(1), np.linalg.det, torch.linalg.det),
    "slogdet": (matrices(1), lambda a: np.linalg.slogdet(a)[1], lambda a: a.slogdet()[1]),
    "cholesky": (matrices(1), np.linalg.cholesky, torch.linalg.cholesky),
    "eigh": (
        matrices(1),
        lambda a: np.linalg.eigh(a)[1] ** 4,
        lambda a: torch.linalg.eigh(a)[1] ** 4,
    ),
    "convolve": (
        lambda n: signed(n) + signed(9),
        lambda a, v: np.convolve(a, v, "valid"),
        lambda a, v: F.conv1d(a[None, None], v.flip(0)[None, None]),
    ),
}


def runner(function, arrays, wrap):
    inputs = [wrap(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    leaves = [x for x in inputs if x.requires_grad]

    def run():
        for leaf in leaves:
            leaf.grad = None
        total = function(*inputs).sum()
        total.backward()
        return total, [leaf.grad for leaf in leaves]

    return run


def seconds(run):
    """The median of at least five runs, and of as many as fit in a tenth of a second."""
    times = []
    while len(times) < 5 or sum(times) < 0.1:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(name):
    make, ours, theirs = OPERATIONS[name]
    row, times = f"{name:15}", []
    for size in SIZES:
        arrays = make(size)
        runs = runner(ours, arrays, tg.Value), runner(theirs, arrays, torch.tensor)
        np.testing.assert_allclose(*(run()[0].item() for run in runs), rtol=1e-3, atol=1e-2)
        ours_time, their_time = map(seconds, runs)
        times.append((ours_time, their_time))
        row += f"{ours_time * 1e6:10.0f}{their_time / ours_time:6.2f}×"
    tracemalloc.start()
    runs[0]()
    peak = tracemalloc.get_traced_memory()[1] / sum(array.nbytes for array in arrays)
    tracemalloc.stop()
    growth, their_growth = np.divide(times[2], times[1])
    return f"{row}{growth:8.1f}{their_growth:8.1f}{peak:7.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(OPERATIONS))
    names = parser.parse_args().names or OPERATIONS
    if unknown := set(names) - set(OPERATIONS):
        parser.error(f"no such operation: {', '.join(unknown)}")
    gc.freeze()  # or each full collection would walk all that importing PyTorch made
    sizes = "".join(f"{f'{label} µs':>10}  speed" for label in ("small", "large", "×10"))
    print(f"{'':15}{sizes}  growth  theirs   peak")
    for name in names:
        print(measure(name), flush=True)


if __name__ == "__main__":
    main()
