"""What `fit` costs beside a hand-written loop, and its memory over 100,000 steps.

Run it as `python -m benchmarks.fit_overhead [--jit [numba]]`, on Linux or macOS.
"""

import argparse
import resource
import statistics
import sys
import time

import numpy as np

import tinygrad_lite as tg
from benchmarks.engines import module_step
from tinygrad_lite import nn, optim

ROWS = 3200

# Widths, optimiser, batch size and epochs in a turn.
WORKLOADS = [
    ([2, 16, 16, 2], optim.SGD, 32, 10),
    ([2, 16, 16, 2], optim.Adam, 32, 10),
    ([64, 64, 10], optim.Adam, 32, 10),
    ([784, 128, 10], optim.SGD, 64, 10),
]


def problem(widths, kind):
    tg.seed(0)
    rng = np.random.default_rng(0)
    model = nn.MLP(widths, dtype=np.float32)
    data = (
        rng.normal(size=(ROWS, widths[0])).astype(np.float32),
        rng.integers(widths[-1], size=ROWS),
    )
    return model, nn.CrossEntropyLoss(), kind(model.parameters()), data


def by_hand(model, loss_fn, optimizer, data, *, epochs, batch_size, jit):
    """The least that one would write: shuffle, step and add up the loss."""
    step = module_step(model, loss_fn, optimizer)
    step = tg.jit(step, backend=jit) if jit else step
    (X, y), rng, total = data, np.random.default_rng(0), 0.0
    for _ in range(epochs):
        order = rng.permutation(len(X))
        for start in range(0, len(X), batch_size):
            rows = order[start : start + batch_size]
            total += step(X[rows], y[rows]).item()
    return total


def compare(widths, kind, batch_size, epochs, jit, turns=9):
    loops = {by_hand: [], tg.fit: []}
    for _ in range(turns):
        for loop, seconds in loops.items():
            parts = problem(widths, kind)
            quiet = {"progress": False} if loop is tg.fit else {}
            start = time.perf_counter()
            loop(*parts, epochs=epochs, batch_size=batch_size, jit=jit, **quiet)
            seconds.append(time.perf_counter() - start)
    hand, fit = (statistics.median(s) / (epochs * ROWS / batch_size) * 1e6 for s in loops.values())
    name = f"{'-'.join(map(str, widths))}, {kind.__name__}"
    print(f"{name:18} by hand {hand:6.1f} µs   fit {fit:6.1f} µs   {fit / hand - 1:+.1%}")


def long_run(jit):
    parts, steps = problem([2, 16, 16, 2], optim.Adam), 0
    for epochs in (10, 990):
        start = time.perf_counter()
        history = tg.fit(*parts, epochs=epochs, batch_size=32, jit=jit, progress=False)
        each = (time.perf_counter() - start) / history.steps * 1e6
        steps += history.steps
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"after {steps:7,} steps: peak memory {megabytes:.1f} MiB, {each:.1f} µs a step")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jit", nargs="?", const="numpy", choices=["numpy", "numba"])
    jit = parser.parse_args().jit or False
    long_run(jit)  # first, so that the larger workloads have not yet raised the peak
    for workload in WORKLOADS:
        compare(*workload, jit)


if __name__ == "__main__":
    main()
