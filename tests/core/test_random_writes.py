"""Random programs with writes, views and aliases give NumPy's numbers, or are refused.

`python -m tests.core.test_random_writes 5000` runs more of them, and counts the refusals.
"""

import collections
import random
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_lite as tg

X = np.random.default_rng(0).uniform(-1, 1, 12)
DIRECTION = np.random.default_rng(1).uniform(-1, 1, 12)
REFUSALS = {
    "may share memory": "it may share memory with a Value that was written to",
    "'s argument": "it writes to the argument",
    "a broadcast array": "it writes to a reshape of a broadcast array",
}

# A and B stand for any variables, KEY for an index into A, and the lines that NumPy refuses go.
STARTS = [
    "lib.zeros((3, 4))", "lib.ones(12)", "np.zeros_like(x)", "x * 2", "x.copy()",
    "np.sin(x.reshape(3, 4))", "np.cos(x.reshape(4, 3).T)", "x.reshape(2, 3, 2).copy()",
    "lib.array([[x[0], 1, x[1]], [0, x[2], x[3] * x[4]]])", "np.ones((2, 2), like=x)",
]  # fmt: skip
VIEWS = [
    "A", "A[KEY]", "A[KEY]", "A[KEY]", "A[KEY]", "A.T", "A.reshape(-1)", "A.reshape(2, -1)",
    "A.reshape(-1, 2, order='F')", "A.ravel()", "A.ravel('F')", "A[None]", "A.squeeze()",
    "np.flip(A)", "A.swapaxes(0, -1)", "np.array_split(A, 2)[1]", "np.atleast_2d(A)",
    "np.diag(A)", "np.broadcast_to(A, (2, *A.shape))", "list(A)[-1]", "A.conj()",
]  # fmt: skip
COPIES = [
    "A.copy()", "A.flatten()", "np.sin(A)", "A * B", "+A", "np.tile(A, 1)", "A.repeat(1, 0)",
    "np.roll(A, 1, 0)", "np.pad(A, 0)", "lib.array(A)", "np.concatenate([A])", "A.astype(float)",
]  # fmt: skip
SOURCES = [
    "0.5",
    "x[3]",
    "B",
    "B[KEY]",
    "np.sin(B[KEY])",
    "B.sum() / 9",
    "np.cos(A[KEY])",
    "A[::-1]",
]
WRITES = [
    "A[KEY] = U", "A[KEY] = U", "A[KEY] += U", "A[KEY] *= U", "A -= U", "A *= U", "A[0][-1] = U",
    "A.T[-1] -= U", "A[A > 0.1234] = x[5]", "A[A > 0.1234] *= x[6]",
    "A[0], A[-1] = A[-1], A[0]",
]  # fmt: skip
PARTS = [
    "0", "-1", "1", "np.int64(1)", ":", ":", "1:", ":-1", "::2", "::-1", "2:2", "None", "[0, 1]",
    "[1, 1, 0]", "np.array(1)",
]  # fmt: skip


def summary(array):
    """One number that depends on each element in its own way."""
    return np.sum(np.sin(array + np.arange(array.size).reshape(array.shape)))


def random_line(rng, names, name):
    kind = rng.choices(
        [STARTS, VIEWS, COPIES, WRITES, None], [1, 5, 1, 6, 2] if names else [1, 0, 0, 0, 0]
    )[0]
    line = rng.choice(kind) if kind else "total = total + summary(A[KEY])"
    line = line if kind in (WRITES, None) else f"{name} = {line}"
    line = line.replace("U", rng.choice(SOURCES))
    key = ", ".join(rng.choices(PARTS, k=rng.randint(1, 2)))
    pool = names if names and rng.random() > 0.01 else ["x"]
    return line.replace("KEY", key).replace("A", rng.choice(pool)).replace("B", rng.choice(pool))


def random_program(seed, for_jit, length=16):
    rng, lines, names = random.Random(seed), ["total = 0.0"], []

    def runs(lines):
        scope = {"np": np, "lib": np, "summary": summary, "x": X.copy()}
        try:
            exec("\n".join(lines), scope)
        except (ValueError, IndexError, TypeError, DeprecationWarning):
            return False
        arrays = [scope[name] for name in scope if name[0] in "xv"]
        return all(array.ndim and np.abs(array).max(initial=0) < 9 for array in arrays)

    while len(lines) <= length:
        line = random_line(rng, names, name := f"v{len(names)}")
        reads_by_mask = "0.1234] *=" in line  # which gives a length that `jit` cannot know
        if not (for_jit and reads_by_mask) and runs([*lines, line]):
            lines.append(line)
            names += [name] * line.startswith(f"{name} = ")
    lines.append(f"return total + {' + '.join(f'summary({name})' for name in names)}")
    return "def f(x):\n" + textwrap.indent("\n".join(lines), "    ")


def function_of(source, lib):
    scope = {"np": np, "lib": lib, "summary": summary, "__name__": "program"}
    exec(source, scope)
    return scope["f"]


def slope(f, direction, step=1e-6):
    return (f(X + step * direction) - f(X - step * direction)) / (2 * step)


def outcome(seed, backend=None):
    source = random_program(seed, for_jit=bool(backend))
    plain, f = function_of(source, np), function_of(source, tg)
    both = tg.value_and_grad(f)
    try:
        value, gradient = both(X)
    except (TypeError, ValueError) as error:
        reasons = [reason for words, reason in REFUSALS.items() if words in str(error)]
        assert reasons, f"{error}\n{source}"
        return f"refused: {reasons[0]}"

    def check(found, expected, tolerance):
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=source)

    check(value, plain(X.copy()), 1e-12)
    check(gradient, [slope(plain, unit) for unit in np.eye(X.size)], 1e-6)
    check(tg.jvp(f, X, DIRECTION), gradient @ DIRECTION, 1e-10)
    check(tg.hvp(f, X, DIRECTION), slope(tg.grad(f), DIRECTION), 1e-5)
    if backend:
        compiled = tg.jit(both, backend=backend)
        compiled(X)
        for found, expected in zip(compiled(-X), both(-X), strict=True):
            check(found, expected, 1e-10)
    return "right"


@pytest.mark.parametrize(
    ("seeds", "backend"),
    [(range(100), None), (range(100, 120), "numpy"), (range(120, 122), "numba")],
)
def test_a_random_program_matches_numpy_and_finite_differences_or_is_refused(seeds, backend):
    if backend == "numba":
        pytest.importorskip("numba")
    outcomes = [outcome(seed, backend) for seed in seeds]
    assert outcomes.count("right") >= len(outcomes) / 2


if __name__ == "__main__":
    seeds, backend = range(int(sys.argv[1])), (*sys.argv[2:], None)[0]
    print(collections.Counter(outcome(seed, backend) for seed in seeds))
