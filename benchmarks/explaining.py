"""Time `explain` and `draw` on large graphs: python -m benchmarks.explaining [NODES]"""

import shutil
import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import tinygrad_lite as tg
from tinygrad_lite import Value, nn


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


def one_weight():
    rng, model = np.random.default_rng(0), nn.MLP([784, 128, 10])
    loss = nn.CrossEntropyLoss()(model(rng.normal(size=(64, 784))), rng.integers(10, size=64))
    taken = seconds(
        lambda: str(tg.explain(loss, next(iter(model.parameters()))[5, 300], names=model))
    )
    print(f"One weight of 784-128-10 at batch 64: {taken:.2f} s")


def memory():
    model = nn.MLP([2000] * 21)
    loss = (model(np.ones((8, 2000))) ** 2).mean()
    jobs = {
        "explain": lambda: str(tg.explain(loss, names=model)),
        "modules": lambda: tg.draw(loss, names=model, style="modules"),
        "backward": loss.backward,
    }
    print(f"Peak memory added, with {sum(p.size for p in model.parameters()):,} parameters:")
    for name, job in jobs.items():
        tracemalloc.start()
        job()
        print(f"  {name:<10}{tracemalloc.get_traced_memory()[1] / 1e6:6.0f} MB")
        tracemalloc.stop()


def repaint():
    """From an edit until the frame that shows it is painted, in Chromium."""
    from playwright.sync_api import sync_playwright

    leaves = [Value(number, f"w{at}") for at, number in enumerate(np.linspace(-1, 1, 50))]

    def tree():
        nodes = [(w * w + w).tanh().named("h") for w in leaves]
        while nodes[1:]:
            nodes.append(np.sin(nodes.pop(0) + nodes.pop(0) / 2).named("s"))
        return nodes[0] * 2

    edit = """async number => {
        await new Promise(requestAnimationFrame);
        await new Promise(done => setTimeout(done, 50));
        const start = performance.now();
        leaves[0].box.value = number;
        leaves[0].box.dispatchEvent(new Event("input"));
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
        return performance.now() - start;
    }"""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(tg.draw(tree, leaves[0]).html())
        page.click("#fit")
        times = [page.evaluate(edit, number) for number in np.linspace(0.1, 2, 30)]
        count = page.locator(".node").count()
    print(
        f"An edit of {count} nodes: median {statistics.median(times):.0f} ms, most {max(times):.0f}"
    )


def main(nodes):
    one_weight()
    memory()
    repaint()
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
