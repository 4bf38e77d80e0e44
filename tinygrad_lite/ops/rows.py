"""Quicker reductions of plain arrays, for the layouts in which NumPy's own are slow.

NumPy starts a loop for each row, which on short rows costs many times the arithmetic. Anything but
a large plain array gets the usual call, so these serve in rules and in fused operations.
"""

import functools
import math
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Axis, hooks

_MANY = 2048  # elements, below which NumPy is as quick


@functools.lru_cache(maxsize=16)
def ones(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """Shared, so never to be written to. A product with ones is the quickest way to add up."""
    return np.ones(shape, dtype)


def by_columns(x: Array, axis: Axis, longest: int) -> Array:
    """`x`, laid out so that a reduction of its last axis, if that is short, takes whole columns."""
    is_large = type(x) is np.ndarray and x.size >= _MANY and x.flags.c_contiguous
    is_last = is_large and axis in (-1, x.ndim - 1, (x.ndim - 1,))
    if is_last and x.shape[-1] <= longest and x.dtype != np.float16:  # which adds in float32
        return np.moveaxis(np.moveaxis(x, -1, 0).copy(), 0, -1)
    return x


def peak(x: Array, axis: Axis) -> Array:
    """`x.max(axis, keepdims=True)`."""
    return by_columns(x, axis, 32).max(axis=axis, keepdims=True)


def summed(x: Array, axis: Axis, keepdims: bool = True) -> Array:
    """`x.sum(axis)` up to rounding. Over the first axes or a short last one, BLAS adds."""
    if type(x) is np.ndarray and x.size >= _MANY and x.dtype.char in "fd" and x.flags.c_contiguous:
        axes = axis if type(axis) is tuple else (axis,)
        if axes in ((-1,), (x.ndim - 1,)) and (length := x.shape[-1]) <= 128:
            sums = x.reshape(-1, length) @ ones(length, x.dtype)
            return sums.reshape(x.shape[:-1] + (1,) * keepdims)
        if axes == tuple(range(len(axes))) and math.prod(rest := x.shape[len(axes) :]) > 1:
            rows = x.reshape(-1, math.prod(rest))
            return (np.ones(len(rows), x.dtype) @ rows).reshape((1,) * len(axes) * keepdims + rest)
    return x.sum(axis=axis, keepdims=keepdims)


hooks.summed = summed
