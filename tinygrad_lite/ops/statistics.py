"""Averages, spreads and quantiles."""

import math
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Axis, as_operand, implements
from tinygrad_lite.ops.arithmetic import as_float
from tinygrad_lite.ops.indexing import index
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.norms import euclidean
from tinygrad_lite.ops.reductions import count, float_only, over_last_axis, prepared, reduced_axes
from tinygrad_lite.ops.shapes import reshaped
from tinygrad_lite.ops.sorting import sort


def _deviations(a: Array, axis: Axis, ddof: float) -> tuple[Array, float]:
    """The distances from the mean, and their degrees of freedom."""
    return a - a.mean(axis, keepdims=True), float(max(count(a, axis) - ddof, 0))


@implements(np.var)
def _var(
    a: Array, axis: Axis = None, dtype: Any = None, out: None = None, ddof: float = 0,
    keepdims: bool = False,
) -> Any:  # fmt: skip
    deviations, freedom = _deviations(prepared(a, float_only(dtype, "var"), out), axis, ddof)
    return (deviations**2).sum(axis, keepdims=keepdims) / freedom


@implements(np.std)
def _std(
    a: Array, axis: Axis = None, dtype: Any = None, out: None = None, ddof: float = 0,
    keepdims: bool = False,
) -> Any:  # fmt: skip
    # A norm, because sqrt(var) has an infinite slope at constant data, and overflows sooner.
    a = as_float(prepared(a, float_only(dtype, "std"), out), "std")
    axes = reduced_axes(a, axis)
    # The mean of equal numbers may round to another number. Measured from the first, it is just 0.
    first = a[tuple(slice(1 if at in axes else None) for at in range(a.ndim))]
    deviations, freedom = _deviations(a - first, axis, ddof)
    if not freedom:
        return euclidean(deviations, axis=axis, keepdims=keepdims) / 0.0
    return euclidean(deviations / math.sqrt(freedom), axis=axis, keepdims=keepdims)


@implements(np.average)
def _average(
    a: Array, axis: Axis = None, weights: Array = None, returned: bool = False,
    *, keepdims: bool = False,
) -> Any:  # fmt: skip
    a = as_operand(a, "average")
    weights = np.ones_like(a) if weights is None else as_operand(weights, "average")
    if weights.shape != a.shape:
        axes = reduced_axes(a, axis)
        if weights.shape != tuple(a.shape[at] for at in axes):
            raise ValueError(
                f"average: weights of shape {weights.shape} match neither the shape {a.shape} nor "
                f"its axis={axis}. Give one weight for each element, or name the axis they run on."
            )
        layout = [length if at in axes else 1 for at, length in enumerate(a.shape)]
        weights = weights.transpose(np.argsort(axes).tolist()).reshape(layout)
    if weights.dtype != a.dtype:  # or narrow weights would round their sum
        weights = weights.astype(np.result_type(a.dtype, weights.dtype))
    total = weights.sum(axis, keepdims=keepdims)
    require(total != 0, complaint=lambda: "average: the weights sum to zero")
    mean = (a * weights).sum(axis, keepdims=keepdims) / total
    return (mean, np.broadcast_to(total, mean.shape)) if returned else mean


def _unless_nan(result: Array, ordered: Array) -> Array:
    """Sorting puts NaN last, where a quantile would overlook it."""
    last = ordered[..., -1]
    return np.where(last != last, last, result)


@implements(np.median)
def _median(
    a: Array, axis: Axis = None, out: None = None, overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:  # fmt: skip
    def middle(rows: Array) -> Array:
        ordered, n = sort(rows), rows.shape[-1]
        return _unless_nan(ordered[..., (n - 1) // 2 : n // 2 + 1].mean(-1), ordered)

    return over_last_axis(middle, prepared(a, None, out), axis, keepdims)


@implements(np.quantile)
def _quantile(a: Array, q: Array, axis: Axis = None, *, keepdims: bool = False) -> Any:
    a, q = as_float(a, "quantile"), as_float(q, "quantile")
    require((q >= 0) & (q <= 1), complaint=lambda: "quantiles run from 0 to 1, percentiles to 100")

    def between_neighbours(rows: Array) -> Array:
        ordered, last = sort(rows), rows.shape[-1] - 1
        above = np.minimum((q * last).astype(int) + 1, last)
        low, high = (index(np.moveaxis(ordered, -1, 0), at) for at in (above - 1, above))
        fraction = reshaped(q * last - (above - 1), q.shape + (1,) * (rows.ndim - 1))
        return _unless_nan(low + fraction.astype(a.dtype) * (high - low), ordered)

    return over_last_axis(between_neighbours, a, axis, keepdims)


@implements(np.percentile)
def _percentile(a: Array, q: Array, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _quantile(
        a,
        as_operand(q, "percentile") / 100,
        axis,
        keepdims=keepdims,
    )


implements(np.nansum)(lambda a, *args, **options: a.sum(*args, **options, where=a == a))
implements(np.nanmean)(lambda a, *args, **options: a.mean(*args, **options, where=a == a))
