"""Averages, spreads, quantiles and correlations."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Axis, as_operand, implements, unwrapped
from tinygrad_lite.ops.arithmetic import as_float
from tinygrad_lite.ops.indexing import index, sliced
from tinygrad_lite.ops.logic import require, unknown
from tinygrad_lite.ops.norms import euclidean
from tinygrad_lite.ops.reductions import count, float_only, over_last_axis, prepared, reduced_axes
from tinygrad_lite.ops.shapes import reshaped
from tinygrad_lite.ops.sorting import sort


def _deviations(a: Array, axis: Axis, ddof: float) -> tuple[Array, float]:
    """The distances from the mean, and their degrees of freedom."""
    return a - a.mean(axis, keepdims=True), float(max(count(a, axis) - ddof, 0))


def _var(a: Array, axis: Axis, ddof: float, keepdims: bool) -> Array:
    deviations, freedom = _deviations(a, axis, ddof)
    return (deviations**2).sum(axis, keepdims=keepdims) / freedom


def _std(a: Array, axis: Axis, ddof: float, keepdims: bool) -> Array:
    """A norm, because sqrt(var) has an infinite slope at constant data, and overflows sooner."""
    axes = reduced_axes(a, axis)
    # The mean of equal numbers may round to another number. Measured from the first, it is just 0.
    first = sliced(a, tuple(slice(1 if at in axes else None) for at in range(a.ndim)))
    deviations, freedom = _deviations(a - first, axis, ddof)
    if not freedom:
        return euclidean(deviations, axis=axis, keepdims=keepdims) / 0.0
    return euclidean(deviations / math.sqrt(freedom), axis=axis, keepdims=keepdims)


def _nan_deviations(a: Array, axis: Axis, ddof: float) -> tuple[Array, Array]:
    """The distances from the mean, or 0 for a NaN, and their degrees of freedom."""
    present = a == a
    counts = present.sum(axis, keepdims=True).astype(a.dtype)
    if a.size:  # as in `std`, equal numbers must come out as just 0
        a = a - unwrapped(np.nanmax(a, axis, keepdims=True))
    mean = np.where(present, a, 0).sum(axis, keepdims=True) / counts
    return np.where(present, a - mean, 0), np.where(counts > ddof, counts - ddof, np.nan)


def _nanvar(a: Array, axis: Axis, ddof: float, keepdims: bool) -> Array:
    deviations, freedom = _nan_deviations(a, axis, ddof)
    variances = (deviations**2).sum(axis, keepdims=True) / freedom
    return variances.sum(axis, keepdims=keepdims)  # which only drops the axes of length 1


def _nanstd(a: Array, axis: Axis, ddof: float, keepdims: bool) -> Array:
    if not a.size:  # the norm of no numbers is 0, but their spread is NaN
        return _nanvar(a, axis, ddof, keepdims)
    deviations, freedom = _nan_deviations(a, axis, ddof)
    return euclidean(deviations / np.sqrt(freedom), axis=axis, keepdims=keepdims)


def _spread(
    name: str, measure: Callable[..., Array], a: Array, axis: Axis = None, dtype: Any = None,
    out: None = None, ddof: float = 0, keepdims: bool = False,
) -> Any:  # fmt: skip
    return measure(as_float(prepared(a, float_only(dtype, name), out), name), axis, ddof, keepdims)


implements(np.var)(partial(_spread, "var", _var))
implements(np.std)(partial(_spread, "std", _std))
implements(np.nanvar)(partial(_spread, "nanvar", _nanvar))
implements(np.nanstd)(partial(_spread, "nanstd", _nanstd))


@implements(np.average)
def _average(
    a: Array, axis: Axis = None, weights: Array = None, returned: bool = False,
    *, keepdims: bool = False,
) -> Any:  # fmt: skip
    a = as_float(a, "average")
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
    last = sliced(ordered, (..., -1))
    return np.where(last != last, last, result)


@implements(np.median)
def _median(
    a: Array, axis: Axis = None, out: None = None, overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:  # fmt: skip
    def middle(rows: Array) -> Array:
        ordered, n = sort(rows), rows.shape[-1]
        centre = sliced(ordered, (..., slice((n - 1) // 2, n // 2 + 1)))
        return _unless_nan(centre.mean(-1), ordered)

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
    return _quantile(a, as_operand(q, "percentile") / 100, axis, keepdims=keepdims)


implements(np.nansum)(lambda a, *args, **options: a.sum(*args, **options, where=a == a))
implements(np.nanmean)(lambda a, *args, **options: a.mean(*args, **options, where=a == a))


def _variables(m: Array, y: Array, rowvar: bool, dtype: Any, where: str) -> Array:
    """One row for each variable of `m`, then of `y`."""
    parts = [as_operand(part, where) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        shapes = " and ".join(str(part.shape) for part in parts)
        raise ValueError(f"{where} takes vectors or matrices, not {shapes}. Reshape the data.")
    rows = [part if rowvar or part.ndim < 2 else part.T for part in parts]
    if len(parts) == 2 and parts[1].shape[:1] == (1,):
        rows[1] = parts[1]  # to NumPy, a `y` of one row is one variable whatever `rowvar` says
    return np.vstack(rows).astype(float_only(dtype, where) or np.float64)


def _observation_weights(weights: Array, name: str, x: Array) -> Array:
    weights = as_operand(weights, "cov").astype(np.float64)
    if weights.shape != x.shape[1:]:
        raise ValueError(
            f"cov: {name} has shape {weights.shape}. Give one weight for each of the "
            f"{x.shape[1]} observations."
        )
    require(~(weights < 0), complaint=lambda: f"cov: {name} cannot be negative")
    return weights


@implements(np.cov)
def _cov(
    m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None,
    fweights: Array = None, aweights: Array = None, *, dtype: Any = None,
) -> Any:  # fmt: skip
    x = _variables(m, y, rowvar, dtype, "cov")
    counts = importance = np.ones(x.shape[1], x.dtype)
    if fweights is not None:
        counts = _observation_weights(fweights, "fweights", x)
        require(counts % 1 == 0, complaint=lambda: "cov: fweights are whole counts; see aweights=")
    if aweights is not None:
        importance = _observation_weights(aweights, "aweights", x)
    weights = counts * importance
    deviations = (x - _average(x, 1, weights, keepdims=True)).astype(x.dtype)
    lost = int(not bias) if ddof is None else ddof
    freedom = weights.sum() - lost * (weights @ importance) / weights.sum()
    return (deviations @ (deviations * weights).T / np.maximum(freedom, 0)).squeeze()


@implements(np.corrcoef)
def _corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    x = _variables(x, y, rowvar, dtype, "corrcoef")
    # A variable that never varies has no correlation, though rounding may give it one.
    x = x + unknown(x, (x == x[:, :1]).all(1, keepdims=True), order=1)
    covariances = np.atleast_2d(_cov(x, dtype=x.dtype))
    spreads = np.sqrt(covariances.diagonal())
    ratios = (covariances / spreads[:, None] / spreads).squeeze()
    # Only the rounding is clipped. Clipping the Value would flatten its curvature at ±1.
    numbers = unwrapped(ratios)
    return ratios - (numbers - np.clip(numbers, -1, 1))
