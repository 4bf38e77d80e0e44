"""Changing an array's shape or the order of its axes."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tinygrad_lite.core import Array, Operand, as_operand, implements
from tinygrad_lite.ops.masking import routed, unchanged
from tinygrad_lite.ops.registry import declare, reuse_numpys
from tinygrad_lite.ops.views import exact_view, view

VIEW: dict[str, Any] = {"rearranges": True, "aliases": True, "reads": "shapes"}


def as_shape(shape: Any) -> tuple[int, ...]:
    """A tuple of ints, which unlike the caller's list or array cannot change later."""
    lengths = shape if isinstance(shape, (tuple, list)) or np.ndim(shape) else (shape,)
    return tuple(map(operator.index, lengths))


def hollow(a: Array) -> Array:
    """A plain array shaped like `a` that takes no memory, for asking NumPy about shapes."""
    return np.broadcast_to(np.zeros((), a.dtype), a.shape)


def paired_lengths(a: tuple[int, ...], b: tuple[int, ...]) -> list[tuple[int, int]]:
    """Two shapes side by side, with 1s in front of the shorter."""
    return list(zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True))


def along(axis: int, ndim: int, part: Any) -> tuple[Any, ...]:
    """The index that takes `part` of one axis and all of the others."""
    return (*[slice(None)] * normalize_axis_index(axis, ndim), part)


reshape = declare(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda grad, out, x, shape: grad.reshape(x.shape),
    remedy="The new shape must hold the same number of elements; one length may be -1.",
    masking=routed,
    **VIEW,
)


@implements(np.reshape)
def _reshape(a: Array, shape: Any, order: str = "C") -> Any:
    if order != "C":
        return _reshape(_in_order(a, order), as_shape(shape)[::-1]).T
    shape = as_shape(shape)

    def shares(cells: Array, is_c_ordered: bool) -> bool | None:
        lengths = [cells.size // -(math.prod(shape) or 1) if n < 0 else n for n in shape]
        if math.prod(lengths) != cells.size or sum(n < 0 for n in shape) > 1:
            return False  # the primitive says what is wrong
        if _cuts(cells.shape) <= _cuts(lengths):  # in any layout, an axis can be split
            return True
        return bool(np.may_share_memory(cells.reshape(shape), cells)) if is_c_ordered else None

    return view(reshape, a, shares, shape=shape)


def _cuts(shape: Iterable[int]) -> set[int]:
    return set(itertools.accumulate(shape, operator.mul, initial=1))


def _in_order(a: Array, order: str) -> Array:
    if order not in ("C", "F"):
        hint = ". For PyTorch's flatten(start), use nn.Flatten(start)" * isinstance(order, int)
        raise TypeError(f"reshape: order={order!r} is not supported; use 'C' or 'F'{hint}")
    return a.T if order == "F" else a


@implements(np.ravel)
def _ravel(a: Array, order: str = "C") -> Any:
    def shares(cells: Array, is_c_ordered: bool) -> bool | None:
        return cells.flags.c_contiguous if is_c_ordered else None

    return view(reshape, _in_order(a, order), shares, shape=(-1,))


implements(Operand.flatten)(lambda a, order: reshape(_in_order(a, order), shape=(-1,)))
implements(np.squeeze)(lambda a, axis=None: _reshape(a, hollow(a).squeeze(axis).shape))
implements(np.expand_dims)(lambda a, axis: _reshape(a, np.expand_dims(hollow(a), axis).shape))


def reshaped(a: Array, shape: tuple[int, ...]) -> Array:
    """Reshape inside a composed function, adding no node if there is nothing to do."""
    return a if a.shape == shape else reshape(a, shape=shape)


def flattened(a: Array) -> Array:
    return reshaped(a, (a.size,))


def flat_if_no_axis(a: Array, axis: int | None) -> tuple[Array, int]:
    """To NumPy's functions of one axis, `axis=None` means the flattened array."""
    if axis is None:
        return flattened(a), 0
    return a, normalize_axis_index(axis, a.ndim)


def _at_least(function: Callable[..., Array], *arys: Array) -> Any:
    arrays = [as_operand(a, function.__name__) for a in arys]
    pairs = [(a, function(hollow(a)).shape) for a in arrays]
    results = tuple(a if a.shape == shape else a.reshape(shape) for a, shape in pairs)
    return results[0] if len(results) == 1 else results


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    implements(_function)(partial(_at_least, _function))

transpose = declare(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda grad, out, x, axes: grad.transpose(tuple(map(axes.index, range(len(axes))))),
    remedy="List every axis once, in the new order.",
    masking=routed,
    **VIEW,
)


@implements(np.transpose)
def _transpose(a: Array, axes: Any = None) -> Any:
    if axes is None:
        return view(transpose, a, axes=tuple(reversed(range(a.ndim))))
    return view(transpose, a, axes=normalize_axis_tuple(axes, a.ndim, "transpose"))


@implements(np.swapaxes)
def _swapaxes(a: Array, axis1: int, axis2: int) -> Any:
    axes = list(range(a.ndim))
    first, second = (normalize_axis_index(axis, a.ndim, "swapaxes") for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return view(transpose, a, axes=tuple(axes))


implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: _swapaxes(x, -1, -2))
reuse_numpys(np.moveaxis)


def transposed(a: Array, axes: list[int]) -> Array:
    """Transpose inside a composed function, adding no node if there is nothing to do."""
    return a if axes == list(range(a.ndim)) else transpose(a, axes=tuple(axes))


def _broadcast(x: Array, shape: tuple[int, ...]) -> Array:
    if math.prod(shape) > 4096 or np.ndim(x) > len(shape):
        return np.broadcast_to(x, shape)
    return np.full(shape, x)  # filling a small array is quicker than making NumPy's view


broadcast_to = declare(
    "broadcast_to",
    _broadcast,
    lambda grad, out, x, shape: grad,
    remedy="Only axes of length 1 can stretch, and new axes go in front.",
    masking=unchanged,
    **VIEW,
)


@implements(np.broadcast_to)
def _broadcast_to(array: Array, shape: Any) -> Any:
    result = broadcast_to(array, shape=as_shape(shape))
    return exact_view(result, array, lambda cells: np.broadcast_to(cells, result.shape))


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    arrays = [as_operand(a, "broadcast_arrays") for a in args]
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else _broadcast_to(a, shape) for a in arrays)
