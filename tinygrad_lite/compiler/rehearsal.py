"""`check=True`: run the function eagerly without keeping its effects, and compare."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import JitError
from tinygrad_lite.core.mode import Observer, using
from tinygrad_lite.core.value import Value, next_serial
from tinygrad_lite.ops.random import generator
from tinygrad_lite.trees import flatten


class Rehearsal(Observer):
    """An eager run whose writes to lasting state are noted, and undone at the end."""

    def __init__(self) -> None:
        self.start = next_serial()
        self.before: dict[tuple[int, str], tuple[Any, str, Any]] = {}

    def write(self, owner: Any, attribute: str, new: Any) -> None:
        if getattr(owner, "_serial", 0) < self.start:
            self.before.setdefault(
                (id(owner), attribute), (owner, attribute, getattr(owner, attribute))
            )
        setattr(owner, attribute, new)

    def outcome(self, result: Any) -> list[tuple[str, Any]]:
        found = [(f"result {at}", leaf) for at, leaf in enumerate(flatten(result)[0])]
        for owner, attribute, _ in self.before.values():
            label = getattr(owner, "name", None) or f"a {type(owner).__name__}"
            found.append((f"{attribute.strip('_')} of {label}", getattr(owner, attribute)))
        return [(label, item._array if isinstance(item, Value) else item) for label, item in found]

    def undo(self) -> None:
        for owner, attribute, held in self.before.values():
            setattr(owner, attribute, held)


def run_checked(eager: Callable[[], Any], compiled: Callable[[], Any]) -> Any:
    rehearsal, draws = Rehearsal(), generator().bit_generator.state
    try:
        with using(observer=rehearsal):
            expected = rehearsal.outcome(eager())
    finally:
        rehearsal.undo()
        generator().bit_generator.state = draws
    result = compiled()
    found = rehearsal.outcome(result)

    # A gradient that should cancel to 0 is all rounding, so the largest numbers set a floor.
    floor = max(_largest(item) for _, item in [("", 0.0), *expected])
    for (label, wanted), (_, got) in zip(expected, found, strict=False):
        if len(expected) != len(found) or not _close(got, wanted, floor):
            rehearsal.undo()
            raise JitError(
                f"jit: {label} is {got} compiled, but {wanted} run eagerly. The function may read "
                "something that jit cannot see, such as a clock or a file. Pass that in."
            )
    return result


def _largest(item: Any) -> float:
    if not isinstance(item, (np.ndarray, np.floating)):
        return 0.0
    return float(np.max(np.abs(item * 1.0), initial=0, where=np.isfinite(item)))


def _close(got: Any, wanted: Any, floor: float) -> bool:
    got, wanted = np.asarray(got), np.asarray(wanted)
    if got.shape != wanted.shape or got.dtype != wanted.dtype or wanted.dtype.kind != "f":
        return got.dtype == wanted.dtype and np.array_equal(got, wanted)
    eps = float(np.finfo(wanted.dtype).eps)
    tolerance = eps**0.5 * _largest(wanted) + 4 * eps * floor
    return bool(np.allclose(got, wanted, rtol=0, atol=tolerance, equal_nan=True))
