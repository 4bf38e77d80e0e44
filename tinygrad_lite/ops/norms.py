"""Norms of vectors and matrices."""

from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Axis, implements
from tinygrad_lite.ops.arithmetic import as_float
from tinygrad_lite.ops.elementary import direction
from tinygrad_lite.ops.masking import along_axis
from tinygrad_lite.ops.reductions import AXIS_REMEDY, reduced_axes, sum_op, with_axes_kept
from tinygrad_lite.ops.registry import declare


def _euclidean(x: Array, axis: Axis, keepdims: bool) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        squares = (x * x).sum(axis, keepdims=keepdims)
    limits = np.finfo(squares.dtype)
    if ((squares > limits.tiny / limits.eps) & (squares < np.inf)).all():
        return np.sqrt(squares)
    # A square has overflowed or underflowed, though the norm may not.
    unit = _largest_magnitude(x, axis)
    norms = unit * np.sqrt(np.square(x / unit).sum(axis, keepdims=True))
    return norms.sum(axis, keepdims=keepdims)  # which only drops the axes of length 1


def _largest_magnitude(x: Array, axis: Axis) -> Array:
    largest = np.abs(x).max(axis, keepdims=True, initial=0)
    return np.where((largest > 0) & (largest < np.inf), largest, 1)


# A scale that brings `x` near 1. It has no rule: a norm is the same in any unit.
_unit = declare("unit", _largest_magnitude)


def _euclidean_rule(grad: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    grad, out = (with_axes_kept(reduced, x, axis, keepdims) for reduced in (grad, out))
    return direction(x, out) * grad


euclidean = declare(
    "norm", _euclidean, _euclidean_rule, masking=along_axis, squared=sum_op, remedy=AXIS_REMEDY
)


@implements(np.linalg.vector_norm)
def _vector_norm(x: Array, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = as_float(x, "norm")
    if isinstance(ord, str):
        raise ValueError(f"norm: ord={ord!r} is for matrices; a vector's is a number")
    ord = float(ord)  # which refuses a tracked one: it would get no gradient
    if ord == 2:
        return euclidean(x, axis=axis, keepdims=keepdims)
    if ord == 0:
        return np.where(x == x, abs(np.sign(x)), 1).sum(axis, keepdims=keepdims)
    if ord == 1:
        return abs(x).sum(axis, keepdims=keepdims)
    if abs(ord) == np.inf:
        return (abs(x).max if ord > 0 else abs(x).min)(axis, keepdims=keepdims)
    unit = _unit(x, axis=axis)
    powers = (abs(x / unit) ** ord).sum(axis, keepdims=True)
    # At the zero vector the root is infinitely steep, so the 2-norm lends its corner.
    norms = np.where(
        powers == 0, euclidean(x, axis=axis, keepdims=True), unit * powers ** (1 / ord)
    )
    return norms.sum(axis, keepdims=keepdims)


@implements(np.linalg.norm)
def _norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    x = as_float(x, "norm")
    axes = reduced_axes(x, axis)
    if ord is None or (ord == "fro" and len(axes) == 2):
        return euclidean(x, axis=axis, keepdims=keepdims)
    if len(axes) == 1:
        return _vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or ord not in ("nuc", 2, -2, 1, -1, np.inf, -np.inf):
        raise ValueError(
            f"norm: ord={ord!r} has no meaning over axes {axes} of shape {x.shape}. Give one axis "
            "for a vector norm, or two with ord 'fro', 'nuc', ±1, ±2 or ±inf."
        )
    matrices = np.moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = np.linalg.svdvals(matrices)
    else:
        sizes = abs(matrices).sum(-2 if abs(ord) == 1 else -1)
    result = sizes.sum(-1) if ord == "nuc" else sizes.max(-1) if ord > 0 else sizes.min(-1)
    return np.expand_dims(result, axes) if keepdims else result


implements(np.linalg.matrix_norm)(
    lambda x, *, keepdims=False, ord="fro": _norm(x, ord, (-2, -1), keepdims)
)
