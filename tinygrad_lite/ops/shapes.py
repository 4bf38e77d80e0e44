"""Primitives that rearrange elements without changing them."""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tinygrad_lite.ops.registry import declare
from tinygrad_lite.protocol.convert import Array, as_operand
from tinygrad_lite.protocol.dispatch import implements


def as_shape(shape: Any) -> tuple[int, ...]:
    """A tuple of ints, which unlike the caller's list or array cannot change later."""
    lengths = shape if isinstance(shape, (tuple, list)) or np.ndim(shape) else (shape,)
    return tuple(map(operator.index, lengths))


reshape = declare(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda grad, out, x, shape: grad.reshape(x.shape),
    remedy="The new shape must hold the same number of elements; one length may be -1.",
)


@implements(np.reshape)
def _reshape(a: Array, shape: Any, order: str = "C") -> Any:
    if order == "F":
        return reshape(a.T, shape=as_shape(shape)[::-1]).T
    if order != "C":
        raise TypeError(f"reshape: order={order!r} is not supported; use 'C' or 'F'")
    return reshape(a, shape=as_shape(shape))


transpose = declare(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda grad, out, x, axes: grad.transpose(tuple(map(axes.index, range(len(axes))))),
    remedy="List every axis once, in the new order.",
)


@implements(np.transpose)
def _transpose(a: Array, axes: Any = None) -> Any:
    if axes is None:
        return transpose(a, axes=tuple(reversed(range(a.ndim))))
    return transpose(a, axes=normalize_axis_tuple(axes, a.ndim, "transpose"))


@implements(np.swapaxes)
def _swapaxes(a: Array, axis1: int, axis2: int) -> Any:
    axes = list(range(a.ndim))
    first, second = (normalize_axis_index(axis, a.ndim, "swapaxes") for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return transpose(a, axes=tuple(axes))


def _broadcast(x: Array, shape: tuple[int, ...]) -> Array:
    if math.prod(shape) > 4096 or np.ndim(x) > len(shape):
        return np.broadcast_to(x, shape)
    return np.full(shape, x)  # filling a small array is quicker than making NumPy's view


broadcast_to = declare(
    "broadcast_to",
    _broadcast,
    lambda grad, out, x, shape: grad,
    remedy="Only axes of length 1 can stretch, and new axes go in front.",
)
implements(np.broadcast_to)(lambda array, shape: broadcast_to(array, shape=as_shape(shape)))


def _along(axis: int, ndim: int, part: int | slice) -> tuple[int | slice, ...]:
    return (*[slice(None)] * (axis % ndim), part)


def _stack_rule(grad: Array, out: Array, *parts: Array, axis: int) -> list[Array]:
    return [grad[_along(axis, grad.ndim, at)] for at in range(len(parts))]


def _stack(*parts: Array, axis: int) -> Array:
    # Python numbers take the dtype of the arrays beside them, as they do in arithmetic.
    dtype = np.result_type(*parts)
    if axis == 0 and not any(type(part) is np.ndarray for part in parts):
        return np.array(parts, dtype)  # ten times as fast on scalars
    return np.stack(parts, axis, dtype=dtype)


stack = declare(
    "stack",
    _stack,
    _stack_rule,
    variadic=True,
    remedy="Reshape the inputs to one shape, or join them with np.concatenate.",
)


@implements(np.stack)
def _stack_arrays(arrays: Iterable[Array], axis: int = 0) -> Any:
    return stack(*arrays, axis=axis)


def _concatenate_rule(grad: Array, out: Array, *parts: Array, axis: int) -> list[Array]:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [grad[_along(axis, grad.ndim, slice(*span))] for span in itertools.pairwise(edges)]


concatenate = declare(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    _concatenate_rule,
    variadic=True,
    remedy="The shapes may differ only along `axis`. To join scalars, use np.stack.",
)


@implements(np.concatenate)
def _concatenate(arrays: Iterable[Array], axis: int | None = 0) -> Any:
    if axis is None:
        return concatenate(
            *(reshape(as_operand(a, "concatenate"), shape=(-1,)) for a in arrays), axis=0
        )
    return concatenate(*arrays, axis=axis)
