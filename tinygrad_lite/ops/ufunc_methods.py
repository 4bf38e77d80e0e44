"""Spellings such as `np.add.reduce` and `np.subtract.outer`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, as_operand, implements
from tinygrad_lite.core.dispatch import IMPLEMENTATIONS
from tinygrad_lite.ops import arithmetic, choices, elementary, logic  # noqa: F401


def _from_first_axis(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda array, axis=0, **options: function(array, axis, **options)


def _outer(ufunc: np.ufunc) -> Callable[..., Any]:
    def every_pair(a: Array, b: Array) -> Any:
        a, b = as_operand(a, ufunc.__name__), as_operand(b, ufunc.__name__)
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)

    return every_pair


for _method, _function in {
    np.add.reduce: np.sum,
    np.multiply.reduce: np.prod,
    np.maximum.reduce: np.max,
    np.minimum.reduce: np.min,
    np.add.accumulate: np.cumsum,
    np.multiply.accumulate: np.cumprod,
}.items():
    implements(_method)(_from_first_axis(_function))  # type: ignore[arg-type]

# The modules imported above have put their ufuncs in the table by now.
for _ufunc in list(IMPLEMENTATIONS):
    if isinstance(_ufunc, np.ufunc) and _ufunc.nin == 2 and _ufunc.signature is None:
        implements(_ufunc.outer)(_outer(_ufunc))
