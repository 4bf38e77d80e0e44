"""`check=True`: run the function eagerly without keeping its effects, and compare."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import JitError, Program
from tinygrad_lite.core import unwrapped
from tinygrad_lite.journal import Journal
from tinygrad_lite.ops.random import generator
from tinygrad_lite.trees import flatten


def rounding_of(program: Program) -> float:
    """The epsilon of the shortest float type in it."""
    dtypes = {np.dtype(float), *(node.dtype for node in program.inputs() + program.instructions)}
    return max(float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind == "f")


def _outcome(result: Any, journal: Journal) -> list[tuple[str, Any]]:
    found = [(f"result {at}", unwrapped(leaf)) for at, leaf in enumerate(flatten(result)[0])]
    for owner, attribute, _ in journal.entries.values():
        label = getattr(owner, "name", None) or f"a {type(owner).__name__}"
        found.append((f"{attribute.strip('_')} of {label}", getattr(owner, attribute)))
    return found


def run_checked(
    eager: Callable[[], Any], compiled: Callable[[], Any], epsilon: Callable[[], float]
) -> Any:
    journal, draws = Journal(), generator().bit_generator.state
    try:
        with journal:
            expected = _outcome(eager(), journal)
    finally:
        journal.undo()
        generator().bit_generator.state = draws
    result = compiled()
    found = _outcome(result, journal)

    # A gradient that should cancel to 0 is all rounding, so the largest numbers set a floor.
    floor = max(_largest(item) for _, item in [("", 0.0), *expected])
    for (label, wanted), (_, got) in zip(expected, found, strict=False):
        if len(expected) != len(found) or not _close(got, wanted, floor, epsilon()):
            journal.undo()
            raise JitError(
                f"jit: {label} is {got} compiled, but {wanted} run eagerly. The function may read "
                "state that jit cannot see. Pass that in as an argument."
            )
    return result


def _largest(item: Any) -> float:
    if not isinstance(item, (np.ndarray, np.floating)):
        return 0.0
    return float(np.max(np.abs(item * 1.0), initial=0, where=np.isfinite(item)))


def _close(got: Any, wanted: Any, floor: float, eps: float) -> bool:
    got, wanted = np.asarray(got), np.asarray(wanted)
    if got.shape != wanted.shape or got.dtype != wanted.dtype or wanted.dtype.kind != "f":
        return got.dtype == wanted.dtype and np.array_equal(got, wanted)
    eps = max(eps, float(np.finfo(wanted.dtype).eps))
    tolerance = eps**0.5 * _largest(wanted) + 4 * eps * floor
    return bool(np.allclose(got, wanted, rtol=0, atol=tolerance, equal_nan=True))
