"""Many more random programs than the tests run: `python -m tests.stress FIRST_SEED COUNT`.

Each is checked against the oracle, then compiled and compared with eager. Memory and the time for
one program are capped, so a runaway is a failure like any other. Needs a Unix system.
"""

import argparse
import functools
import resource
import signal
import sys
import traceback

import tinygrad_lite as tg
from tests.compiler.test_programs import check_compiles
from tests.programs import check_derivatives, random_program

MAX_BYTES, MAX_SECONDS = 8 * 2**30, 60


def too_slow(*ignored):
    raise TimeoutError(f"one program took over {MAX_SECONDS} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--backend", default="numpy", choices=["numpy", "numba"])
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    signal.signal(signal.SIGVTALRM, too_slow)

    failures = []
    for seed in range(options.first, options.first + options.count):
        signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SECONDS)
        try:
            program = random_program(seed)
            check_derivatives(program)
            check_compiles(program, functools.partial(tg.jit, backend=options.backend))
        except Exception:
            failures.append(seed)
            print(f"seed {seed}: {traceback.format_exc(limit=-2)}")
    print(f"{options.count - len(failures)} agreed; failing seeds: {failures}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
