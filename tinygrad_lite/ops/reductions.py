"""Sums, means and extremes along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_lite.core import Array, Axis, Rule, as_operand, hooks, implements
from tinygrad_lite.ops.masking import routed, weighted
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.rows import by_columns, summed
from tinygrad_lite.ops.shapes import broadcast_to, reshaped, transposed

AXIS_REMEDY = "Give an axis that the input has, and that is not empty."
_IN_TURN = 7  # NumPy adds up to this many numbers one by one, so a sum by columns rounds alike


def reduced_axes(x: Array, axis: Axis) -> tuple[int, ...]:
    if axis is None or (not x.ndim and axis in (0, -1)):  # NumPy lets a scalar have one axis
        return tuple(range(x.ndim))
    return normalize_axis_tuple(axis, x.ndim)


def with_axes_kept(reduced: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """A reduction's result or gradient, shaped so that it broadcasts against the input `x`."""
    if keepdims or not reduced.shape:
        return reduced
    gone = reduced_axes(x, axis)
    return reduced.reshape([1 if at in gone else length for at, length in enumerate(x.shape)])


def count(x: Array, axis: Axis) -> int:
    """How many elements go into each result."""
    return x.size if axis is None else math.prod(x.shape[at] for at in reduced_axes(x, axis))


def over_last_axis(reduce: Callable[[Array], Array], x: Array, axis: Axis, keepdims: bool) -> Array:
    """Reduce over any axes with a function that only knows how to reduce the last one."""
    gone = reduced_axes(x, axis)
    kept = [at for at in range(x.ndim) if at not in gone]
    rows = reshaped(transposed(x, [*kept, *gone]), (*[x.shape[at] for at in kept], count(x, axis)))
    result = reduce(rows)
    if not keepdims:
        return result
    added = result.shape[: result.ndim - len(kept)]
    return reshaped(result, (*added, *[1 if at in gone else n for at, n in enumerate(x.shape)]))


def prepared(a: Array, dtype: Any, out: None) -> Array:
    """Deal with the two arguments that NumPy puts between `axis` and `keepdims`."""
    if out is not None:
        raise TypeError("out= would cut the result from its graph; assign it to a name instead")
    return a if dtype is None else a.astype(dtype)


def float_only(dtype: Any, where: str) -> Any:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise TypeError(f"{where}: dtype= takes a float type. For integers, cast the result.")
    return dtype


def in_dtype(result: Array, dtype: Any) -> Array:
    """Sums and products widen booleans and short integers, unless `dtype` asks for those."""
    return result if dtype is None or result.dtype == dtype else result.astype(dtype)


def from_first_axis(function: Callable[..., Array]) -> Callable[..., Array]:
    """`np.add.reduce` and its kin are `np.sum` and its kin, but for the default axis."""
    return lambda array, axis=0, **options: hooks.call(function, array, axis, **options)


def _reducer(ufunc: np.ufunc, longest: int) -> Callable[..., Array]:
    def reduce(x: Array, axis: Axis, keepdims: bool, out: Array = None) -> Array:
        return ufunc.reduce(by_columns(x, axis, longest), axis, None, out, keepdims=keepdims)

    return reduce


def _sum_rule(grad: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return broadcast_to(with_axes_kept(grad, x, axis, keepdims), shape=x.shape)


def _mean(x: Array, axis: Axis, keepdims: bool) -> Array:
    if x.dtype == np.float16:  # here and below, the sum could overflow
        return _mean(x.astype(np.float32), axis, keepdims).astype(np.float16)
    if x.dtype.kind != "f":
        x = x.astype(np.float64)
    return by_columns(x, axis, _IN_TURN).sum(axis=axis, keepdims=keepdims) / count(x, axis)


def _mean_rule(grad: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return _sum_rule(grad / count(x, axis), out, x, axis, keepdims)


def _extreme_rule(grad: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """The elements that tie for the extreme share its gradient evenly."""
    winners = ((x == with_axes_kept(out, x, axis, keepdims)) | (x != x)).astype(out.dtype)
    return with_axes_kept(grad, x, axis, keepdims) / summed(winners, axis) * winners


def _nan_extreme_rule(grad: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """The same, but a NaN never wins, so there may be no winner."""
    winners = (x == with_axes_kept(out, x, axis, keepdims)).astype(out.dtype)
    ties = np.maximum(winners.sum(axis, keepdims=True), 1)
    return with_axes_kept(grad, x, axis, keepdims) * (winners / ties)


sum_op = declare(
    "sum",
    _reducer(np.add, _IN_TURN),
    _sum_rule,
    masking=routed,
    reads="shapes",
    reduces=np.add,
    remedy=AXIS_REMEDY,
)
mean_op = declare(
    "mean", _mean, _mean_rule, masking=routed, reads="shapes", fused=True, remedy=AXIS_REMEDY
)


def totalling(ufunc: np.ufunc, reduce: Callable[..., Array]) -> Callable[..., Array]:
    """`np.sum` or `np.prod`, from a function that takes only `axis` and `keepdims`."""

    def total(
        a: Array, axis: Axis = None, dtype: Any = None, out: None = None, keepdims: bool = False,
        initial: Array = None, where: Array = True,
    ) -> Any:  # fmt: skip
        if where is not True:
            a = np.where(where, a, bool(ufunc.identity))  # a boolean takes any dtype beside it
        result = reduce(prepared(a, dtype, out), axis=axis, keepdims=keepdims)
        if initial is not None:
            result = ufunc(result, in_dtype(as_operand(initial, "initial="), dtype or result.dtype))
        return in_dtype(result, dtype)

    return total


_sum = implements(np.sum)(totalling(np.add, sum_op))
implements(np.add.reduce)(from_first_axis(np.sum))


@implements(np.mean)
def _mean_of(
    a: Array, axis: Axis = None, dtype: Any = None, out: None = None, keepdims: bool = False,
    *, where: Array = True,
) -> Any:  # fmt: skip
    if where is True:
        return mean_op(prepared(a, float_only(dtype, "mean"), out), axis=axis, keepdims=keepdims)
    total = _sum(a, axis, float_only(dtype, "mean"), out, keepdims, where=where)
    counts = _sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return total / counts.astype(total.dtype)


def _reduction(name: str, forward: Callable[..., Array], rule: Rule | None = None) -> Any:
    if ufunc := getattr(forward, "__self__", None):
        forward = _reducer(ufunc, 32)
    op = declare(name, forward, rule, masking=weighted, reduces=ufunc, remedy=AXIS_REMEDY)

    def reduce(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Any:
        return op(prepared(a, None, out), axis=axis, keepdims=keepdims)

    return reduce


implements(np.max, np.amax)(_reduction("max", np.maximum.reduce, _extreme_rule))
implements(np.min, np.amin)(_reduction("min", np.minimum.reduce, _extreme_rule))
implements(np.maximum.reduce)(from_first_axis(np.max))
implements(np.minimum.reduce)(from_first_axis(np.min))
implements(np.nanmax)(_reduction("nanmax", np.nanmax, _nan_extreme_rule))
implements(np.nanmin)(_reduction("nanmin", np.nanmin, _nan_extreme_rule))
implements(np.all)(_reduction("all", np.logical_and.reduce))
implements(np.any)(_reduction("any", np.logical_or.reduce))
implements(np.argmax)(_reduction("argmax", np.argmax))
implements(np.argmin)(_reduction("argmin", np.argmin))


@implements(np.count_nonzero)
def _count_nonzero(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return sum_op(a if a.dtype == bool else a != 0, axis=axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Any:
    return a.max(axis, out, keepdims) - a.min(axis, out, keepdims)
