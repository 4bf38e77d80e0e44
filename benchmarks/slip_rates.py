"""How often gradcheck names the slip that was planted, for the cases in mistakes.py.

python -m benchmarks.slip_rates [--verbose]
"""

import argparse
import re
from collections import Counter

import numpy as np

import tinygrad_lite as tg
from benchmarks.mistakes import MISTAKES

SEEDS = 5
# The words that name each kind. Nothing names the kind "other".
WORDS = {
    "sign": "wrong sign",
    "square": "derivative of a square",
    "mean": "taken for a (sum|mean)",
    "variance": "N against N - 1",
    "factor": r"the (factor|division by) \S+ is left out|derivative of a power",
    "transpose": "transposed",
    "broadcast": "broadcast is not summed",
    "overwrite": "overwrite",
    "local": r"local derivative of \w+ is left out",
    "upstream": "incoming gradient",
    "path": "^the path [^:]* is left out$",
    "order": "wrong places",
}


def outcome(mistake, seed):
    rng = np.random.default_rng(seed)
    x, *rest = [rng.normal(size=shape) for shape in mistake.shapes]

    def check(gradient):
        grads = [gradient(x, *rest), *[None] * len(rest)]
        return tg.gradcheck(mistake.forward, x, *rest, grads=grads, raise_exception=False)

    if not check(mistake.right):
        return "false alarm", None
    report = check(mistake.wrong)
    if not report.mismatches:
        return "not detected", None
    slip = report.mismatches[0].slip or ""
    named = {kind for kind, words in WORDS.items() if re.search(words, slip)}
    if mistake.kind in named:
        return "planted cause" + " among others" * (len(named) > 1), slip
    return "another cause" if named else "no cause", slip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="list all but the planted causes")
    is_verbose = parser.parse_args().verbose
    counts = Counter()
    for mistake in MISTAKES:
        results = [outcome(mistake, seed) for seed in range(SEEDS)]
        counts.update((mistake.kind == "other", result) for result, _ in results)
        for result, slip in dict(results).items():
            if is_verbose and result != "planted cause":
                print(f"{result}: {mistake.name} ({mistake.kind}): {slip}")
    for (is_other, result), count in sorted(counts.items()):
        print(f"{'of no known kind' if is_other else 'of a known kind'}: {result}: {count}")


if __name__ == "__main__":
    main()
