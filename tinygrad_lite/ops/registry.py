"""Declaring the built-in primitives. The tests walk `PRIMITIVES`, so none goes unchecked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core.primitive import Primitive, Rule
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import implements

PRIMITIVES: dict[str, Primitive] = {}

BROADCASTING = (
    "Shapes are matched from the last axis, and each pair must be equal or hold a 1: "
    "reshape one input, for example with v[:, None]."
)


def declare(
    name: str, forward: Callable[..., Array], *rules: Rule | None, **traits: Any
) -> Primitive:
    """A built-in primitive. `Primitive` lists the traits."""
    assert name not in PRIMITIVES, f"{name} is declared twice"
    if traits.get("elementwise"):
        traits.setdefault("remedy", BROADCASTING)
    PRIMITIVES[name] = Primitive(name, forward, *rules, **traits)
    return PRIMITIVES[name]


def elementwise(
    ufunc: np.ufunc, *rules: Rule | None, forward: Callable[..., Array] | None = None, **traits: Any
) -> Primitive:
    """The primitive behind a NumPy ufunc. Without rules, its result is a constant.

    Give Python's operator as `forward` where there is one: on scalars it is ten times as fast.
    """
    op = declare(ufunc.__name__, forward or ufunc, *rules, elementwise=True, **traits)
    return implements(ufunc)(op)
