"""New arrays: to fill, from nested lists, or from the shape or the numbers of others."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_lite.core import Array, Operand, Value, as_operand, implements
from tinygrad_lite.core.operand import Numbers
from tinygrad_lite.ops.arithmetic import as_float
from tinygrad_lite.ops.reductions import float_only
from tinygrad_lite.ops.shapes import as_shape, broadcast_to, hollow
from tinygrad_lite.ops.unsupported import call_numpy
from tinygrad_lite.ops.views import in_c_order, own_copy, scopes


def zeros(shape: int | Sequence[int], dtype: DTypeLike | None = None) -> Value:
    """A constant Value of zeros, to fill with `v[i] = u`."""
    return _to_fill(np.zeros, shape, dtype)


def ones(shape: int | Sequence[int], dtype: DTypeLike | None = None) -> Value:
    """A constant Value of ones, to fill with `v[i] = u`."""
    return _to_fill(np.ones, shape, dtype)


def _to_fill(function: Any, shape: Any, dtype: Any = None, *args: Any, **options: Any) -> Value:
    if isinstance(dtype, int):
        raise TypeError("give the shape as one tuple, as in tg.zeros((2, 3))")
    return array(function(shape, dtype, *args, **options))


# NumPy comes here only for a call with `like=v`.
implements(np.zeros, np.empty)(partial(_to_fill, np.zeros))
implements(np.ones)(partial(_to_fill, np.ones))


@implements(np.array)
def array(object: Numbers, dtype: DTypeLike | None = None) -> Value:
    """`np.array` for nested lists that may hold Values. It copies, and keeps their gradients."""
    numbers = as_operand(object, "tg.array")
    if dtype is not None or numbers is object:
        numbers = numbers.astype(numbers.dtype if dtype is None else dtype)
    result = numbers if isinstance(numbers, Value) else Value(numbers, requires_grad=False)
    is_nested = isinstance(object, (list, tuple))
    if is_nested or (type(object) is np.ndarray and object.flags.c_contiguous):
        in_c_order(result)
    return result


implements(Operand.copy)(lambda a: in_c_order(a.astype(a.dtype)))


def _fillable(numbers: Array, like: Array) -> Array:
    """Inside a transform, the function may go on to write tracked Values into it."""
    is_wanted = isinstance(like, Value) and any(not scope.traces for scope in scopes())
    return Value(numbers, requires_grad=False) if is_wanted else numbers


def _like(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda a, *args, **options: _fillable(function(hollow(a), *args, **options), a)


implements(np.zeros_like, np.empty_like)(_like(np.zeros_like))
implements(np.ones_like)(_like(np.ones_like))


@implements(np.full_like)
def _full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Any:
    shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    fill = as_operand(fill_value, "full_like").astype(dtype)
    if isinstance(fill, Operand):
        return broadcast_to(fill, shape=as_shape(shape))
    return _fillable(np.full(shape, fill), a)


@implements(np.copyto)
def _copyto(*args: Any, **options: Any) -> Any:
    """NumPy's `full_like` ends up here, too late to return a Value, if only the fill is one."""
    why = "cannot fill an array with a Value (for np.full_like(a, v), write v * np.ones_like(a))"
    return call_numpy(np.copyto, args, options, why)


@implements(np.linspace)
def _linspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, retstep: bool = False,
    dtype: Any = None, axis: int = 0,
) -> Any:  # fmt: skip
    # Short integers would wrap around. Python's numbers stay as they are, to keep float32 float32.
    a, b = (x if x.__class__ in (int, float) else as_float(x, "linspace") for x in (start, stop))
    span = as_float(np.subtract(b, a), "linspace")
    fractions, step = np.linspace(0, 1, num, endpoint, retstep=True)
    fractions = fractions.reshape((num,) + (1,) * span.ndim).astype(span.dtype)
    points = np.moveaxis(np.where(fractions == 1, stop, start + fractions * span), 0, axis)
    points = points if dtype is None else points.astype(float_only(dtype, "linspace"))
    return (points, step if np.isnan(step) else span * float(step)) if retstep else points


@implements(np.meshgrid)
def _meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    lines = [as_operand(x, "meshgrid") for x in xi]
    layouts = np.meshgrid(*map(hollow, lines), copy=False, sparse=True, indexing=indexing)  # type: ignore[call-overload]
    grids = tuple(x.reshape(layout.shape) for x, layout in zip(lines, layouts, strict=True))
    grids = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(map(own_copy, grids)) if copy else grids
