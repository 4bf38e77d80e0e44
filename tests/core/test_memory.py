"""Deep graphs, and when their memory comes back."""

import gc
import subprocess
import sys
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value

MILLION_NODES = """
import gc, weakref
from tinygrad_lite import Value

gc.disable()
x = Value(0.0)
y = x + 1
first = weakref.ref(y.node)
for _ in range(999_999):
    y = y + 1
y.backward()
print(y.item(), x.grad, first() is None)
del y
print(first() is None)
"""


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_million_node_chain_runs_backward_and_is_freed():
    root = Path(tg.__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-c", MILLION_NODES], cwd=root, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["1000000.0", "1.0", "False", "True"]


def test_higher_derivatives_do_not_recurse_either():
    x = Value(3.0)
    y = x * x
    for _ in range(3 * sys.getrecursionlimit()):
        y = y * 1.0
    assert tg.gradients(tg.gradients(y, x), x).item() == 2


@pytest.mark.parametrize(
    "use",
    [
        lambda y, x: None,
        lambda y, x: y.backward(),
        lambda y, x: tg.gradients(y, x).sum().backward(),
        lambda y, x: tg.grad(lambda z: z * y)(1.0),
        lambda y, x: tg.jacobian(lambda z: z * y * np.ones(9))(1.0),
    ],
)
def test_a_graph_lives_while_its_output_does_and_no_longer(no_collector, use):
    x = Value([1.0, 2.0])
    hidden = np.exp(x)
    y = (hidden[::-1] * hidden).sum()
    watched = weakref.ref(hidden.node), weakref.ref(x.node)
    use(y, x)
    del hidden, x
    assert all(ref() is not None for ref in watched)
    del y
    assert all(ref() is None for ref in watched)


def test_untracked_results_keep_no_graph(no_collector):
    hidden = Value([1.0, 2.0]) * 2
    watched = weakref.ref(hidden.node)
    with tg.no_grad():
        results = [hidden * 2]
    results += [hidden > 0, hidden.detach()]
    del hidden
    assert watched() is None


@pytest.mark.parametrize("route", ["backward", "gradients", "grad"])
def test_memory_is_flat_over_repeated_passes(no_collector, route):
    big, x = np.ones(50_000), Value(1.0)

    def f(x):
        return np.exp(x * big).sum()

    run = {
        "backward": lambda: f(x).backward(),
        "gradients": lambda: tg.gradients(f(x), x),
        "grad": lambda: tg.grad(f)(1.0),
    }[route]
    run()
    tracemalloc.start()
    for _ in range(100):
        run()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < big.nbytes


def test_a_function_form_needs_little_more_memory_than_its_graph():
    x, steps = np.ones(10_000), 50

    def f(x):
        for _ in range(steps):
            x = np.sin(x)
        return x.sum()

    gradient = tg.grad(f)
    tracemalloc.start()
    gradient(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.2 * steps * x.nbytes
