"""Peak memory beside PyTorch: `python -m benchmarks.memory [JOB ...]`. It needs Linux.

Each engine runs a job three times in a process of its own, holding on to the last loss as a
training loop does. The figure is the most memory that the process held, less what it held after a
tiny run, so it counts the weights and the data but not the library.
"""

import argparse
import functools
import itertools
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.engines import ours, pytorch
from benchmarks.workloads import CNN, Network, mlp


def relaxation(engine, small):
    """1,000 steps of `h = h + 0.01 * (A @ h)`, with a plain 500 × 500 matrix."""
    size = 4 if small else 500
    A, start = np.random.default_rng(0).normal(size=(size, size)) / size, np.ones(size)
    if engine is ours:
        from tinygrad_lite import Value as leaf
    else:
        import torch

        A, leaf = torch.tensor(A), functools.partial(torch.tensor, requires_grad=True)

    def step():
        h = leaf(start)
        for _ in range(2 if small else 1000):
            h = h + 0.01 * (A @ h)
        (loss := h.sum()).backward()
        return loss

    return step, [()]


def network(layers, shape, optimizer):
    def job(engine, small):
        if small:
            return engine(Network(CNN, (2, 1, 28, 28), optimizer))
        return engine(Network(layers, shape, optimizer))

    return job


def convolutions(depth):
    pairs = itertools.pairwise([3, *[32] * depth])
    body = [layer for pair in pairs for layer in (("Conv2d", *pair, 3, 1, 1), ("ReLU",))]
    return [*body, ("MaxPool2d", 4), ("Flatten",), ("Linear", 32 * 8 * 8, 10)]


JOBS = {
    "relaxation": relaxation,
    "deep-mlp": network(mlp(*[256] * 31, 10), (2048, 256), "SGD"),
    "deep-mlp-adam": network(mlp(*[256] * 31, 10), (2048, 256), "Adam"),
    "wide-mlp-adam": network(mlp(*[1024] * 9, 10), (64, 1024), "Adam"),
    "cnn": network(CNN, (512, 1, 28, 28), "Adam"),
    "deep-cnn": network(convolutions(12), (32, 3, 32, 32), "SGD"),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak(name, engine):
    for small in (True, False):
        before = megabytes("VmRSS")
        step, batches = JOBS[name](engine, small)
        losses = [None]
        for arguments in itertools.islice(itertools.cycle(batches), 3):
            losses[0] = step(*arguments)
    return megabytes("VmHWM") - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=JOBS, metavar="JOB", help=", ".join(JOBS))
    names = parser.parse_args().names
    if unknown := set(names) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    print(f"{'':15}{'ours, MB':>10}{'PyTorch':>10}")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in names:
            mine, theirs = pool.map(peak, [name] * 2, [ours, pytorch])
            print(f"{name:15}{mine:10.0f}{theirs:10.0f}{mine / theirs:7.2f} times", flush=True)


if __name__ == "__main__":
    main()
