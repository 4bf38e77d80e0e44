"""Declaring the built-in primitives. The tests walk `PRIMITIVES`, so none goes unchecked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Primitive, Rule, implements
from tinygrad_lite.ops.masking import entangled, pointwise, zero_nan

PRIMITIVES = {zero_nan.name: zero_nan}

BROADCASTING = (
    "Shapes are matched from the last axis, and each pair must be equal or hold a 1: "
    "reshape one input, for example with v[:, None]."
)


def declare(
    name: str, forward: Callable[..., Array], *rules: Rule | None, **traits: Any
) -> Primitive:
    """A built-in primitive. `Primitive` lists the traits."""
    assert name not in PRIMITIVES, f"{name} is declared twice"
    masking, remedy = (pointwise, BROADCASTING) if traits.get("elementwise") else (entangled, "")
    usual: dict[str, Any] = {"masking": masking, "remedy": remedy}
    PRIMITIVES[name] = Primitive(name, forward, rules, **usual | traits)
    return PRIMITIVES[name]


def elementwise(
    ufunc: np.ufunc, *rules: Rule | None, forward: Callable[..., Array] | None = None, **traits: Any
) -> Primitive:
    """The primitive behind a NumPy ufunc. Without rules, its result is a constant.

    Give Python's operator as `forward` where there is one: on scalars it is ten times as fast.
    """
    op = declare(ufunc.__name__, forward or ufunc, *rules, elementwise=True, ufunc=ufunc, **traits)
    if forward and len(op.differentiable_at) == 2:
        implements(ufunc)(op.binary)
    else:
        implements(ufunc)(op.unary if rules and ufunc.nin == 1 else op)
    return op


def reuse_numpys(*functions: Any) -> None:
    """NumPy's own code for these makes only supported calls, so it runs on Values as it is."""
    for function in functions:
        implements(function)(function.__wrapped__)
