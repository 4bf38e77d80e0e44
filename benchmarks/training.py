"""Time a whole training step beside the peers: `python -m benchmarks.training [WORKLOAD ...]`.

Each engine has a process of its own. They take turns, and the median of the turns is quoted. All
start from the same weights and batches, and must agree on the loss before they are timed.
"""

import argparse
import compileall
import itertools
import math
import multiprocessing
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.engines import ENGINES, OURS, engines_for
from benchmarks.workloads import WORKLOADS

TURN_SECONDS = 0.1
BASELINE = "base-"  # marks one of our engines, taken from another checkout


def as_float(loss):
    return loss.item() if hasattr(loss, "item") else loss.data


def serve(engine, workload, pipe, baseline):
    if engine.startswith(BASELINE):
        sys.path.insert(0, baseline)
    step, batches = ENGINES[engine.removeprefix(BASELINE)](WORKLOADS[workload])
    batches = itertools.cycle(batches)

    def seconds_per_step(count):
        start = time.perf_counter()
        for arguments in itertools.islice(batches, count):
            loss = step(*arguments)
        as_float(loss)
        return (time.perf_counter() - start) / count

    first = seconds_per_step(1)
    third_loss = [as_float(step(*next(batches))) for _ in range(2)][-1]
    count = math.ceil(TURN_SECONDS / seconds_per_step(2))
    pipe.send((first, third_loss, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))
    while pipe.recv():
        count = math.ceil(TURN_SECONDS / seconds_per_step(count // 4 + 1))  # also warms up
        pipe.send(seconds_per_step(count))


def compare(workload, engines, turns, baseline):
    engines += [BASELINE + engine for engine in engines if baseline and engine in OURS]
    context = multiprocessing.get_context("spawn")
    pipes, first, losses, megabytes, processes = {}, {}, {}, {}, []
    for engine in engines:
        pipes[engine], theirs = context.Pipe()
        processes.append(context.Process(target=serve, args=(engine, workload, theirs, baseline)))
        processes[-1].start()
        theirs.close()
        first[engine], losses[engine], megabytes[engine] = pipes[engine].recv()
    times = {engine: [] for engine in engines}
    for _, engine in itertools.product(range(turns), engines):
        time.sleep(0.1)  # lets the last engine's BLAS threads stop spinning
        pipes[engine].send(True)
        times[engine].append(pipes[engine].recv())
    for pipe, process in zip(pipes.values(), processes, strict=True):
        pipe.send(False)
        process.join()

    has_dropout = workload == "cnn"  # each engine draws masks of its own
    if not has_dropout and not math.isclose(
        min(losses.values()), max(losses.values()), rel_tol=1e-3
    ):
        raise SystemExit(f"{workload}: the engines disagree on the loss: {losses}")
    median = {engine: statistics.median(each) for engine, each in times.items()}
    print(f"\n{workload}")
    for engine in engines:
        peers = [peer for peer in engines if peer not in OURS and engine in OURS]
        peers = [p for p in peers if p == BASELINE + engine or not p.startswith(BASELINE)]
        ratios = "  ".join(f"{median[peer] / median[engine]:.2f}x {peer}" for peer in peers)
        saving = median.get("eager", 0) - median[engine]
        if engine.startswith("jit") and saving > 0:
            ratios += f"  pays after {first[engine] / saving:,.0f} steps"
        costs = f"first {first[engine]:6.3f} s {megabytes[engine]:5.0f} MB"
        print(f"  {engine:19}{median[engine] * 1e6:10.1f} us   {costs}   {ratios}")


def compare_imports(turns):
    compileall.compile_dir(Path(__file__).parents[1] / "tinygrad_lite", quiet=1)  # as pip does

    def seconds(module):
        code = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        )
        return float(subprocess.check_output([sys.executable, "-c", code]))

    pairs = [(seconds("numpy"), seconds("tinygrad_lite")) for _ in range(3 * turns)]
    numpy, ours = map(statistics.median, zip(*pairs, strict=True))
    print(f"\nimport: {ours * 1e3:.0f} ms, {ours / numpy:.2f} times NumPy's {numpy * 1e3:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*WORKLOADS, "import"]
    parser.add_argument("workloads", nargs="*", default=everything, help=", ".join(everything))
    parser.add_argument(
        "--skip", nargs="+", default=[], choices=ENGINES, help="engines to leave out"
    )
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--baseline", metavar="FOLDER", help="another checkout to time as well")
    options = parser.parse_args()
    for name in options.workloads:
        if name == "import":
            compare_imports(options.turns)
        else:
            engines = [e for e in engines_for(name, WORKLOADS[name]) if e not in options.skip]
            compare(name, engines, options.turns, options.baseline)


if __name__ == "__main__":
    main()
