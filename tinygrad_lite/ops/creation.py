"""New arrays made from the shape or the numbers of others."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Operand, as_operand, implements
from tinygrad_lite.core.dispatch import call_numpy
from tinygrad_lite.ops.arithmetic import as_float
from tinygrad_lite.ops.reductions import float_only
from tinygrad_lite.ops.shapes import as_shape, broadcast_to, hollow


def _from_shape(function: Callable[..., Array]) -> Callable[..., Array]:
    """The answer does not depend on the Value's numbers, so it is plain NumPy."""
    return lambda a, *args, **options: function(hollow(a), *args, **options)


_SHAPE_ONLY: list[Any] = [np.zeros_like, np.ones_like, np.empty_like, np.imag]
for _function in [*_SHAPE_ONLY, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from]:
    implements(_function)(_from_shape(_function))


@implements(np.full_like)
def _full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Any:
    shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    fill = as_operand(fill_value, "full_like").astype(dtype)
    if isinstance(fill, Operand):
        return broadcast_to(fill, shape=as_shape(shape))
    return np.full(shape, fill)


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
    span = as_float(np.subtract(stop, start), "linspace")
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
    return grids if sparse else np.broadcast_arrays(*grids)
