"""Time and peak memory of gradcheck, checkpoints, fit and the command line, as the job grows.

    python -m benchmarks.tools [JOB ...]

Each job runs at a small size, a large one, and ten times that. The time is the median of three runs
after a first. The memory is what one more run allocates at its peak, as `tracemalloc` sees it:
NumPy's arrays and Python's objects, but not PyTorch's tensors or a mapped file.
"""

import contextlib
import io
import statistics
import sys
import tempfile
import timeit
import tracemalloc
from pathlib import Path

import numpy as np

import tinygrad_lite as tg
from tinygrad_lite import cli, nn, optim

rng = np.random.default_rng(0)


def network(parameters):
    """Three layers, with about this many parameters."""
    width = round((parameters + 676) ** 0.5) - 26
    return nn.MLP([40, width, width, 10])


def gradcheck(parameters):
    model, X, y = network(parameters), rng.normal(size=(32, 40)), rng.integers(10, size=32)
    return lambda: tg.gradcheck(lambda: nn.CrossEntropyLoss()(model(X), y), wrt=model)


def gradcheck_wrong(parameters):
    """One gradient is 0.1% off, and must be named."""
    model, X = network(parameters), rng.normal(size=(32, 40))
    (model(X) ** 2).mean().backward()
    claims = {name: parameter.grad for name, parameter in model.named_parameters()}
    claims["2.weight"] = claims["2.weight"] * 1.001

    def run():
        report = tg.gradcheck(
            lambda: (model(X) ** 2).mean(), wrt=model, grads=claims, raise_exception=False
        )
        assert [mismatch.name for mismatch in report.mismatches] == ["2.weight"]

    return run


def save(parameters):
    model = network(parameters)
    return lambda: tg.save(model, "model.safetensors")


def load(parameters):
    model = network(parameters)
    tg.save(model, "model.safetensors")
    return lambda: tg.load(model, "model.safetensors")


def twin(parameters):
    import torch

    layers = [torch.nn.Linear(x.in_features, x.out_features) for x in network(parameters)[::2]]
    return torch, torch.nn.Sequential(*layers).double()


def torch_save(parameters):
    """Unlike `tg.save`, it does not wait for the disk."""
    torch, model = twin(parameters)
    return lambda: torch.save(model.state_dict(), "model.pt")


def torch_load(parameters):
    torch, model = twin(parameters)
    torch.save(model.state_dict(), "model.pt")
    return lambda: model.load_state_dict(torch.load("model.pt"))


def fit(rows):
    """One epoch, with a fifth as many rows again for validation."""
    model, X, y = network(2000), rng.normal(size=(rows, 40)), rng.integers(10, size=rows)
    parts = model, nn.CrossEntropyLoss(), optim.Adam(model.parameters())
    validation = X[: rows // 5], y[: rows // 5]
    return lambda: tg.fit(*parts, (X, y), batch_size=64, validation=validation, progress=False)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def grad(inputs):
    x = rng.normal(size=inputs)
    return lambda: tg.grad(rosenbrock)(x)


def hvp(inputs):
    x, v = rng.normal(size=(2, inputs))
    return lambda: tg.hvp(rosenbrock, x, v)


def jacobian(outputs):
    t = np.linspace(0, 1, outputs)
    return lambda: tg.jacobian(lambda p: p[0] * np.exp(-p[1] * t) + p[2])(np.ones(3))


def hessian(entries):
    x = rng.normal(size=round(entries**0.5))
    return lambda: tg.hessian(rosenbrock)(x)


def command(lines):
    """`tinygrad-lite explain FILE -o x.svg`, without Python's start."""
    steps = [f"h{n + 1} = tanh(w*h{n} + x)" for n in range(lines)]
    Path("net.txt").write_text("\n".join(["x = 0.5", "w = 0.9", "h0 = 0.1", *steps]))

    def run():
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
            assert not cli.main(["explain", "net.txt", "-o", "net.svg"])

    return run


JOBS = [  # with the unit of size, the small size and the large one
    (gradcheck, "parameters", 500, 100_000),
    (gradcheck_wrong, "parameters", 500, 100_000),
    (save, "parameters", 500, 1_000_000),
    (torch_save, "parameters", 500, 1_000_000),
    (load, "parameters", 500, 1_000_000),
    (torch_load, "parameters", 500, 1_000_000),
    (fit, "rows", 200, 20_000),
    (grad, "inputs", 10, 100_000),
    (hvp, "inputs", 10, 100_000),
    (jacobian, "outputs", 10, 100_000),
    (hessian, "entries", 100, 100_000),
    (command, "lines", 5, 300),
]


def measure(run):
    run()
    seconds = statistics.median(timeit.repeat(run, "gc.enable()", number=1, repeat=3))
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main(chosen):
    for job, unit, small, large in JOBS:
        for size in (small, large, 10 * large) if not chosen or job.__name__ in chosen else ():
            seconds, peak = measure(job(size))
            memory = "" if job.__name__.startswith("torch") else f"{peak / 1e6:9.2f} MB"
            print(f"{job.__name__:<16}{size:>11,} {unit:<11}{seconds * 1e3:9.2f} ms{memory}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(sys.argv[1:])
