"""Time `explain` and `draw` on large graphs: python -m benchmarks.explaining [NODES]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tinygrad_lite as tg
from tinygrad_lite import Value


def ladder(nodes):
    """Each rung doubles the number of paths."""
    x = h = Value(0.5, "x")
    for _ in range(nodes // 3):
        h = 0.6 * h + 0.4 * h
    return h, x


def recurrence(nodes):
    w, h = Value(0.9, "w"), Value(0.5)
    for _ in range(nodes // 3):
        h = (w * h + 0.1).tanh()
    return h, w


def named_recurrence(nodes):
    """An unnamed state with a named result at every turn: the worst case for folding."""
    w, h, total = Value(0.9, "w"), Value(0.5), 0
    for _ in range(nodes // 4):
        h = (w * h).tanh()
        total = total + (h * h).named("error")
    return total, w


def many_leaves(nodes):
    leaves = [Value(number) for number in np.linspace(0, 1, nodes // 3)]
    return sum(leaf.tanh() for leaf in leaves), leaves[0]


def elements(nodes):
    vector = Value(np.linspace(0, 1, nodes // 2), "v")
    return sum(vector), vector


def seconds(job, *args):
    start = time.perf_counter()
    job(*args)
    return time.perf_counter() - start


def main(nodes):
    print(f"2^200 paths, explained and printed: {seconds(explain, *ladder(600)):.3f} s")
    print(f"{nodes:,} nodes, seconds    backward     explain  draw, wrt=        draw")
    for build in (ladder, recurrence, named_recurrence, many_leaves, elements):
        output, wrt = build(nodes)
        times = [
            seconds(output.backward),
            seconds(explain, output, wrt),
            seconds(draw, output, wrt),
            seconds(draw, output, None),
        ]
        print(f"{build.__name__:<22}" + "".join(f"{each:12.2f}" for each in times))


def explain(output, wrt):
    str(tg.explain(output, wrt))


def draw(output, wrt):
    with tempfile.TemporaryDirectory() as folder:
        tg.draw(output, wrt).save(Path(folder, "graph.svg"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
