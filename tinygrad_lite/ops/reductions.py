"""Sums, means and extremes along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_lite.core.primitive import Rule
from tinygrad_lite.ops.arithmetic import scale
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.shapes import broadcast_to
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import implements

Axis = int | tuple[int, ...] | None

AXIS_REMEDY = "Give an axis that the input has, and that is not empty."


def reduced_axes(x: Array, axis: Axis) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def with_axes_kept(reduced: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """A reduction's result or gradient, shaped so that it broadcasts against the input `x`."""
    if keepdims or not reduced.shape:
        return reduced
    gone = reduced_axes(x, axis)
    return reduced.reshape([1 if at in gone else length for at, length in enumerate(x.shape)])


def count(x: Array, axis: Axis) -> int:
    """How many elements go into each result."""
    return x.size if axis is None else math.prod(x.shape[at] for at in reduced_axes(x, axis))


def _sum_rule(grad: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return broadcast_to(with_axes_kept(grad, x, axis, keepdims), shape=x.shape)


def _mean(x: Array, axis: Axis, keepdims: bool) -> Array:
    if x.dtype.kind != "f" or x.dtype.itemsize < 4:
        x = x.astype(np.float64 if x.dtype.kind != "f" else np.float32)  # the sum could overflow
    return x.sum(axis=axis, keepdims=keepdims) / count(x, axis)


def _mean_rule(grad: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return _sum_rule(grad / count(x, axis), out, x, axis, keepdims)


def _extreme_rule(grad: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """The elements that tie for the extreme share its gradient evenly."""
    winners = ((x == with_axes_kept(out, x, axis, keepdims)) | (x != x)).astype(grad.dtype)
    each = with_axes_kept(grad, x, axis, keepdims) / winners.sum(axis=axis, keepdims=True)
    return scale(each, winners)


def _reduction(
    name: str, forward: Callable[..., Array], rule: Rule | None = None, **traits: Any
) -> Callable[..., Any]:
    op = declare(name, forward, rule, remedy=AXIS_REMEDY, **traits)

    def reduce(a: Array, axis: Axis = None, *, keepdims: bool = False, dtype: Any = None) -> Any:
        return op(a if dtype is None else a.astype(dtype), axis=axis, keepdims=keepdims)

    return reduce


implements(np.sum)(_reduction("sum", np.add.reduce, _sum_rule))
implements(np.mean)(_reduction("mean", _mean, _mean_rule, fused=True))
implements(np.max, np.amax)(_reduction("max", np.maximum.reduce, _extreme_rule))
implements(np.min, np.amin)(_reduction("min", np.minimum.reduce, _extreme_rule))
implements(np.all)(_reduction("all", np.logical_and.reduce))
implements(np.any)(_reduction("any", np.logical_or.reduce))
implements(np.argmax)(_reduction("argmax", np.argmax))
implements(np.argmin)(_reduction("argmin", np.argmin))
implements(np.count_nonzero)(
    _reduction("count_nonzero", lambda x, **how: np.sum(x != 0, **how), fused=True)
)
