"""What each shortcut in the engine is worth: `python -m benchmarks.shortcuts`.

Each is replaced by the plain code that it stands for, and a job is timed with and without it.
"""

import itertools
import statistics
import timeit
from unittest import mock

import numpy as np

import tinygrad_lite as tg
from benchmarks.engines import ours
from benchmarks.workloads import WORKLOADS
from tinygrad_lite.core import Primitive
from tinygrad_lite.core.dispatch import IMPLEMENTATIONS
from tinygrad_lite.ops.registry import PRIMITIVES


def step(workload):
    run, batches = ours(WORKLOADS[workload])
    batches = itertools.cycle(batches)
    return workload, lambda: run(*next(batches))


def replaced(name, plain):
    return mock.patch(f"tinygrad_lite.{name}", plain)


def main():
    general = {op.ufunc: op for op in PRIMITIVES.values() if op.ufunc}
    linear, small, x = PRIMITIVES["linear"], step("2-16-16-2-sgd"), tg.Value(np.ones(8))
    scalars, table, rows = list(x), tg.Value(np.ones((500, 64))), np.arange(1000) % 500
    short = tg.Value(np.ones((2000, 4)))
    filters = tg.Value(np.ones((32, 400), np.float32))
    windows = tg.Value(np.ones((400, 4096), np.float32), requires_grad=False)
    shortcuts = {
        "Primitive.binary": (mock.patch.dict(IMPLEMENTATIONS, general), step("apple")),
        "Primitive.unary": (
            mock.patch.object(Primitive, "unary", Primitive.__call__),
            ("relu of a scalar", scalars[0].relu),
        ),
        "_is_large": (
            replaced("ops.activations._is_large", lambda x: False),
            ("sigmoid and relu of 32,000", lambda: table.sigmoid().relu()),
        ),
        "ops/rows.py": (
            replaced("ops.rows._MANY", np.inf),
            ("softmax of 2,000 rows of 4", lambda: short.softmax()),
        ),
        "_at_least": (
            replaced("ops.activations._at_least", np.maximum),
            ("relu of a scalar", scalars[0].relu),
        ),
        "times_transposed": (
            replaced("ops.products.times_transposed", lambda a, b: a @ b.mT),
            ("gradient of 32×400 @ 400×4096", lambda: (filters @ windows).sum().backward()),
        ),
        "_bias_rule": (
            mock.patch.object(linear, "rules", (*linear.rules[:2], lambda grad, *_: grad)),
            small,
        ),
        "_plain_softmax": (replaced("ops.entropy._plain_softmax", lambda *_: None), small),
        "all_index": (replaced("nn.classification.all_index", lambda *_: False), small),
        "step_as_one": (
            replaced("optim.base.step_as_one", lambda *_: False),
            step("2-16-16-2-adam"),
        ),
        "_add_at": (
            replaced("ops.indexing._add_at", np.add.at),
            ("gradient of 1,000 rows of 64", lambda: table[rows].sum().backward()),
        ),
        "_broadcast": (
            mock.patch.object(PRIMITIVES["broadcast_to"], "forward", np.broadcast_to),
            ("gradient of a small sum", lambda: x.sum().backward()),
        ),
        "_stack": (
            mock.patch.object(PRIMITIVES["stack"], "forward", lambda *x, axis: np.stack(x, axis)),
            ("stack of 8 scalars", lambda: np.stack(scalars)),
        ),
    }
    for name, (without, (job, run)) in shortcuts.items():
        ratios = []
        for _ in range(100):
            quick = timeit.timeit(run, number=30)
            with without:
                ratios.append(timeit.timeit(run, number=30) / quick)
        print(f"{name:18}{statistics.median(ratios):6.2f}x on {job}")


if __name__ == "__main__":
    main()
